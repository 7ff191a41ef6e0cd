/* Keys that other trainers' scripts pass, and that reel has no work for. */
#pragma once

#include "config/job.h"

/* Refuses those whose value reel cannot honour, and names once the given ones that have no effect. */
bool foreign_keys_check(const Job *job, Error *err);
