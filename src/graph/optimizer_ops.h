/* The ops that change weights. Whatever varies from step to step is an input, so one program serves a whole run. */
#pragma once

#include "graph/graph.h"

typedef struct GradientSize {
    float squares;         /* their sum; not finite if any element is not */
    float clamped_squares; /* the same, with elements held within the clamp */
    float largest;         /* absolute value */
} GradientSize;
/* Gives a GradientSize as [3]. `clamp` is [1]. */
Tensor gradient_size(Tensor gradient, Tensor clamp);

/* One tensor's step. With g = clamp(gradient) * gradient_scale + coupled_decay * weight:
 *     m += first_rate (g - m),  v += second_rate (g g - v),
 *     weight -= shrink * weight + step_size * m / (sqrt(v) * second_correction + eps) */
typedef struct AdamSettings {
    float active; /* 0 leaves the weight and the moments as they are */
    float clamp, gradient_scale, coupled_decay;
    float first_rate, second_rate, second_correction, eps;
    float shrink, step_size;
} AdamSettings;
enum { ADAM_SETTINGS = sizeof(AdamSettings) / sizeof(float) };

enum { ADAM_WEIGHT, ADAM_GRADIENT, ADAM_FIRST_MOMENT, ADAM_SECOND_MOMENT, ADAM_TENSORS };
/* Gives the next value of each of the four; the gradient's is zero. `settings` is [rows, ADAM_SETTINGS]. */
void adam(const Tensor now[ADAM_TENSORS], Tensor settings, int64_t row, Tensor next[ADAM_TENSORS]);

/* decay * average + (1 - decay) * weight. `decay` is [1]. */
Tensor blend(Tensor average, Tensor weight, Tensor decay);
