/* From the words after the command's name to a config. */
#pragma once

#include "reel/reel.h"

/* Loads the YAML files in order, and then sets the keys, so that the command line wins wherever it stands. `words`
 * ends with NULL. `bare_key` is as in ReelCommand. */
ReelStatus arguments_apply(ReelConfig *config, const char *bare_key, char *const *words, const ReelObserver *observer,
                           ReelError *error);

/* Whether --help or -h stands there as an option, and not as a key's value. */
bool arguments_ask_for_help(char *const *words);
