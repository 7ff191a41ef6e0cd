#include "graph/core_ops.h"
#include "graph/optimizer_ops.h"

#include <math.h>

static bool gradient_size_infer(const Node *node, Outputs *outputs, Error *err) {
    return check_size(node->in[1], 1, "clamp", err) && yields(outputs, 0, SHAPE(3));
}

static double clamped(double x, double limit) { return x > limit ? limit : x < -limit ? -limit : x; }

static void gradient_size_reference(const Node *node, const Operands *at) {
    const float *gradient = at->in[0];
    double squares = 0, clamped_squares = 0, largest = 0, clamp = *(const float *)at->in[1];
    for (int64_t i = 0, n = size_of(node->in[0]); i < n; i++) {
        double g = gradient[i];
        squares += g * g;
        clamped_squares += clamped(g, clamp) * clamped(g, clamp);
        largest = fmax(largest, fabs(g));
    }
    *(GradientSize *)at->out[0] = (GradientSize){(float)squares, (float)clamped_squares, (float)largest};
}

const Op op_gradient_size = {
    .name = "gradient_size", .infer = gradient_size_infer, .reference = gradient_size_reference};

Tensor gradient_size(Tensor gradient, Tensor clamp) {
    return APPLY_PLAIN(gradient->graph, op_gradient_size, gradient, clamp)->out[0];
}

static bool adam_infer(const Node *node, Outputs *outputs, Error *err) {
    Tensor settings = node->in[ADAM_TENSORS];
    int64_t row = *(const int64_t *)node->attrs;
    if (dim(settings, -1) != ADAM_SETTINGS || row < 0 || row >= rows_of(settings->shape))
        return fail(err, REEL_BAD_INPUT, "settings %s have no row %" PRId64, shape_text(settings->shape).s, row);
    for (int i = 0; i < ADAM_TENSORS; i++) {
        if (!check_size(node->in[i], size_of(node->in[0]), "state", err)) return false;
        yields(outputs, i, node->in[i]->shape);
    }
    return true;
}

static void adam_reference(const Node *node, const Operands *at) {
    const AdamSettings *s = (const AdamSettings *)at->in[ADAM_TENSORS] + *(const int64_t *)node->attrs;
    for (int64_t i = 0, n = size_of(node->in[0]); i < n; i++) {
        double x[ADAM_TENSORS];
        for (int k = 0; k < ADAM_TENSORS; k++) x[k] = ((const float *)at->in[k])[i];
        if (s->active != 0) {
            double g = clamped(x[ADAM_GRADIENT], s->clamp) * s->gradient_scale + s->coupled_decay * x[ADAM_WEIGHT];
            double m = x[ADAM_FIRST_MOMENT] += s->first_rate * (g - x[ADAM_FIRST_MOMENT]);
            double v = x[ADAM_SECOND_MOMENT] += s->second_rate * (g * g - x[ADAM_SECOND_MOMENT]);
            x[ADAM_WEIGHT] -= s->shrink * x[ADAM_WEIGHT] + s->step_size * m / (sqrt(v) * s->second_correction + s->eps);
        }
        x[ADAM_GRADIENT] = 0;
        for (int k = 0; k < ADAM_TENSORS; k++) ((float *)at->out[k])[i] = (float)x[k];
    }
}

const Op op_adam = {.name = "adam",
                    .infer = adam_infer,
                    .reference = adam_reference,
                    .overwrites = {INPUT_BIT(0), INPUT_BIT(1), INPUT_BIT(2), INPUT_BIT(3)}};

void adam(const Tensor now[ADAM_TENSORS], Tensor settings, int64_t row, Tensor next[ADAM_TENSORS]) {
    const Node *node = APPLY(settings->graph, op_adam, row, now[0], now[1], now[2], now[3], settings);
    for (int i = 0; i < ADAM_TENSORS; i++) next[i] = node->out[i];
}

static bool blend_infer(const Node *node, Outputs *outputs, Error *err) {
    return check_size(node->in[1], size_of(node->in[0]), "weight", err) && check_size(node->in[2], 1, "decay", err) &&
           infer_as_input(node, outputs, err);
}

static void blend_reference(const Node *node, const Operands *at) {
    const float *average = at->in[0], *weight = at->in[1];
    double decay = *(const float *)at->in[2];
    for (int64_t i = 0, n = size_of(node->in[0]); i < n; i++)
        ((float *)at->out[0])[i] = (float)(decay * average[i] + (1 - decay) * weight[i]);
}

const Op op_blend = {.name = "blend", .infer = blend_infer, .reference = blend_reference, .overwrites = {INPUT_BIT(0)}};

Tensor blend(Tensor average, Tensor weight, Tensor decay) {
    return APPLY_PLAIN(average->graph, op_blend, average, weight, decay)->out[0];
}
