#include "train/checkpoint_state.h"
#include "train/weights.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static const char *const MOMENTS[] = {"first_moment", "second_moment"};
/* A checkpoint is built, and taken apart, under this name, so that a numbered folder is always whole. */
static const char UNFINISHED[] = ".unfinished";

/* -1 for a name that is no step. */
static int64_t step_named(const char *name) {
    size_t length = strlen(name);
    bool is_number =
        length > 0 && length < 18 && strspn(name, "0123456789") == length && (name[0] != '0' || length == 1);
    return is_number ? strtoll(name, NULL, 10) : -1;
}

static int latest_first(const void *a, const void *b) {
    return (*(const int64_t *)a < *(const int64_t *)b) - (*(const int64_t *)a > *(const int64_t *)b);
}

static bool list_steps(const char *folder, Ints *steps, Error *err) {
    Strings names = {0};
    bool ok = !path_exists(folder) || folder_list(folder, &names, err);
    for (int64_t i = 0; ok && i < names.count; i++)
        if (step_named(names.items[i]) >= 0) ok = LIST_PUSH(steps, step_named(names.items[i]), err);
    strings_free(&names);
    if (steps->count) qsort(steps->items, (size_t)steps->count, sizeof *steps->items, latest_first);
    return ok;
}

static char *path_of(Pool *paths, const char *folder, int64_t step, Error *err) {
    return pool_format(paths, err, "%s/%" PRId64, folder, step);
}

static bool checksum_of(const Learner *learner, uint64_t *checksum, Error *err) {
    const char *const kinds[] = {NULL, MOMENTS[0], MOMENTS[1]};
    Buffer room = {0};
    const void *values = "";
    *checksum = 0;
    /* A sum, so that it does not hang on the order in which a model asks for its tensors. */
    for (int64_t i = 0; values && i < learner->optimizer.trainables.count * COUNT(kinds); i++) {
        const Param *param = optimizer_param(&learner->optimizer, kinds[i % COUNT(kinds)], i / COUNT(kinds));
        values = store_read(learner->network->store, param, &room, err);
        if (values) *checksum += XXH3_64bits(values, (size_t)elements(param->spec.shape) * sizeof(float));
    }
    memory_free(room.items);
    return values != NULL;
}

static ShortText updates_name(const Trainable *trainable) { return short_text("updates/%s", trainable->spec.name); }

static bool write_optimizer(const Learner *learner, const char *path, Error *err) {
    const Optimizer *optimizer = &learner->optimizer;
    Bundle tensors = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < optimizer->trainables.count; i++) {
        Trainable *trainable = &optimizer->trainables.items[i];
        ok = bundle_borrow(&tensors, updates_name(trainable).s, (Array){DTYPE_I64, SHAPE(1), &trainable->updates}, err);
        for (int k = 0; ok && k < COUNT(MOMENTS); k++)
            ok = weights_add_param(learner, optimizer_param(optimizer, MOMENTS[k], i), &tensors, err);
    }
    ok = ok && safetensors_write(path, &tensors, NULL, err);
    bundle_free(&tensors);
    return ok;
}

static bool restore_optimizer(const Learner *learner, const char *path, Error *err) {
    const Optimizer *optimizer = &learner->optimizer;
    TensorFile *file = safetensors_open(path, err);
    bool ok = file != NULL;
    for (int64_t i = 0; ok && i < optimizer->trainables.count; i++) {
        Trainable *trainable = &optimizer->trainables.items[i];
        const Array *updates = bundle_require(&file->tensors, updates_name(trainable).s, DTYPE_I64, SHAPE(1), err);
        ok = updates || fail_within(err, "%s", path);
        if (ok) memcpy(&trainable->updates, updates->data, sizeof trainable->updates);
        for (int k = 0; ok && k < COUNT(MOMENTS); k++)
            ok = weights_restore_param(learner, optimizer_param(optimizer, MOMENTS[k], i), file, err);
    }
    tensor_file_free(file);
    return ok;
}

typedef bool (*Transfer)(const Learner *learner, const char *path, Error *err);

static bool transfer(Transfer move, const Learner *learner, const char *checkpoint, const char *name, Error *err) {
    char *path = path_join(checkpoint, name, err);
    bool ok = path && move(learner, path, err);
    memory_free(path);
    return ok;
}

/* Writing and restoring take the same files. */
static bool transfer_tensors(Transfer weights, Transfer moments, bool with_average, const Learner *learner,
                             const char *checkpoint, Error *err) {
    bool ok = transfer(weights, learner, checkpoint, weights_file_name(learner), err) &&
              transfer(moments, learner, checkpoint, "optimizer.safetensors", err);
    if (!ok || !with_average) return ok;
    optimizer_swap_average(&learner->optimizer);
    ok = transfer(weights, learner, checkpoint, "average.safetensors", err);
    optimizer_swap_average(&learner->optimizer);
    return ok;
}

