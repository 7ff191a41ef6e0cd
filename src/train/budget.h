/* What a run will cost, known before any weight is loaded. */
#pragma once

#include "train/learner.h"

typedef struct Budget {
    int64_t flops_per_step;
    int64_t frozen_bytes, trainable_bytes, optimizer_bytes, arena_bytes, host_bytes;
    int64_t peak_bytes, limit_bytes;
} Budget;

bool budget_of(const Learner *learner, const Batches *batches, Budget *budget, Error *err);
/* Fails, with what to change, if the peak is over the limit. */
bool budget_check(const Budget *budget, const Config *config, Error *err);
