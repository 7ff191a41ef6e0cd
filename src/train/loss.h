/* The loss of any family, and the graphs that differentiate it. Each graph outputs `loss` [1]. */
#pragma once

#include "models/family.h"

/* Turns a whole batch into the inputs of these graphs. */
bool loss_feeds(const Model *model, const Bundle *batch, Bundle *feeds, Error *err);

/* The forward pass alone. */
Recipe loss_recipe(const Model *model);
/* Also outputs `prediction`, and grad/NAME for each trainable tensor that the loss depends on. */
Recipe loss_recipe_with_gradients(const Model *model);
/* Adds those gradients to the state grad/NAME, times the input `loss_scale` [1]. */
Recipe loss_recipe_accumulating(const Model *model);

/* The training state KIND/NAME that goes with a weight. It starts at zero. */
Tensor state_of(Graph *graph, const char *kind, const ParamSpec *weight);
