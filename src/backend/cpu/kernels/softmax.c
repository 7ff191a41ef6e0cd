#include "backend/cpu/kernels/vector.h"

/* Lanes past the end are hidden keys. */
INLINE Vec biased(const float *logits, const float *bias, int64_t i, int64_t n) {
    Vec v = load_some(logits + i, n - i);
    if (bias) v += load_some(bias + i, n - i);
    return n - i >= LANES ? v : choose(first_lanes(n - i), v, splat(-INFINITY));
}

float KERNEL(softmax_block)(float *logits, const float *bias, int64_t n, RunningSoftmax *running) {
    Vec highest = splat(running->largest), total = {0};
    for (int64_t i = 0; i < n; i += LANES) highest = vec_max(biased(logits, bias, i, n), highest);
    /* While every key so far is hidden, any finite origin gives weights of zero. */
    float largest = max_lanes(highest), origin = largest == -INFINITY ? 0 : largest;
    for (int64_t i = 0; i < n; i += LANES) {
        Vec weight = vec_exp(biased(logits, bias, i, n) - origin);
        store_some(logits + i, weight, n - i);
        total += weight;
    }
    float factor = vec_exp(splat(running->largest - origin))[0];
    *running = (RunningSoftmax){largest, running->total * factor + sum_lanes(total)};
    return factor;
}

void KERNEL(softmax_gradient)(float *logits, float *dp, const float *bias, int64_t n, float log_sum, float mean) {
    for (int64_t i = 0; i < n; i += LANES) {
        Vec p = vec_exp(biased(logits, bias, i, n) - log_sum);
        store_some(logits + i, p, n - i);
        store_some(dp + i, p * (load_some(dp + i, n - i) - mean), n - i);
    }
}
