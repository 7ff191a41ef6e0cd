/* From the mirror to the bucket. */
#include "storage/writer.h"
#include "train/checkpoint_folder.h"
#include "train/mirror_parts.h"

#include <ctype.h>

static const int64_t LOG_LIMIT = INT64_C(4) << 30;

static const char *address_of(Sides *sides, const char *name, Error *err) {
    return pool_format(&sides->pool, err, "%s%s", sides->pair.address, name);
}

static bool upload(Sides *sides, const char *name, Error *err) {
    const char *address = address_of(sides, name, err), *path = address ? sides_path(sides, name, err) : NULL;
    return path && gcs_upload_file(sides->mirror->gcs, address, path, sides_find(sides, name), err);
}

static bool remove_objects(Sides *sides, const char *marker, Error *err) {
    Gcs *gcs = sides->mirror->gcs;
    const GcsObject *first = sides_find(sides, marker);
    bool ok = !first || gcs_remove(gcs, first->address, err);
    for (int64_t i = 0; ok && i < sides->remote.objects.count; i++) {
        const GcsObject *object = &sides->remote.objects.items[i];
        if (object != first) ok = gcs_remove(gcs, object->address, err);
    }
    return ok;
}

static bool upload_all_but(Sides *sides, const char *marker, Error *err) {
    for (int64_t i = 0; i < sides->local.count; i++) {
        const char *name = sides->local.items[i];
        if (path_name(name)[0] != '.' && !text_equal(name, marker) && !upload(sides, name, err)) return false;
    }
    return true;
}

/* One that is saved again at the same step keeps its marker meanwhile: its tensors are the same. */
static bool upload_checkpoint(Mirror *mirror, const char *name, const char *flag, Error *err) {
    Sides sides;
    bool ok = sides_open(&sides, mirror, mirror->checkpoints, name, err) &&
              upload_all_but(&sides, CHECKPOINT_MARKER, err) && upload(&sides, CHECKPOINT_MARKER, err) &&
              (strings_find(&mirror->committed, name) >= 0 || strings_push(&mirror->committed, name, err)) &&
              file_write(flag, "", 0, err);
    sides_close(&sides);
    return ok;
}

static bool remove_pruned(Mirror *mirror, const Strings *local, Error *err) {
    Strings *committed = &mirror->committed;
    for (int64_t i = committed->count - 1; i >= 0; i--) {
        if (strings_find(local, committed->items[i]) >= 0) continue;
        Sides sides;
        bool ok = sides_open(&sides, mirror, mirror->checkpoints, committed->items[i], err) &&
                  remove_objects(&sides, CHECKPOINT_MARKER, err);
        sides_close(&sides);
        if (!ok) return false;
        memory_free(committed->items[i]);
        committed->items[i] = committed->items[--committed->count];
    }
    return true;
}

static bool push_checkpoints(Mirror *mirror, Error *err) {
    Strings names = {0};
    Ints steps = {0};
    Pool pool = {0};
    const char *folder = mirror->checkpoint_folder;
    bool ok = folder_create(folder, err) && folder_list(folder, &names, err) && checkpoint_list(folder, &steps, err);
    for (int64_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i], *path = pool_format(&pool, err, "%s/%s", folder, name);
        const char *state = path ? pool_format(&pool, err, "%s/" CHECKPOINT_MARKER, path) : NULL;
        const char *flag = state ? pool_format(&pool, err, "%s/" UPLOADED, path) : NULL;
        ok = flag != NULL;
        if (!ok || !isdigit((unsigned char)name[0]) || !path_exists(state)) continue;
        /* One that was set aside has been in the bucket under another name. */
        if (!path_exists(flag) || strings_find(&mirror->committed, name) < 0)
            ok = upload_checkpoint(mirror, name, flag, err);
        if (ok && steps.count && checkpoint_step_named(name) != steps.items[0]) ok = checkpoint_hollow_out(path, err);
    }
    ok = ok && remove_pruned(mirror, &names, err);
    strings_free(&names);
    memory_free(steps.items);
    pool_free(&pool);
    return ok;
}

/* Its last line is rewritten as the run goes on, so it is sent from a copy. */
static bool upload_metrics(Sides *sides, const char *path, Error *err) {
    if (!path_exists(path) || path_is_stream(path)) return true;
    Buffer lines = {0};
    const char *address = address_of(sides, GCS_METRICS_FILE, err);
    bool ok = address && file_read(path, LOG_LIMIT, &lines, err) &&
              gcs_upload(sides->mirror->gcs, address, (Mapping){(const uint8_t *)lines.items, lines.count},
                         sides_find(sides, GCS_METRICS_FILE), err);
    memory_free(lines.items);
    return ok;
}

static bool push_loose(Mirror *mirror, const Pair *pair, Error *err) {
    const Config *config = mirror->config;
    Sides sides;
    bool ok = sides_open(&sides, mirror, *pair, "", err);
    for (int64_t i = 0; ok && i < sides.local.count; i++) {
        const char *name = sides.local.items[i];
        ok = !sides_is_loose(&sides, name) || text_equal(name, GCS_METRICS_FILE) || upload(&sides, name, err);
    }
    if (ok && pair == &mirror->run && config->gcs_metrics) {
        const char *path = *config->metrics_file ? config->metrics_file : sides_path(&sides, GCS_METRICS_FILE, err);
        ok = path && upload_metrics(&sides, path, err);
    }
    sides_close(&sides);
    return ok;
}

/* A run always exports the same names, so only the marker is removed: any other object there is the user's. */
static bool push_final(Mirror *mirror, Error *err) {
    Sides sides;
    const char *marker =
        sides_open(&sides, mirror, mirror->run, "final", err) ? address_of(&sides, FINAL_MARKER, err) : NULL;
    bool ok = marker && (!sides_find(&sides, FINAL_MARKER) || gcs_remove(mirror->gcs, marker, err)) &&
              upload_all_but(&sides, FINAL_MARKER, err) && gcs_upload(mirror->gcs, marker, (Mapping){0}, NULL, err);
    sides_close(&sides);
    return ok;
}

/* Logs go first, so that they cover every step of a committed checkpoint. */
bool mirror_upload(Mirror *mirror, bool is_finished, Error *err) {
    return (!mirror->run.address || push_loose(mirror, &mirror->run, err)) &&
           (!mirror_has_own_logs(mirror) || push_loose(mirror, &mirror->tensorboard, err)) &&
           (!mirror->checkpoints.address || push_checkpoints(mirror, err)) &&
           (!is_finished || !mirror->run.address || push_final(mirror, err));
}
