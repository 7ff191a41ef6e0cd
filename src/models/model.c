/* Finding a model's components and its family. */
#include "formats/json.h"
#include "models/family.h"
#include "models/pixels.h"
#include "models/word_vectors.h"

static bool check_folder(const char *key, const char *path, Error *err) {
    if (text_is_empty(path) || path_is_folder(path)) return true;
    fail(err, REEL_BAD_INPUT, "%s=%s %s", key, path, path_exists(path) ? "is a file, not a folder" : "does not exist");
    return advise(err, "give a local folder in diffusers' layout; a lone weights file goes in weights= or lora=");
}

static bool holds(const char *folder, const char *name, bool *found, Error *err) {
    char *path = path_join(folder, name, err);
    *found = path && path_exists(path);
    memory_free(path);
    return path != NULL;
}

/* A replacement is the component's own folder, or another model's that holds it. */
static char *locate(const char *model, const char *name, const char *key, const char *replacement, Error *err) {
    if (text_is_empty(replacement)) return path_join(model, name, err);
    bool is_whole_model = false;
    if (!check_folder(key, replacement, err) || !holds(replacement, name, &is_whole_model, err)) return NULL;
    return is_whole_model ? path_join(replacement, name, err) : text_copy(replacement, err);
}

static bool locate_components(Model *model, Error *err) {
    const ModelOptions *options = &model->options;
    const char *folder = text_is_empty(options->folder) ? options->transformer : options->folder;
    if (text_is_empty(folder)) {
        fail(err, REEL_BAD_INPUT, "no model is given");
        return advise(
            err,
            "set model= to vdm, vid2vid or a diffusers folder, such as a download of Wan-AI/Wan2.1-T2V-1.3B-Diffusers");
    }
    bool is_lone_transformer = false;
    if (!check_folder("model", options->folder, err) || !holds(folder, "config.json", &is_lone_transformer, err))
        return false;
    const char *transformer =
        is_lone_transformer && text_is_empty(options->transformer) ? folder : options->transformer;
    return (model->transformer_folder = locate(folder, "transformer", "transformer_id", transformer, err)) &&
           (model->vae_folder = locate(folder, "vae", "vae_id", options->vae, err)) &&
           (model->text_encoder_folder =
                locate(folder, "text_encoder", "text_encoder_id", options->text_encoder, err)) &&
           (model->tokenizer_folder = locate(folder, "tokenizer", "tokenizer_id", options->tokenizer, err)) &&
           (model->scheduler_folder = path_join(folder, "scheduler", err));
}

typedef enum Part { PART_DENOISER, PART_CODEC, PART_TEXT_ENCODER, PART_COUNT } Part;

static const char *class_of(const Family *family, Part part) {
    const char *classes[] = {family->denoiser_class, family->codec_class, family->text_encoder_type};
    return classes[part];
}

static void match_family(Model *model, Part part, JsonFile *file) {
    const char *key = part == PART_TEXT_ENCODER ? "model_type" : "_class_name";
    const char *name = json_file_text(file, key, "");
    ShortText known = {""};
    for (const Family *const *family = families; *family; family++) {
        const char *wanted = class_of(*family, part);
        if (!wanted) continue;
        if (text_equal(name, wanted)) {
            model->family = *family;
            return;
        }
        known = short_text("%s%s%s", known.s, *known.s ? " or " : "", wanted);
    }
    json_file_refuse(file, key, short_text("%s; use the model's release in diffusers' layout", known.s).s);
}

/* Leaves the family unset if the part has no config. */
static bool ask_part(Model *model, Part part, Error *err) {
    const char *folders[] = {model->transformer_folder, model->vae_folder, model->text_encoder_folder};
    char *path = path_join(folders[part], "config.json", err);
    bool ok = path != NULL;
    if (ok && path_exists(path)) {
        JsonFile file;
        if (json_file_open(&file, path, err)) match_family(model, part, &file);
        ok = file.ok;
        json_file_close(&file);
    }
    memory_free(path);
    return ok;
}

static bool find_family(Model *model, Error *err) {
    for (const Family *const *family = families; *family; family++)
        if ((*family)->has_no_files && text_equal(model->options.folder, (*family)->name)) model->family = *family;
    if (model->family) return true;
    if (!locate_components(model, err)) return false;
    Part end = model->options.encoders_only ? PART_COUNT : PART_CODEC;
    for (Part part = PART_DENOISER; part < end; part++) {
        if (!ask_part(model, part, err)) return false;
        if (model->family) return true;
    }
    fail(err, REEL_BAD_INPUT, "%s/config.json is missing", model->transformer_folder);
    return advise(err, "set model= to the folder that holds transformer/, vae/ and text_encoder/");
}

/* Puts the options that hold for every family over the family's own traits. */
static bool apply_options(Model *model, Error *err) {
    Traits *traits = &model->traits;
    if (traits->text_length && model->options.text_length) traits->text_length = model->options.text_length;
    if (!traits->timesteps) traits->timesteps = TIMESTEP_COUNT;
    if (!model->options.pixels || model->family->has_no_files) return true;
    traits->pixel_channels = traits->latent_channels;
    traits->time_stride = traits->space_stride = 1;
    if (traits->pixel_channels == 1 || traits->pixel_channels == 3) return true;
    fail(err, REEL_BAD_INPUT, "use_vae=false needs a denoiser of 1 or 3 channels, but %s has %" PRId64,
         model->transformer_folder, traits->latent_channels);
    return advise(err, "set use_vae=true, or change in_channels and out_channels in its config.json");
}

Model *model_open(const ModelOptions *options, Device *device, Error *err) {
    Model *model = NEW(Model, 1, err);
    if (!model) return NULL;
    *model = (Model){.options = *options, .device = device};
    if (find_family(model, err) && model->family->open(model, err) && apply_options(model, err)) return model;
    model_free(model);
    return NULL;
}

void model_free(Model *model) {
    if (!model) return;
    if (model->config) model->family->close(model);
    memory_free(model->transformer_folder);
    memory_free(model->vae_folder);
    memory_free(model->text_encoder_folder);
    memory_free(model->tokenizer_folder);
    memory_free(model->scheduler_folder);
    memory_free(model);
}

TextEncoder *model_open_text_encoder(const Model *model, Error *err) {
    if (!model->family->open_text_encoder) {
        error_set(err, REEL_BAD_INPUT, "model=%s takes no text", model->family->name);
        error_set_remedy(err, "leave prompt= out");
        return NULL;
    }
    return model->options.word_vectors ? word_vectors_open(model, err) : model->family->open_text_encoder(model, err);
}

Codec *model_open_codec(const Model *model, Error *err) {
    if (model->options.pixels) return pixel_codec_new(model->traits.pixel_channels, err);
    return model->family->open_codec(model, err);
}

void text_encoder_free(TextEncoder *encoder) {
    if (encoder) encoder->free(encoder);
}

void codec_free(Codec *codec) {
    if (codec) codec->free(codec);
}
