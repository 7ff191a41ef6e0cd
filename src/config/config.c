#include "config/config.h"

#include "config/fields.h"
#include "config/maxdiffusion_keys.h"
#include "config/stages.h"

/* A shallow copy of `fields`, with a state of its own in which nothing is given. */
static Config *config_from(const Config *fields, Error *err) {
    Config *config = NEW(Config, 1, err);
    if (!config) return NULL;
    *config = *fields;
    config->state = memory_new(1, (int64_t)(sizeof(struct ConfigState) + sizeof(bool) * 2 * config_key_count), err);
    if (config->state) {
        config->state->from_file = config->state->given + config_key_count;
        return config;
    }
    memory_free(config);
    return NULL;
}

Config *config_new(Error *err) {
    Config *config = config_from(&(Config){0}, err);
    for (int i = 0; config && i < config_key_count; i++) {
        if (!field_set(config, &config_keys[i], config_keys[i].about.default_value, err)) {
            config_free(config);
            return NULL;
        }
        config->state->given[i] = false;
    }
    return config;
}

static bool show_as(Config *config, int key, const char *text, Error *err) {
    struct ConfigState *state = config->state;
    if (!state->shown) state->shown = pool_new(&state->pool, config_key_count * (int64_t)sizeof *state->shown, err);
    return state->shown && (state->shown[key] = pool_format(&state->pool, err, "%s", text));
}

static const char *shown_text(const Config *config, int key) {
    return config->state->shown ? config->state->shown[key] : NULL;
}

Config *config_copy(const Config *config, Error *err) {
    Config *copy = config_from(config, err);
    for (int i = 0; copy && i < config_key_count; i++) {
        const char *shown = shown_text(config, i);
        if (!field_adopt(copy, &config_keys[i], err) || (shown && !show_as(copy, i, shown, err))) {
            config_free(copy);
            return NULL;
        }
        copy->state->given[i] = config->state->given[i];
        copy->state->from_file[i] = config->state->from_file[i];
    }
    if (!copy || maxdiffusion_keys_copy(copy, config, err)) return copy;
    config_free(copy);
    return NULL;
}

void config_free(Config *config) {
    if (!config) return;
    pool_free(&config->state->pool);
    memory_free(config->state);
    memory_free(config);
}

bool config_set(Config *config, const char *key, const char *value, Error *err) {
    int64_t stage;
    const char *staged = stage_name_split(key, &stage);
    if (staged) return stage_set(config, stage, staged, value, err);
    const Key *found = key_require(key, err);
    return found && (is_maxdiffusion_key(found) ? maxdiffusion_key_set : field_set)(config, found, value, err);
}

bool config_redirect(Config *config, const char *key, const char *path, Error *err) {
    const Key *found = key_find(key);
    assert(found);
    const char **field = (const char **)((char *)config + found->offset);
    const char *copy = pool_format(&config->state->pool, err, "%s", path);
    if (!copy || !show_as(config, (int)(found - config_keys), *field, err)) return false;
    *field = copy;
    return true;
}

bool config_is_set(const Config *config, const char *key) {
    const Key *found = key_find(key);
    assert(found && !is_maxdiffusion_key(found));
    return config->state->given[found - config_keys];
}

bool config_is_from_file(const Config *config, const char *key) {
    return config_is_set(config, key) && config->state->from_file[key_find(key) - config_keys];
}

bool config_imply(Config *config, const char *const *pairs, Error *err) {
    for (; *pairs; pairs += 2)
        if (!config_is_set(config, pairs[0]) && !config_set(config, pairs[0], pairs[1], err)) return false;
    return true;
}

bool config_list(const Config *config, Strings *names, Strings *values, Error *err) {
    Buffer value = {0};
    bool ok = true;
    for (int i = 0; ok && i < config_key_count; i++) {
        value.count = 0;
        ok = field_append(config, &config_keys[i], false, &value, err) &&
             strings_push(names, config_keys[i].about.name, err) &&
             strings_push(values, shown_text(config, i) ? shown_text(config, i) : value.items, err);
    }
    memory_free(value.items);
    return ok;
}

bool config_to_yaml(const Config *config, Buffer *yaml, Error *err) {
    bool ok = buffer_append(yaml, "", 0, err);
    for (int i = 0; ok && i < config_key_count; i++)
        if (config->state->given[i])
            ok = buffer_format(yaml, err, "%s: ", config_keys[i].about.name) &&
                 field_append(config, &config_keys[i], true, yaml, err) && buffer_format(yaml, err, "\n");
    return ok;
}

int config_choice_place(const char *choice, const char *const *names, int64_t count) {
    int place = 0;
    while (place < count && !(names[place] && text_equal(names[place], choice))) place++;
    assert(place < count);
    return place;
}
