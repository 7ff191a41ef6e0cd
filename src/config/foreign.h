/* Keys that other trainers' scripts pass, and that reel has no work for. */
#pragma once

#include "config/job.h"

/* Refuses those whose value reel cannot honour, and names once the given ones that have no effect. */
bool foreign_keys_check(const Job *job, Error *err);
/* Before a model opens: gives the keys that another trainer's config leaves out the values that they have there. */
bool foreign_keys_translate(Config *config, const Observer *observer, Error *err);
