#include "backend/host.h"

static bool reference_prepare(Backend *backend, Task *task, Error *err) {
    (void)backend;
    return task->node->op->reference || fail(err, REEL_FAILED, "the op %s has no reference", task->node->op->name);
}

static void reference_discard(Backend *backend, Task *task) { (void)backend, (void)task; }

static bool reference_run(Backend *backend, const Task *task, const Operands *at, Error *err) {
    (void)backend, (void)err;
    task->node->op->reference(task->node, at);
    return true;
}

Backend *reference_backend_new(Error *err) {
    Backend *backend = NEW(Backend, 1, err);
    if (!backend) return NULL;
    *backend = (Backend){.description = short_text("the plain reference"),
                         .prepare = reference_prepare,
                         .discard = reference_discard,
                         .run = reference_run};
    host_backend_init(backend);
    return backend;
}
