/* From cache entries to a batch. */
#include "data/captions.h"
#include "data/clips.h"
#include "data/records.h"
#include "models/posterior.h"

static bool load_latents(const Dataset *dataset, const Sample *sample, RandomKey key, float *latents, Error *err) {
    const Config *config = dataset->job->config;
    TensorFile *entry = shelf_load(&dataset->cache->clips, sample->key, err);
    bool ok = entry && (latents_fit(&entry->tensors, dataset->job->model, sample->size, err) ||
                        fail_within(err, "%s", entry->path));
    if (ok) {
        if (text_equal(config->latent_sampling, "fixed")) key = random_named(random_key(config->seed), sample->key.hex);
        posterior_draw(&entry->tensors, text_equal(config->latent_sampling, "mean") ? NULL : &key, latents);
    }
    tensor_file_free(entry);
    return ok;
}

/* The stretch of a video that one step sees. */
typedef struct View {
    int64_t offset;
    bool mirrored;
} View;

static View choose_view(const Dataset *dataset, const Sample *sample, RandomKey key) {
    if (!dataset->varies) return (View){0};
    return (View){random_below(random_named(key, "offset"), 0, sample->span - sample->size.frames + 1),
                  dataset->job->config->hflip && random_below(random_named(key, "flip"), 0, 2)};
}

static bool load_pixels(const Dataset *dataset, Digest key, View view, const Array *batch, int64_t row, Error *err) {
    const int64_t *dim = batch->shape.dim;
    TensorFile *entry = shelf_load(&dataset->cache->clips, key, err);
    const Array *all =
        entry ? bundle_require(&entry->tensors, "latents", DTYPE_F32, SHAPE(1, dim[1], -1, dim[3], dim[4]), err) : NULL;
    float *to = (float *)batch->data + row * elements(batch->shape) / dim[0];
    for (int64_t c = 0; all && c < dim[1]; c++)
        for (int64_t line = 0; line < dim[2] * dim[3]; line++)
            for (int64_t x = 0; x < dim[4]; x++)
                *to++ = float_at(all, ((c * all->shape.dim[2] + view.offset) * dim[3] + line) * dim[4] +
                                          (view.mirrored ? dim[4] - 1 - x : x));
    tensor_file_free(entry);
    return all != NULL;
}

static bool load_clips(const Dataset *dataset, const Sample *sample, RandomKey key, Bundle *batch, int64_t row,
                       Error *err) {
    const Array *latents = bundle_find(batch, "latents");
    if (!dataset->job->model->options.pixels)
        return load_latents(dataset, sample, key,
                            (float *)latents->data + row * elements(with_dim(latents->shape, 0, 1)), err);
    View view = choose_view(dataset, sample, key);
    return load_pixels(dataset, sample->key, view, latents, row, err) &&
           (!*sample->condition_key.hex ||
            load_pixels(dataset, sample->condition_key, view, bundle_find(batch, "condition_latents"), row, err));
}

static int64_t choose_caption(const Dataset *dataset, const Sample *sample, RandomKey key) {
    bool dropped = random_uniform(random_named(key, "caption_dropout"), 0) < dataset->caption_dropout;
    return dropped ? name_index_find(&dataset->captions->index, "") : sample->text;
}

bool dataset_load(const Dataset *dataset, const int64_t *samples, const RandomKey *keys, int64_t count, Bundle *batch,
                  Error *err) {
    if (holds_records(dataset)) return records_load(dataset, samples, keys, count, batch, err);
    const Model *model = dataset->job->model;
    Shape shape = model_latent_shape(model, count, dataset->samples.items[samples[0]].size);
    float *latents = bundle_new(batch, "latents", DTYPE_F32, shape, err);
    float *fps = latents ? bundle_new(batch, "fps", DTYPE_F32, SHAPE(count), err) : NULL;
    int64_t condition_channels = model->traits.condition_channels;
    if (fps && condition_channels &&
        !bundle_new(batch, "condition_latents", DTYPE_F32, with_dim(shape, 1, condition_channels), err))
        return false;
    TextRows rows = {0};
    if (!fps || (dataset->captions && !captions_make_rows(dataset->captions, count, batch, &rows, err))) return false;
    for (int64_t i = 0; i < count; i++) {
        const Sample *sample = &dataset->samples.items[samples[i]];
        assert(shape_equal(shape, model_latent_shape(model, count, sample->size)));
        fps[i] = (float)sample->fps;
        if (!load_clips(dataset, sample, keys[i], batch, i, err) ||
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
