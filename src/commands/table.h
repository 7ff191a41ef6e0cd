/* The commands, with their help. */
#pragma once

#include "config/config.h"
#include "reel/reel.h"

typedef struct Command {
    ReelCommand about; /* first, so that the public description leads back to its row */
    unsigned flag;     /* marks its keys */
    bool (*run)(const Config *config, const Observer *observer, Error *err);
} Command;

/* Returns NULL past the end. */
const Command *command_at(int index);
/* An unknown name is bad input. */
const Command *command_require(const char *name, Error *err);
