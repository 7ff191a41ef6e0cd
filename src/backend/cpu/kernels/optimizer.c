#include "backend/cpu/kernels/vector.h"

#include <float.h>

/* NaN stays NaN. */
INLINE Vec clamped(Vec v, float limit) { return vec_max(splat(-limit), vec_min(splat(limit), v)); }

/* A moment that only decays would reach the subnormal numbers, and slow every later step. */
INLINE Vec flushed(Vec v) { return choose((v < 4 * FLT_MIN) & (v > -4 * FLT_MIN), (Vec){0}, v); }

GradientSize KERNEL(gradient_size)(const float *gradient, int64_t n, float clamp) {
    Vec squares = {0}, clamped_squares = {0}, largest = {0};
    for (int64_t i = 0; i < n; i += LANES) {
        Vec g = load_some(gradient + i, n - i), held = clamped(g, clamp);
        squares += g * g;
        clamped_squares += held * held;
        largest = vec_max(vec_max(g, -g), largest);
    }
    return (GradientSize){sum_lanes(squares), sum_lanes(clamped_squares), max_lanes(largest)};
}

void KERNEL(adam)(const AdamSettings *settings, const Operands *at, int64_t start, int64_t n) {
    const AdamSettings s = *settings;
    const Operands place = *at;
    for (int64_t i = start, end = start + n; i < end; i += LANES) {
        Vec x[ADAM_TENSORS];
        UNROLLED for (int k = 0; k < ADAM_TENSORS; k++) x[k] = load_some((const float *)place.in[k] + i, end - i);
        if (s.active != 0) {
            Vec g = clamped(x[ADAM_GRADIENT], s.clamp) * s.gradient_scale + s.coupled_decay * x[ADAM_WEIGHT];
            Vec m = flushed(x[ADAM_FIRST_MOMENT] + s.first_rate * (g - x[ADAM_FIRST_MOMENT]));
            Vec v = flushed(x[ADAM_SECOND_MOMENT] + s.second_rate * (g * g - x[ADAM_SECOND_MOMENT]));
            x[ADAM_WEIGHT] -= s.shrink * x[ADAM_WEIGHT] + s.step_size * m / (vec_sqrt(v) * s.second_correction + s.eps);
            x[ADAM_FIRST_MOMENT] = m;
            x[ADAM_SECOND_MOMENT] = v;
        }
        x[ADAM_GRADIENT] = (Vec){0};
        UNROLLED for (int k = 0; k < ADAM_TENSORS; k++) store_some((float *)place.out[k] + i, x[k], end - i);
    }
}

void KERNEL(blend)(float *y, const float *average, const float *weight, float decay, int64_t n) {
    for (int64_t i = 0; i < n; i += LANES)
        store_some(y + i, decay * load_some(average + i, n - i) + (1 - decay) * load_some(weight + i, n - i), n - i);
}
