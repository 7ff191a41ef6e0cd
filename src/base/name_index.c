#include "base/name_index.h"

#include "base/text.h"

#include <string.h>
#include <xxhash.h>

typedef struct NameSlot {
    const char *name;
    int64_t position;
} NameSlot;

static NameSlot *slot_for(const NameIndex *index, const char *name) {
    uint64_t mask = (uint64_t)index->capacity - 1, at = XXH3_64bits(name, strlen(name)) & mask;
    while (index->slots[at].name && !text_equal(index->slots[at].name, name)) at = (at + 1) & mask;
    return &index->slots[at];
}

static bool enlarge(NameIndex *index, Error *err) {
    NameIndex larger = {.count = index->count, .capacity = MAX(16, 2 * index->capacity)};
    larger.slots = NEW(NameSlot, larger.capacity, err);
    if (!larger.slots) return false;
    for (int64_t i = 0; i < index->capacity; i++)
        if (index->slots[i].name) *slot_for(&larger, index->slots[i].name) = index->slots[i];
    memory_free(index->slots);
    *index = larger;
    return true;
}

bool name_index_put(NameIndex *index, const char *name, int64_t position, Error *err) {
    if (2 * index->count >= index->capacity && !enlarge(index, err)) return false;
    NameSlot *slot = slot_for(index, name);
    index->count += !slot->name;
    *slot = (NameSlot){name, position};
    return true;
}

int64_t name_index_find(const NameIndex *index, const char *name) {
    const NameSlot *slot = index->capacity ? slot_for(index, name) : NULL;
    return slot && slot->name ? slot->position : -1;
}

void name_index_free(NameIndex *index) {
    memory_free(index->slots);
    *index = (NameIndex){0};
}
