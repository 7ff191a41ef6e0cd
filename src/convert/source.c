/* Opening `in=`, whatever it holds. */
#include "convert/conversion.h"
#include "models/adapters.h"
#include "models/vdm/vdm.h"
#include "nn/lora_merge.h"

/* With the key `model` for the folder that has the config.json which a single file lacks. */
static const char *usual_folder(Conversion *c, ModelPart part, Error *err) {
    if (text_is_empty(c->config->model)) return "";
    char *found = weights_locate(c->config->model, part, err);
    const char *kept = found ? pool_format(&c->paths, err, "%s", found) : NULL;
    memory_free(found);
    return kept;
}

static bool apply_keys(Conversion *c, Component *component, Error *err) {
    const Config *config = c->config;
    WeightChanges changes = {.casts = config_is_set(config, "weights_dtype"), .threads = (int)config->threads};
    if (changes.casts && !dtype_from_name(config->weights_dtype, &changes.dtype)) {
        fail(err, REEL_BAD_INPUT, "convert cannot write weights_dtype=%s", config->weights_dtype);
        return advise(err, "use float32, bfloat16 or float16");
    }
    if (!text_is_empty(config->lora) && component == c->components) {
        changes.lora = c->lora = adapter_open(config->lora, config->lora_scale, err);
        if (!c->lora || !lora_fit(c->lora, component->file, c->observer, err)) return false;
    }
    return (!changes.casts && !changes.lora) || (component->file = weights_changed(component->file, changes, err));
}

static TensorFile *open_part(const Conversion *c, ModelPart part, Error *err) {
    char *path = weights_locate(c->in, part, err);
    TensorFile *file = path ? weights_open(path, err) : NULL;
    memory_free(path);
    return file;
}

static bool add_component(Conversion *c, TensorFile *file, ModelPart part, Error *err) {
    Component *component = &c->components[c->component_count++];
    const char *usual = component_open(component, file, part, err) ? usual_folder(c, part, err) : NULL;
    return usual && component_find_config(component, usual, err) && apply_keys(c, component, err);
}

bool conversion_add_part(Conversion *c, ModelPart part, Error *err) {
    if (part <= c->components[c->component_count - 1].kind->part) return true;
    const char *inner = pool_format(&c->paths, err, "%s/%s", c->in, part_name(part));
    if (!inner) return false;
    if (path_is_folder(c->in) && !safetensors_found_in(inner)) return true;
    TensorFile *file = open_part(c, part, err);
    if (!file || weights_kind(file, part)) return add_component(c, file, part, err);
    tensor_file_free(file);
    return true;
}

static bool check_nothing_to_merge(const Conversion *c, const char *what, Error *err) {
    if (text_is_empty(c->config->lora)) return true;
    fail(err, REEL_BAD_INPUT, "lora= is merged into a transformer, but %s holds %s", c->in, what);
    return advise(err, "give the base model as in=, or leave lora= out");
}

static bool open_source(Conversion *c, Error *err) {
    TensorFile *file = open_part(c, PART_DENOISER, err);
    if (!file) return false;
    ModelPart part = PART_DENOISER;
    while (part < PART_COUNT && !weights_kind(file, part)) part++;
    bool ok = true;
    if (part == PART_COUNT && lora_found_in(file)) {
        c->kind = SOURCE_LORA;
        ok = check_nothing_to_merge(c, "a LoRA", err) &&
             (c->lora = adapter_open(file->path, c->config->lora_scale, err)) != NULL;
    } else if (part == PART_COUNT && vdm_family_of(file)) {
        c->kind = SOURCE_UNET;
        c->unet_family = vdm_family_of(file)->name;
        ok = check_nothing_to_merge(c, "a GD-VDM network", err);
    } else {
        return add_component(c, file, part % PART_COUNT, err);
    }
    tensor_file_free(file);
    return ok;
}

bool conversion_open(Conversion *conversion, const Config *config, const Observer *observer, Error *err) {
    const char *given = text_is_empty(config->weights) ? config->model : config->weights;
    *conversion = (Conversion){config, observer, text_is_empty(config->in) ? given : config->in};
    if (!text_is_empty(conversion->in)) return open_source(conversion, err);
    fail(err, REEL_BAD_INPUT, "there is nothing to convert");
    return advise(err, "set in= to a weights file, a LoRA, a checkpoint or a model's folder");
}

void conversion_close(Conversion *conversion) {
    for (int i = 0; i < conversion->component_count; i++) component_close(&conversion->components[i]);
    lora_free(conversion->lora);
    pool_free(&conversion->paths);
    *conversion = (Conversion){0};
}

bool conversion_wants_file(const Conversion *conversion) {
    return path_has_extension(conversion->config->out, ".safetensors");
}
