/* What runs ops: a place for memory, and a way to run one node on it. */
#pragma once

#include "graph/op.h"

/* A node, made ready to run. */
typedef struct Task {
    const Node *node;
    int64_t scratch_bytes;
    const void *kernel; /* these two are the back end's own */
    void *state;
} Task;

typedef struct Backend Backend;
struct Backend {
    ShortText description;
    /* Host pointers are valid on the device, so weights can be used where they are mapped. */
    bool shares_host_memory;
    /* Outputs may take over their inputs' storage where the op allows it. */
    bool works_in_place;
    void (*free)(Backend *backend);

    void *(*allocate)(Backend *backend, int64_t bytes, Error *err);
    void (*release)(Backend *backend, void *block);
    /* Either side may be host memory. A NULL source gives zeros. */
    void (*copy)(Backend *backend, void *to, const void *from, int64_t bytes);

    /* Fails for an op that the back end lacks; there is no fallback. */
    bool (*prepare)(Backend *backend, Task *task, Error *err);
    void (*discard)(Backend *backend, Task *task);
    /* Allocates nothing. The same operands always give the same bits. */
    bool (*run)(Backend *backend, const Task *task, const Operands *at, Error *err);
};

/* Runs each op's plain reference. */
Backend *reference_backend_new(Error *err);
/* `threads` 0 means all that the process may use. `isa` caps the instruction set: "auto", "base", "avx2", "avx512". */
Backend *cpu_backend_new(int64_t threads, const char *isa, Error *err);
