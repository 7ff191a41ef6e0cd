/* The keys of maxdiffusion's configs that reel has no field for. They are taken anywhere, and listed in no help. */
#pragma once

#include "config/keys.h"

/* NULL when there is none. */
const Key *maxdiffusion_key_find(const char *name);
bool is_maxdiffusion_key(const Key *key);
/* Keeps the text, to be judged when a run starts, so that the command line can still overrule a file. */
bool maxdiffusion_key_set(Config *config, const Key *key, const char *text, Error *err);
bool maxdiffusion_keys_copy(Config *to, const Config *from, Error *err);

/* If any is given: refuses a value that reel cannot honour, gives reel's own keys maxdiffusion's meaning, and names
 * once those that are ignored. */
bool maxdiffusion_keys_apply(Config *config, const Observer *observer, Error *err);
