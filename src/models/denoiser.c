/* Opening the denoiser: its own weights, those that `weights=` names, or fresh ones. */
#include "models/family.h"
#include "models/wan/maxdiffusion.h"

#include <string.h>

/* Looks inside a checkpoint, a run's final/ or a whole model. Returns a string for memory_free. */
static char *find_weights(const char *path, Error *err) {
    static const char *const places[] = {"weights.safetensors", "transformer", "pytorch_lora_weights.safetensors"};
    for (int64_t i = 0; i < COUNT(places); i++) {
        char *inner = path_join(path, places[i], err);
        if (!inner || path_exists(inner)) return inner;
        memory_free(inner);
    }
    return text_copy(path, err);
}

static bool is_lora(const TensorFile *file) {
    for (int64_t i = 0; i < file->tensors.entries.count; i++)
        if (strstr(file->tensors.entries.items[i]->name, ".lora_")) return true;
    return false;
}

static bool open_given_weights(const Model *model, NetworkOptions *options, Error *err) {
    const char *given = model->options.weights;
    if (maxdiffusion_found_at(given)) return (options->weights = maxdiffusion_weights_for(model, given, err)) != NULL;
    char *path = find_weights(given, err);
    options->weights = path ? safetensors_open(path, err) : NULL;
    bool ok = options->weights != NULL;
    if (ok && is_lora(options->weights)) {
        tensor_file_free(options->weights);
        options->weights = NULL;
        if (options->lora || options->trains != TRAIN_NOTHING) {
            fail(err, REEL_BAD_INPUT, "weights=%s holds a LoRA, not the denoiser's weights", given);
            ok = advise(err, "give it as lora=%s", path);
        } else {
            ok = (options->lora = lora_open(path, model->options.lora_strength, err)) != NULL;
        }
    }
    memory_free(path);
    return ok;
}

static bool open_weights(const Model *model, NetworkOptions *options, Error *err) {
    if (model->family->open_weights) return model->family->open_weights(model, options, err);
    if (!text_is_empty(model->options.weights) && !open_given_weights(model, options, err)) return false;
    if (options->weights || model->options.from_scratch) return true;
    if (safetensors_found_in(model->transformer_folder))
        return (options->weights = safetensors_open(model->transformer_folder, err)) != NULL;
    fail(err, REEL_BAD_INPUT, "%s holds no .safetensors weights", model->transformer_folder);
    return advise(err, "download them, name others with weights=, or train with from_scratch=true");
}

Network *model_open_denoiser(const Model *model, Lora *lora, int trains, Error *err) {
    assert(!model->options.encoders_only);
    NetworkOptions options = {.lora = lora,
                              .key = random_named(random_key(model->options.seed), "weights"),
                              .weights_dtype = model->options.weights_dtype,
                              .trains = trains};
    if (open_weights(model, &options, err)) return network_new(model->device, options, err);
    tensor_file_free(options.weights);
    lora_free(options.lora);
    return NULL;
}
