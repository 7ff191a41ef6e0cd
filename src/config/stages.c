#include "config/stages.h"

#include "config/fields.h"
#include "config/nearest.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define NAME_OF(name, ...) #name " "
#define KEY_INT NAME_OF
#define KEY_REAL NAME_OF
#define KEY_BOOL NAME_OF
#define KEY_TEXT NAME_OF
#define KEY_CHOICE NAME_OF
#define KEY_BYTES NAME_OF
#define KEY_INTS NAME_OF
#define KEY_TEXTS NAME_OF

/* The others shape the model, the optimizer or the run's files, of which there is one for all stages. */
static const char STAGE_KEYS[] =
    " max_train_steps num_train_epochs height width num_frames fps batch_size gradient_accumulation_steps "
    "learning_rate "
#include "config/keys/data.def"
#include "config/keys/noise.def"
    ;

/* Keys that decide the same thing, with the value that says nothing. A stage that gives one inherits neither. */
static const char *const RIVALS[][4] = {{"max_train_steps", "-1", "num_train_epochs", "-1"},
                                        {"eval_data_dir", "", "eval_fraction", "0"},
                                        {"timestep_sampling", "auto", "flow_weighting_scheme", "auto"},
                                        {"logit_mean", "0", "flow_logit_mean", "0"}};

void configs_free(Configs *configs) {
    for (int64_t i = 0; i < configs->count; i++) config_free(configs->items[i]);
    memory_free(configs->items);
    *configs = (Configs){0};
}

static Config *adopt(Configs *configs, Config *config, Error *err) {
    if (!config || LIST_PUSH(configs, config, err)) return config;
    config_free(config);
    return NULL;
}

Config *stages_add(Configs *own, Error *err) {
    if (own->count < MOST_STAGES) return adopt(own, config_new(err), err);
    error_set(err, REEL_BAD_INPUT, "there are more than the limit of %d stages", MOST_STAGES);
    error_set_remedy(err, "join some, or go on in a second run with weights= or lora=");
    return NULL;
}

const char *stage_name_split(const char *name, int64_t *number) {
    static const char prefix[] = "stages.";
    if (!name_starts_with(name, prefix) || !isdigit((unsigned char)name[sizeof prefix - 1])) return NULL;
    char *end;
    *number = strtoll(name + sizeof prefix - 1, &end, 10);
    return *end && strchr("._-", *end) ? end + 1 : NULL;
}

const Key *stage_key_require(const char *name, Error *err) {
    const Key *key = key_require(names_match(name, "steps") ? "max_train_steps" : name, err);
    if (!key || strstr(STAGE_KEYS, short_text(" %s ", key->about.name).s)) return key;
    error_set(err, REEL_BAD_INPUT, "%s cannot differ from stage to stage", key->about.name);
    error_set_remedy(err, "give it outside `stages`; a stage has its own data, sizes, batch_size, steps, learning_rate "
                          "and noise levels");
    return NULL;
}

static bool append_stage(const Config *own, Buffer *text, Error *err) {
    bool ok = buffer_format(text, err, "{");
    for (int i = 0, written = 0; ok && i < config_key_count; i++)
        if (own->state->given[i])
            ok = buffer_format(text, err, "%s%s: ", written++ ? ", " : "", config_keys[i].about.name) &&
                 field_append(own, &config_keys[i], true, text, err);
    return ok && buffer_format(text, err, "}");
}

bool stages_store(Config *config, const Configs *own, Error *err) {
    Buffer text = {0};
    bool ok = buffer_format(&text, err, "[");
    for (int64_t i = 0; ok && i < own->count; i++)
        ok = buffer_format(&text, err, "%s", i ? ", " : "") && append_stage(own->items[i], &text, err);
    ok = ok && buffer_format(&text, err, "]") && config_set(config, "stages", text.items, err);
    memory_free(text.items);
    return ok;
}

bool stage_set(Config *config, int64_t number, const char *name, const char *value, Error *err) {
    if (number < 1) {
        fail(err, REEL_BAD_INPUT, "there is no stage %" PRId64, number);
        return advise(err, "stages are counted from 1");
    }
    Configs own = {0};
    const Key *key = stage_key_require(name, err);
    bool ok = key && stages_parse(config->stages, &own, err);
    while (ok && own.count < number) ok = stages_add(&own, err) != NULL;
    ok = ok && (field_set(own.items[number - 1], key, value, err) || fail_within(err, "stage %" PRId64, number)) &&
         stages_store(config, &own, err);
    configs_free(&own);
    return ok;
}

static bool gives_length(const Config *config) {
    return config_is_set(config, "max_train_steps") || config_is_set(config, "num_train_epochs");
}

static bool overlay(Config *whole, const Config *own, Error *err) {
    for (int i = 0; i < COUNT(RIVALS); i++) {
        const char *const *pair = RIVALS[i];
        if ((config_is_set(own, pair[0]) || config_is_set(own, pair[2])) &&
            !(config_set(whole, pair[0], pair[1], err) && config_set(whole, pair[2], pair[3], err)))
            return false;
    }
    bool has_keys = false;
    for (int i = 0; i < config_key_count; i++) {
        if (own->state->given[i] && !field_copy(whole, own, &config_keys[i], err)) return false;
        has_keys |= own->state->given[i];
    }
    return has_keys || fail(err, REEL_BAD_INPUT, "it has no keys") ||
           advise(err, "give it its steps, or number the stages without a gap");
}

bool config_stages(const Config *config, Configs *stages, const Observer *observer, Error *err) {
    Configs own = {0};
    bool ok = stages_parse(config->stages, &own, err), inherits_length = false;
    for (int64_t i = 0; ok && i < own.count; i++) {
        Config *whole = adopt(stages, config_copy(config, err), err);
        ok = whole && (overlay(whole, own.items[i], err) || fail_within(err, "stage %" PRId64, i + 1));
        inherits_length |= !gives_length(own.items[i]);
    }
    if (ok && own.count && !inherits_length && gives_length(config))
        tell(observer, REEL_WARNING, "%s is not used, since each stage has its own steps; change those with %s",
             config_is_set(config, "max_train_steps") ? "max_train_steps" : "num_train_epochs", "stages.1.steps=N");
    configs_free(&own);
    return ok;
}
