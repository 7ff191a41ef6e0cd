#include "train/loss.h"

#include "graph/autodiff.h"

bool loss_feeds(const Model *model, const Bundle *batch, Bundle *feeds, Error *err) {
    return model->family->corrupt(model, batch, feeds, err) && model->family->condition(model, batch, feeds, err);
}

static const char *prefixed(Graph *graph, const char *kind, const char *name) {
    const char *joined = graph_ok(graph) ? pool_format(&graph->pool, &graph->error, "%s/%s", kind, name) : NULL;
    return joined ? joined : "";
}

Tensor state_of(Graph *graph, const char *kind, const ParamSpec *weight) {
    return graph_param(graph, (ParamSpec){prefixed(graph, kind, weight->name), DTYPE_F32, weight->shape, ROLE_STATE});
}

static Tensor weighted_squared_error(Tensor prediction) {
    Graph *graph = prediction->graph;
    Tensor error = reshape(sub(prediction, input(graph, "target")), SHAPE(-1, 1));
    Tensor by_sample = sum_groups(error, error, SHAPE(dim(prediction, 0), 1), NULL);
    Tensor total = sum_groups(by_sample, input(graph, "loss_weights"), SHAPE(1), NULL);
    Tensor loss = affine(total, (float)(1 / (double)size_of(prediction)), 0);
    graph_output("loss", loss);
    return loss;
}

static Tensor predict(Scope scope, const Model *model) { return model->family->denoise(scope, model); }

static void send_back(Tensor loss, bool accumulates) {
    Graph *graph = loss->graph;
    int64_t known = graph->params.count, count = 0;
    Tensor *weights =
        graph_ok(graph) ? pool_new(&graph->pool, 3 * known * (int64_t)sizeof(Tensor), &graph->error) : NULL;
    if (!weights) return;
    Tensor *before = weights + known, *after = before + known;
    for (int64_t i = 0; i < known; i++) {
        Tensor weight = graph->params.items[i].tensor;
        if (!param_spec(weight)->trainable) continue;
        before[count] = after[count] = accumulates ? state_of(graph, "grad", param_spec(weight)) : NULL;
        weights[count++] = weight;
    }
    differentiate(loss, weights, after, count);
    for (int64_t i = 0; i < count; i++) {
        if (after[i] == before[i]) continue;
        if (accumulates)
            graph_update(before[i], after[i]);
        else
            graph_output(prefixed(graph, "grad", param_spec(weights[i])->name), after[i]);
    }
}

static void build_forward(Scope scope, const void *model) { weighted_squared_error(predict(scope, model)); }

static void build_with_gradients(Scope scope, const void *model) {
    Tensor prediction = predict(scope, model);
    graph_output("prediction", prediction);
    send_back(weighted_squared_error(prediction), false);
}

static void build_accumulating(Scope scope, const void *model) {
    Tensor loss = weighted_squared_error(predict(scope, model));
    send_back(mul(loss, input(scope.graph, "loss_scale")), true);
}

Recipe loss_recipe(const Model *model) { return (Recipe){build_forward, model}; }
Recipe loss_recipe_with_gradients(const Model *model) { return (Recipe){build_with_gradients, model}; }
Recipe loss_recipe_accumulating(const Model *model) { return (Recipe){build_accumulating, model}; }
