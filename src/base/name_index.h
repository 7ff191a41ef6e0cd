/* A hash table from names to positions in some list. It starts as {0}, and borrows the names. */
#pragma once

#include "base/error.h"

typedef struct NameIndex {
    struct NameSlot *slots;
    int64_t count, capacity;
} NameIndex;

/* Adds the name, or gives it a new position. */
bool name_index_put(NameIndex *index, const char *name, int64_t position, Error *err);
/* Returns -1 for an unknown name. */
int64_t name_index_find(const NameIndex *index, const char *name);
void name_index_free(NameIndex *index);
