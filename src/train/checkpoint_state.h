/* A checkpoint's state.json: all that is not a tensor. */
#pragma once

#include "train/checkpoint.h"

typedef struct CheckpointState {
    Position position;
    bool rolling, has_average;
    double loss_scale; /* 0 when it is not dynamic */
    int64_t clean_steps;
    uint64_t checksum; /* of the weights and the moments */
} CheckpointState;

bool checkpoint_state_write(const char *checkpoint, const CheckpointState *state, const Job *job, Error *err);
/* With a job, it also compares that job's keys with the stored ones. */
bool checkpoint_state_read(const char *checkpoint, CheckpointState *state, const Job *job, Error *err);
