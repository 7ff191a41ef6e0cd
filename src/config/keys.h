/* The rows of keys/ as data. */
#pragma once

#include "config/config.h"
#include "reel/reel.h"

typedef struct Key {
    ReelKey about; /* first, so that the public description leads back to its row */
    size_t offset; /* of the field in Config */
    unsigned commands;
} Key;

extern const Key config_keys[];
extern const int config_key_count;

/* By name or alias. Returns NULL when there is none. */
const Key *key_find(const char *name);
/* The same, but an unknown name is bad input. */
const Key *key_require(const char *name, Error *err);
/* Whether there are keys such as NAME.strategy, so that NAME may head a map. */
bool key_heads_map(const char *name);

struct ConfigState {
    Pool pool;                 /* holds every text and list */
    const char **maxdiffusion; /* NULL until one of its own keys is given; then each one's text, or NULL */
    const char **shown;        /* NULL, or for each key what config_list shows in its place, or NULL */
    bool *from_file;           /* for each key, whether a file gave its value; it lies after `given` */
    bool given[];              /* in the order of config_keys */
};
