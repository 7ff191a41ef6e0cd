/* Failing each allocation and each file operation of a call in turn. */
#pragma once

#include "support/test.h"

/* Runs `attempt` until no fault is left to strike. Each struck run must fail with REEL_FAILED and leave no partial
 * file in the test's folder, and the last must succeed. `after_failure` is optional, and runs without faults.
 * The test_ helpers allocate, so `attempt` must not call them. */
typedef struct Sweep {
    bool (*attempt)(const void *context);
    const void *context;
    void (*after_failure)(const void *context);
} Sweep;
void sweep_faults(Sweep sweep);
