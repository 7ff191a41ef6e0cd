/* A config from words as on a command line. */
#pragma once

#include "config/config.h"
#include "support/test.h"

#include <string.h>

static inline void settings_apply(Config *config, const char *const *words) {
    for (; *words; words++) {
        const char *equals = strchr(*words, '=');
        OK(config_set(config, test_format("%.*s", (int)(equals - *words), *words), equals + 1, &test_error));
    }
}

/* For config_free. */
static inline Config *settings_new(const char *const *words) {
    Config *config = config_new(&test_error);
    OK(config);
    settings_apply(config, words);
    return config;
}
