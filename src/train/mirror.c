/* The mirror's places and its thread. */
#include "base/clock.h"
#include "train/mirror_parts.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { TICK_SECONDS = 120 };

static bool pair_up(Mirror *mirror, Pair *pair, const char **folder, Error *err) {
    const char *address = *folder;
    if (gcs_is_address(address) &&
        (!(pair->address =
               pool_format(&mirror->paths, err, "%s%s", address, text_ends_with(address, "/") ? "" : "/")) ||
         !(*folder = gcs_mirror_path(&mirror->paths, mirror->config->gcs_cache_dir, address, err))))
        return false;
    return (pair->local = pool_format(&mirror->paths, err, "%s/", *folder)) != NULL;
}

bool mirror_open(Mirror **opened, const Config *config, const char **folder, const char **checkpoints,
                 const char **tensorboard, const Observer *observer, Error *err) {
    if (!gcs_is_address(*folder) && !gcs_is_address(*checkpoints) && !gcs_is_address(*tensorboard)) return true;
    Mirror *mirror = *opened = NEW(Mirror, 1, err);
    if (!mirror) return false;
    mirror->config = config;
    mirror->observer = observer;
    if (!pair_up(mirror, &mirror->run, folder, err) || !pair_up(mirror, &mirror->checkpoints, checkpoints, err) ||
        !pair_up(mirror, &mirror->tensorboard, tensorboard, err))
        return false;
    mirror->checkpoint_folder = *checkpoints;
    return (mirror->gcs = gcs_new(observer, err)) &&
           (!mirror->run.address ||
            (mirror->final_address = pool_format(&mirror->paths, err, "%sfinal", mirror->run.address)));
}

void mirror_free(Mirror *mirror) {
    if (!mirror) return;
    mirror_wait(mirror);
    gcs_free(mirror->gcs);
    strings_free(&mirror->committed);
    pool_free(&mirror->paths);
    memory_free(mirror);
}

const char *mirror_final(const Mirror *mirror, const char *local) {
    return mirror && mirror->final_address ? mirror->final_address : local;
}

static void *push_in_background(void *context) {
    Mirror *mirror = context;
    mirror->ok = mirror_upload(mirror, false, &mirror->error);
    mirror->is_busy = false;
    return NULL;
}

void mirror_start(Mirror *mirror) {
    if (!mirror) return;
    mirror_wait(mirror);
    mirror->pushed_at = clock_seconds();
    /* An observer hears only the calling thread. */
    gcs_set_observer(mirror->gcs, NULL);
    mirror->is_busy = true;
    mirror->has_thread = pthread_create(&mirror->thread, NULL, push_in_background, mirror) == 0;
    if (!mirror->has_thread) push_in_background(mirror);
}

void mirror_wait(Mirror *mirror) {
    if (!mirror) return;
    if (mirror->has_thread) pthread_join(mirror->thread, NULL);
    if (!mirror->ok && mirror->error.status != REEL_OK)
        tell(mirror->observer, REEL_WARNING, "%s; the run goes on in %s, and will try again", mirror->error.cause,
             mirror->run.local);
    mirror->has_thread = false;
    mirror->error.status = REEL_OK;
}

void mirror_tick(Mirror *mirror) {
    if (!mirror || mirror->is_busy) return;
    mirror_wait(mirror);
    if (clock_seconds() - mirror->pushed_at > TICK_SECONDS) mirror_start(mirror);
}

bool mirror_push(Mirror *mirror, bool is_finished, Error *err) {
    if (!mirror) return true;
    mirror_wait(mirror);
    /* A run that was told to stop must still get its checkpoint out. */
    Observer patient = mirror->observer ? *mirror->observer : (Observer){0};
    patient.should_stop = NULL;
    gcs_set_observer(mirror->gcs, &patient);
    bool ok = mirror_upload(mirror, is_finished, err);
    gcs_set_observer(mirror->gcs, NULL);
    mirror->pushed_at = clock_seconds();
    return ok;
}

static int compare_objects(const void *a, const void *b) {
    return strcmp(((const GcsObject *)a)->name, ((const GcsObject *)b)->name);
}

bool sides_open(Sides *sides, Mirror *mirror, Pair pair, const char *name, Error *err) {
    *sides = (Sides){mirror};
    const char *slash = *name ? "/" : "";
    if (!(sides->pair.local = pool_format(&sides->pool, err, "%s%s%s", pair.local, name, slash)) ||
        !(sides->pair.address = pool_format(&sides->pool, err, "%s%s%s", pair.address, name, slash)) ||
        !gcs_list(mirror->gcs, sides->pair.address, &sides->remote, err))
        return false;
    if (sides->remote.objects.count)
        qsort(sides->remote.objects.items, (size_t)sides->remote.objects.count, sizeof(GcsObject), compare_objects);
    return folder_walk(sides->pair.local, &sides->local, err);
}

void sides_close(Sides *sides) {
    gcs_listing_free(&sides->remote);
    strings_free(&sides->local);
    pool_free(&sides->pool);
}

const GcsObject *sides_find(const Sides *sides, const char *name) {
    if (!sides->remote.objects.count) return NULL;
    return bsearch(&(GcsObject){.name = name}, sides->remote.objects.items, (size_t)sides->remote.objects.count,
                   sizeof(GcsObject), compare_objects);
}

const char *sides_path(Sides *sides, const char *name, Error *err) {
    return pool_format(&sides->pool, err, "%s%s", sides->pair.local, name);
}

bool sides_is_loose(const Sides *sides, const char *name) {
    const Mirror *mirror = sides->mirror;
    if (path_name(name)[0] == '.') return false;
    /* A tensorboard_dir of its own may hold other runs' folders. */
    if (!text_equal(sides->pair.local, mirror->run.local)) return !strchr(name, '/');
    if (text_starts_with(name, "final/")) return false;
    if (!text_starts_with(mirror->checkpoints.local, mirror->run.local)) return true;
    const char *checkpoints = mirror->checkpoints.local + strlen(mirror->run.local);
    return !text_starts_with(name, checkpoints) || !isdigit((unsigned char)name[strlen(checkpoints)]);
}

bool checkpoint_hollow_out(const char *path, Error *err) {
    Strings names = {0};
    bool ok = folder_list(path, &names, err);
    for (int64_t i = 0; ok && i < names.count; i++) {
        if (!path_has_extension(names.items[i], ".safetensors")) continue;
        char *file = path_join(path, names.items[i], err);
        ok = file && path_remove(file, err);
        memory_free(file);
    }
    strings_free(&names);
    return ok;
}

int64_t strings_find(const Strings *strings, const char *text) {
    for (int64_t i = 0; i < strings->count; i++)
        if (text_equal(strings->items[i], text)) return i;
    return -1;
}
