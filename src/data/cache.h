/* Where a model's encoded clips and captions lie: ROOT/VERSION/KIND-SHAPES/ENCODER/KEY.safetensors. */
#pragma once

#include "data/shelf.h"
#include "models/model.h"

typedef struct Cache {
    const char *root;
    Shelf clips, texts;
    DigestMemo memo;
    Pool pool;
} Cache;

/* Finds the shelves of the model's encoders. For an encoder whose weights are absent, that is the only shelf of the
 * right shapes, so data that is already encoded needs no encoder. */
Cache *cache_open(const char *root, const Model *model, const Observer *observer, Error *err);
void cache_free(Cache *cache);
