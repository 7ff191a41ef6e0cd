/* What the files behind mirror.h share. */
#pragma once

#include "storage/gcs.h"
#include "train/mirror.h"

#include <pthread.h>
#include <stdatomic.h>

/* Each is uploaded last and removed first, so its folder counts only while it is whole. */
#define CHECKPOINT_MARKER "state.json"
#define FINAL_MARKER "commit_success.txt"
/* Marks a local checkpoint that has been in the bucket. */
#define UPLOADED ".uploaded"

/* Both end with a slash. The address is NULL for a folder that is only local. */
typedef struct Pair {
    const char *local, *address;
} Pair;

struct Mirror {
    const Config *config;
    const Observer *observer;
    Pair run, checkpoints, tensorboard;
    const char *checkpoint_folder, *final_address;
    Pool paths;
    Gcs *gcs;
    Strings committed; /* the names of our checkpoints in the bucket */

    pthread_t thread;
    bool has_thread, ok;
    atomic_bool is_busy;
    double pushed_at;
    Error error;
};

/* One pair, with what both sides hold at the moment. */
typedef struct Sides {
    Mirror *mirror;
    Pair pair;
    GcsListing remote;
    Strings local; /* files, at any depth */
    Pool pool;
} Sides;

/* Of the folder `name` inside the pair, which may be "". Call sides_close whatever it returns. */
bool sides_open(Sides *sides, Mirror *mirror, Pair pair, const char *name, Error *err);
void sides_close(Sides *sides);
const GcsObject *sides_find(const Sides *sides, const char *name);
const char *sides_path(Sides *sides, const char *name, Error *err);

/* Whether a file of the pair's folder is mirrored by itself: logs and samples, but no part of a checkpoint or final/.
 */
bool sides_is_loose(const Sides *sides, const char *name);
/* Leaves state.json, which is all that pruning reads. */
bool checkpoint_hollow_out(const char *path, Error *err);
int64_t strings_find(const Strings *strings, const char *text);
/* The work of a push, on whichever thread. */
bool mirror_upload(Mirror *mirror, bool is_finished, Error *err);
/* Whether tensorboard_dir is in a bucket, and outside the run's folder. */
static inline bool mirror_has_own_logs(const Mirror *mirror) {
    return mirror->tensorboard.address && !text_starts_with(mirror->tensorboard.local, mirror->run.local);
}
