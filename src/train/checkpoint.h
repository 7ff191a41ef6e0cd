/* A checkpoint is a folder, FOLDER/STEP, that appears whole or not at all. docs/training.md describes its files. */
#pragma once

#include "train/learner.h"

enum { CHECKPOINT_VERSION = 1 };

/* With the learner's state and the seed, this is all that the rest of a run depends on. */
typedef struct Position {
    int64_t step;    /* finished steps */
    int64_t skipped; /* how many of the last, in a row, were not finite */
    uint64_t data;   /* the dataset's fingerprint */
} Position;

/* `rolling` marks one that the next checkpoint replaces. Older ones go only once this one is durable. */
bool checkpoint_save(const char *folder, const Learner *learner, Position position, bool rolling, Error *err);

/* The step that resume_from_checkpoint names, or -1 for a new run. Fails for a checkpoint of another kind of run, and
 * warns of keys that have changed. It reads no tensors. */
bool checkpoint_choose(const char *folder, const Job *job, int64_t *step, Error *err);
/* Needs a prepared learner. Later checkpoints belong to a future that is given up, and are renamed out of the way. */
bool checkpoint_restore(const char *folder, int64_t step, Learner *learner, Position *position, Error *err);
