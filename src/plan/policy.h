/* The choices that trade time for memory. None changes a result. {0} keeps everything in memory. */
#pragma once

#include "graph/recompute.h"

/* A *paged* tensor lies in a file, and takes memory only while an op uses it. */
typedef struct MemoryPolicy {
    Recompute recompute;
    bool pages_frozen;      /* weights */
    bool pages_state;       /* trained weights, their gradients and the optimizer's state */
    bool pages_activations; /* those that wait for the backward pass */
} MemoryPolicy;

/* Smaller tensors are not worth the system calls. */
enum { SMALLEST_PAGED_BYTES = 64 << 10 };

static inline bool policy_pages(const MemoryPolicy *policy, const ParamSpec *spec) {
    return elements(spec->shape) * dtype_size(spec->dtype) >= SMALLEST_PAGED_BYTES &&
           (spec->trainable || spec->role == ROLE_STATE ? policy->pages_state : policy->pages_frozen);
}
