#include "train/checkpoint_state.h"

#include "formats/json.h"

#include <stdlib.h>
#include <string.h>

/* Values go through json_append_text, since a path need not be UTF-8. */
static json_t *keys_as_json(const Config *config, Error *err) {
    Strings names = {0}, values = {0};
    Buffer text = {0};
    bool ok = config_list(config, &names, &values, err);
    for (int64_t i = 0; ok && i < names.count; i++)
        ok = buffer_format(&text, err, "%s\"%s\":", i ? "," : "{", names.items[i]) &&
             json_append_text(&text, values.items[i], err);
    json_t *keys = ok && buffer_format(&text, err, "}") ? json_parse(text.items, text.count, err) : NULL;
    strings_free(&names);
    strings_free(&values);
    memory_free(text.items);
    return keys;
}

static ShortText hexadecimal(uint64_t value) { return short_text("%016" PRIx64, value); }

bool checkpoint_state_write(const char *checkpoint, const CheckpointState *state, const Job *job, Error *err) {
    json_t *keys = keys_as_json(job->config, err);
    if (!keys) return false;
    json_t *root =
        json_pack("{si ss ss sI sI ss sb sb sf sI ss so}", "version", CHECKPOINT_VERSION, "reel", REEL_VERSION,
                  "family", job->model->family->name, "step", (json_int_t)state->position.step, "skipped",
                  (json_int_t)state->position.skipped, "data", hexadecimal(state->position.data).s, "rolling",
                  state->rolling, "has_average", state->has_average, "loss_scale", state->loss_scale, "clean_steps",
                  (json_int_t)state->clean_steps, "checksum", hexadecimal(state->checksum).s, "keys", keys);
    char *path = root || json_out_of_memory(err) ? path_join(checkpoint, "state.json", err) : NULL;
    bool ok = path && json_write(path, root, err);
    json_decref(root);
    memory_free(path);
    return ok;
}

static bool is_among(const char *word, const char *words) { return strstr(words, short_text(" %s ", word).s) != NULL; }

/* With another value of these, the stored tensors would mean something else. */
static const char FIXED_KEYS[] = " training_type lora_rank lora_alpha lora_targets lora_scale use_vae prediction_type "
                                 "diffusion_steps ";
/* These leave the weights as they would have been. */
static const char FREE_KEYS[] =
    " threads memory_limit output_dir run_name data_cache_dir checkpoint_dir checkpoint_every checkpoint_minutes "
    "checkpointing_limit resume_from_checkpoint write_metrics metrics_file tensorboard_dir log_period logging_steps "
    "enable_profiler skip_first_n_steps_for_profiler profiler_steps eval_every sample_every prompt negative_prompt "
    "image validation_dataset_file ";

static bool refuse_change(const char *checkpoint, const char *key, const char *then, const char *now, Error *err) {
    fail(err, REEL_BAD_INPUT, "%s was trained with %s=%s, but it is now %s", checkpoint, key, then, now);
    return advise(err, "put it back to resume, or choose another run_name to start afresh");
}

static bool compare_keys(const char *checkpoint, JsonFile *file, const Job *job, Error *err) {
    const char *family = json_file_text(file, "family", ""), *key;
    if (!text_equal(family, job->model->family->name))
        return refuse_change(checkpoint, "model", family, job->model->family->name, err);
    json_t *keys = keys_as_json(job->config, err), *value;
    bool ok = keys != NULL;
    json_object_foreach(keys, key, value) {
        const char *then = json_string_value(json_object_get(json_object_get(file->root, "keys"), key));
        const char *now = json_string_value(value);
        if (!ok || !then || text_equal(then, now) || is_among(key, FREE_KEYS)) continue;
        if (is_among(key, FIXED_KEYS))
            ok = refuse_change(checkpoint, key, then, now, err);
        else
            tell(job->observer, REEL_WARNING, "resuming with %s=%s, which was %s", key, now, *then ? then : "empty");
    }
    json_decref(keys);
    return ok;
}

static bool check_version(JsonFile *file, Error *err) {
    int64_t version = json_file_int(file, "version", 0, 1, INT32_MAX);
    if (!file->ok || version == CHECKPOINT_VERSION) return file->ok;
    if (version == 0) return fail(err, REEL_BAD_INPUT, "%s has no version, so reel did not write it", file->path);
    fail(err, REEL_BAD_INPUT, "%s is of version %" PRId64 ", and this reel reads up to %d", file->path, version,
         CHECKPOINT_VERSION);
    return advise(err, "resume it with reel %s or later", json_file_text(file, "reel", "of that version"));
}

bool checkpoint_state_read(const char *checkpoint, CheckpointState *state, const Job *job, Error *err) {
    char *path = path_join(checkpoint, "state.json", err);
    JsonFile file = {0};
    bool ok = path && json_file_open(&file, path, err) && check_version(&file, err);
    if (ok) {
        state->position.step = json_file_int(&file, "step", 0, 0, INT64_MAX);
        state->position.skipped = json_file_int(&file, "skipped", 0, 0, INT64_MAX);
        state->position.data = strtoull(json_file_text(&file, "data", ""), NULL, 16);
        state->rolling = json_file_bool(&file, "rolling", false);
        state->has_average = json_file_bool(&file, "has_average", false);
        state->loss_scale = json_file_real(&file, "loss_scale", 0);
        state->clean_steps = json_file_int(&file, "clean_steps", 0, 0, INT64_MAX);
        state->checksum = strtoull(json_file_text(&file, "checksum", ""), NULL, 16);
    }
    ok = ok && file.ok && (!job || compare_keys(checkpoint, &file, job, err));
    json_file_close(&file);
    memory_free(path);
    return ok;
}