/* A folder whose state cannot be read may not be ours, and stays. */
static bool prune(const char *folder, const char *unfinished, int64_t limit, Pool *paths, Error *err) {
    Ints steps = {0};
    bool ok = list_steps(folder, &steps, err);
    for (int64_t i = 1, kept = 1; ok && i < steps.count; i++) {
        const char *path = path_of(paths, folder, steps.items[i], err);
        CheckpointState state;
        Error unread;
        ok = path != NULL;
        if (!ok || !checkpoint_state_read(path, &state, NULL, &unread)) continue;
        if (state.rolling || (limit > 0 && kept >= limit))
            ok = folder_commit(path, unfinished, err) && path_remove(unfinished, err);
        else
            kept++;
    }
    memory_free(steps.items);
    return ok;
}

bool checkpoint_save(const char *folder, const Learner *learner, Position position, bool rolling, Error *err) {
    const Optimizer *optimizer = &learner->optimizer;
    const Config *config = learner->job->config;
    CheckpointState state = {position, rolling, optimizer_averages(optimizer),
                             config->loss_scale > 0 ? optimizer->loss_scale : 0, optimizer->clean_steps};
    Pool paths = {0};
    const char *staged = pool_format(&paths, err, "%s/%s", folder, UNFINISHED);
    const char *path = staged ? path_of(&paths, folder, position.step, err) : NULL;
    bool ok = path && path_remove(staged, err) && checksum_of(learner, &state.checksum, err) &&
              transfer_tensors(weights_write, write_optimizer, state.has_average, learner, staged, err) &&
              checkpoint_state_write(staged, &state, learner->job, err) && folder_commit(staged, path, err);
    Error ignored;
    if (!ok && staged) path_remove(staged, &ignored);
    ok = ok && prune(folder, staged, config->checkpointing_limit, &paths, err);
    pool_free(&paths);
    return ok;
}

static bool find_step(const char *folder, const char *wanted, int64_t *step, Error *err) {
    Ints steps = {0};
    bool ok = list_steps(folder, &steps, err), latest = text_is_empty(wanted) || text_equal(wanted, "latest");
    *step = -1;
    for (int64_t i = 0; ok && i < steps.count && *step < 0; i++)
        if (latest || steps.items[i] == step_named(wanted)) *step = steps.items[i];
    memory_free(steps.items);
    if (!ok || latest || *step >= 0) return ok;
    fail(err, REEL_BAD_INPUT, "resume_from_checkpoint=%s names no checkpoint in %s", wanted, folder);
    return advise(err, "give the number of one of its folders, or latest");
}

static bool advise_another(Error *err) {
    return advise(err, "go back to an earlier checkpoint with resume_from_checkpoint=STEP, or choose another run_name");
}

bool checkpoint_choose(const char *folder, const Job *job, int64_t *step, Error *err) {
    if (!find_step(folder, job->config->resume_from_checkpoint, step, err)) return false;
    if (*step < 0) return true;
    Pool paths = {0};
    CheckpointState state;
    const char *path = path_of(&paths, folder, *step, err);
    bool ok = path && checkpoint_state_read(path, &state, job, err) &&
              (state.position.step == *step ||
               fail(err, REEL_BAD_INPUT, "%s holds step %" PRId64, path, state.position.step));
    pool_free(&paths);
    return ok || (!*err->remedy && advise_another(err));
}

static bool set_later_aside(const char *folder, int64_t step, const Observer *observer, Pool *paths, Error *err) {
    Ints steps = {0};
    bool ok = list_steps(folder, &steps, err);
    for (int64_t i = 0; ok && i < steps.count && steps.items[i] > step; i++) {
        const char *path = path_of(paths, folder, steps.items[i], err), *aside = path;
        for (int copy = 1; aside && path_exists(aside); copy++)
            aside = pool_format(paths, err, "%s.set-aside-%d", path, copy);
        ok = aside && folder_commit(path, aside, err);
        if (ok) tell(observer, REEL_WARNING, "%s is later than step %" PRId64 ", and is now %s", path, step, aside);
    }
    memory_free(steps.items);
    return ok;
}

bool checkpoint_restore(const char *folder, int64_t step, Learner *learner, Position *position, Error *err) {
    Optimizer *optimizer = &learner->optimizer;
    Pool paths = {0};
    CheckpointState state = {0};
    uint64_t checksum = 0;
    const char *path = path_of(&paths, folder, step, err);
    bool ok = path && checkpoint_state_read(path, &state, NULL, err) &&
              transfer_tensors(weights_restore, restore_optimizer, state.has_average && optimizer_averages(optimizer),
                               learner, path, err) &&
              checksum_of(learner, &checksum, err) &&
              (checksum == state.checksum || fail(err, REEL_BAD_INPUT, "%s is damaged: its checksum is wrong", path));
    if (!ok && err->status == REEL_BAD_INPUT) advise_another(err);
    ok = ok && (state.has_average || optimizer_restart_average(optimizer, err)) &&
         set_later_aside(folder, step, learner->job->observer, &paths, err);
    pool_free(&paths);
    *position = state.position;
    if (state.loss_scale > 0 && optimizer->config->loss_scale > 0) {
        optimizer->loss_scale = state.loss_scale;
        optimizer->clean_steps = state.clean_steps;
    }
    return ok;
}
