/* One key's field in a Config: setting it, copying it and writing it as text. A failure leaves it as it was. */
#pragma once

#include "config/keys.h"

enum { MAX_LIST_ITEMS = 4096 };

/* Both mark the key as given. A list is typed as `a,b` or `[a, b]`. */
bool field_set(Config *config, const Key *key, const char *text, Error *err);
bool field_set_items(Config *config, const Key *key, const Strings *items, Error *err);

/* Gives the key the value that it has in `from`. */
bool field_copy(Config *config, const Config *from, const Key *key, Error *err);
/* Replaces a text or list that the config only points to by a copy in its own pool. */
bool field_adopt(Config *config, const Key *key, Error *err);
/* Appends the value: as field_set reads it, or as YAML. */
bool field_append(const Config *config, const Key *key, bool as_yaml, Buffer *text, Error *err);

static inline bool field_is_list(const Key *key) {
    return key->about.type == REEL_KEY_INTS || key->about.type == REEL_KEY_TEXTS;
}
