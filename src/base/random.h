/* Random numbers with no state: each is a pure function of a key and an index (Philox4x32-10). */
#pragma once

#include "base/common.h"

typedef struct RandomKey {
    uint64_t bits;
} RandomKey;

RandomKey random_key(uint64_t seed);
/* Independent streams below a key, by name or by number. */
RandomKey random_named(RandomKey key, const char *name);
RandomKey random_at(RandomKey key, int64_t number);

double random_uniform(RandomKey key, int64_t index); /* in [0, 1) */
double random_normal(RandomKey key, int64_t index);
int64_t random_below(RandomKey key, int64_t index, int64_t limit);

/* Element i depends on the key and i alone. */
void random_fill_uniform(RandomKey key, float *out, int64_t count, float low, float high);
void random_fill_normal(RandomKey key, float *out, int64_t count, float deviation);

/* Where a shuffle of 0..count-1 sends `index`. It needs no table, so any position can be resumed. */
int64_t random_shuffled(RandomKey key, int64_t index, int64_t count);

void philox(uint32_t counter[4], uint64_t key);
