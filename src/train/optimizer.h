/* Adam with clipping, a dynamic loss scale and a moving average, over a network's trainable tensors.
 * Their state lies in the network's store as grad/NAME, first_moment/NAME, second_moment/NAME and average/NAME. */
#pragma once

#include "config/config.h"
#include "nn/network.h"
#include "runtime/program.h"

typedef struct Trainable {
    ParamSpec spec;
    int64_t updates;   /* each tensor has its own count, as one that gets no gradient in a step is left alone */
    bool has_gradient; /* in the present step */
} Trainable;

typedef struct Optimizer {
    const Config *config;
    Network *network;
    LIST(Trainable) trainables;
    NameIndex index;
    Pool names;
    double loss_scale;   /* 1 when it is not dynamic */
    int64_t clean_steps; /* since the scale last changed */
    Bundle inputs, sizes;
} Optimizer;

typedef struct GradientReport {
    double norm, largest; /* before clipping; the norm is not finite if any element is not */
    double clamped_norm;
} GradientReport;

/* Trains what `graph` marks as trainable. It loads nothing. Call optimizer_close whatever it returns. */
bool optimizer_open(Optimizer *optimizer, const Config *config, Network *network, const Graph *graph, Error *err);
void optimizer_close(Optimizer *optimizer);
/* Loads the weights and makes all state, so that no step allocates. */
bool optimizer_prepare(Optimizer *optimizer, Error *err);
/* How many tensors of state each trainable one has. */
int64_t optimizer_states(const Optimizer *optimizer);
int64_t optimizer_parameter_count(const Optimizer *optimizer);
/* `kind` NULL gives the weight itself. Needs optimizer_prepare. */
Param *optimizer_param(const Optimizer *optimizer, const char *kind, int64_t index);

/* Notes which gradients a program that has just run added to. */
void optimizer_note_pass(Optimizer *optimizer, const Program *program);
/* The size of the mean gradient over that many passes. */
bool optimizer_measure(Optimizer *optimizer, int64_t passes, GradientReport *report, Error *err);
/* False too for weights so large that their squares overflow. */
bool optimizer_weights_are_finite(Optimizer *optimizer, bool *finite, Error *err);
/* Both clear the gradients. */
bool optimizer_update(Optimizer *optimizer, int64_t passes, const GradientReport *report, double rate, Error *err);
bool optimizer_discard(Optimizer *optimizer, Error *err);

/* Adjusts a dynamic loss scale after a step. True if it was lowered, which accounts for the overflow. */
bool optimizer_rescale(Optimizer *optimizer, bool overflowed);

static inline bool optimizer_averages(const Optimizer *optimizer) { return optimizer->config->ema_decay > 0; }
/* Moves the average, if one is due after this step. */
bool optimizer_average(Optimizer *optimizer, int64_t step, Error *err);
/* Sets the average to the weights. */
bool optimizer_restart_average(Optimizer *optimizer, Error *err);
/* Exchanges the weights and their average, if there is one. Calling it again puts them back. */
void optimizer_swap_average(const Optimizer *optimizer);
