/* maxdiffusion's checkpoints of Wan: CHECKPOINTS/NUMBER/ holds the Orbax items wan_state and wan_config.
 * Folder N is saved after the step of index N, so N + 1 steps are finished. Here they have diffusers' form. */
#pragma once

#include "models/model.h"

/* It starts as {0}, and owns its parts. Call snapshot_close whatever happens. */
typedef struct Snapshot {
    json_t *config; /* diffusers' transformer/config.json */
    TensorFile *weights;
    /* NULL, or first_moment/NAME, second_moment/NAME and updates/NAME, as in a checkpoint of ours. */
    TensorFile *optimizer;
    int64_t steps; /* finished */
    bool stacked;  /* maxdiffusion's scan_layers */
} Snapshot;
void snapshot_close(Snapshot *snapshot);

/* Whether this very folder is one step's. */
bool maxdiffusion_is_step(const char *folder);
/* Whether it is a step's folder, its wan_state, or a folder whose highest number is such a step. */
bool maxdiffusion_look_at(const char *path, bool *found, Error *err);

/* `path` is any of those three; weights->path is then the step's folder. Tensors are decoded when they are loaded. */
bool maxdiffusion_open(const char *path, bool with_optimizer, Snapshot *snapshot, Error *err);
/* The weights alone, with the config in their metadata as component_metadata puts it. */
TensorFile *maxdiffusion_weights(const char *path, Error *err);
/* The same, but it refuses those of a model with other layers or heads, which the tensors' shapes would not show.
 */
TensorFile *maxdiffusion_weights_for(const Model *model, const char *path, Error *err);

/* The number of the folder that maxdiffusion would give it. */
static inline int64_t maxdiffusion_number(const Snapshot *snapshot) { return MAX(snapshot->steps - 1, 0); }
/* Writes a step's folder, which must not exist, whole or not at all. It holds one tensor at a time. */
bool maxdiffusion_write(const char *folder, const Snapshot *snapshot, const Observer *observer, Error *err);
