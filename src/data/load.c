/* From cache entries to a batch. */
#include "data/captions.h"
#include "data/clips.h"

#include <string.h>

/* The entry's floats may be unaligned. */
static float float_at(const Array *array, int64_t index) {
    float value;
    memcpy(&value, (const char *)array->data + index * sizeof value, sizeof value);
    return value;
}

static void draw_latents(const Array *mean, const Array *deviation, RandomKey key, float *latents) {
    int64_t count = elements(mean->shape), period = elements(deviation->shape);
    random_fill_normal(random_named(key, "posterior"), latents, count, 1);
    for (int64_t start = 0; start < count; start += period)
        for (int64_t i = 0; i < period; i++)
            latents[start + i] = float_at(mean, start + i) + float_at(deviation, i) * latents[start + i];
}

static bool load_latents(const Dataset *dataset, const Sample *sample, RandomKey key, float *latents, Error *err) {
    const Config *config = dataset->job->config;
    TensorFile *entry = shelf_load(&dataset->cache->clips, sample->key, err);
    bool ok = entry && (latents_fit(&entry->tensors, dataset->job->model, sample->size, err) ||
                        fail_within(err, "%s", entry->path));
    if (ok) {
        const Array *mean = bundle_find(&entry->tensors, "latents");
        const Array *deviation = bundle_find(&entry->tensors, "latents_deviation");
        if (text_equal(config->latent_sampling, "fixed")) key = random_named(random_key(config->seed), sample->key.hex);
        if (deviation && !text_equal(config->latent_sampling, "mean"))
            draw_latents(mean, deviation, key, latents);
        else
            memcpy(latents, mean->data, array_bytes(mean));
    }
    tensor_file_free(entry);
    return ok;
}

static int64_t choose_caption(const Dataset *dataset, const Sample *sample, RandomKey key) {
    bool dropped = random_uniform(random_named(key, "caption_dropout"), 0) < dataset->caption_dropout;
    return dropped ? name_index_find(&dataset->captions->index, "") : sample->text;
}

bool dataset_load(const Dataset *dataset, const int64_t *samples, const RandomKey *keys, int64_t count, Bundle *batch,
                  Error *err) {
    const Model *model = dataset->job->model;
    Shape shape = model_latent_shape(model, count, dataset->samples.items[samples[0]].size);
    float *latents = bundle_new(batch, "latents", DTYPE_F32, shape, err);
    float *fps = latents ? bundle_new(batch, "fps", DTYPE_F32, SHAPE(count), err) : NULL;
    TextRows rows = {0};
    if (!fps || (dataset->captions && !captions_make_rows(dataset->captions, count, batch, &rows, err))) return false;
    for (int64_t i = 0; i < count; i++) {
        const Sample *sample = &dataset->samples.items[samples[i]];
        assert(shape_equal(shape, model_latent_shape(model, count, sample->size)));
        fps[i] = (float)sample->fps;
        if (!load_latents(dataset, sample, keys[i], latents + i * (elements(shape) / count), err) ||
            (dataset->captions &&
             !captions_load(dataset->captions, choose_caption(dataset, sample, keys[i]), rows, i, err)))
            return fail_within(err, "loading %s", sample->path);
    }
    return true;
}

bool data_load_text(const Data *data, const char *text, Bundle *out, Error *err) {
    if (!data->captions) return true;
    int64_t place = name_index_find(&data->captions->index, text);
    assert(place >= 0 && "data_prepare must be given the text");
    TextRows rows;
    return captions_make_rows(data->captions, 1, out, &rows, err) && captions_load(data->captions, place, rows, 0, err);
}
