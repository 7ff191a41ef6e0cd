/* What a run will cost, known before any weight is loaded, and the cheapest way to fit it in memory. */
#pragma once

#include "train/learner.h"

typedef struct Budget {
    int64_t flops_per_step, repeated_flops; /* the useful work, and what recomputing adds */
    /* These are in memory at once. `paged_bytes` is the most that one op brings in from disk. */
    int64_t frozen_bytes, trainable_bytes, optimizer_bytes, arena_bytes, paged_bytes, host_bytes;
    int64_t peak_bytes, limit_bytes;
    int64_t offloaded_bytes;
    MemoryPolicy policy;
    int64_t blocks;
} Budget;

/* Also sets the network's memory policy to the cheapest that fits, or else the thriftiest, so call it before the
 * learner is prepared. It never undoes a choice of an earlier call, so one policy comes to serve all batches. */
bool budget_of(const Learner *learner, const Batches *batches, Budget *budget, Error *err);
/* Undoes those choices. */
void budget_forget(const Learner *learner);
/* Fails, with what to change, if the peak is over the limit. */
bool budget_check(const Budget *budget, const Config *config, Error *err);
/* What is recomputed and offloaded, in words; empty if nothing is. */
ShortText budget_choices(const Budget *budget);
