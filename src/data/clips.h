/* Bringing listed files into the cache as latents. */
#pragma once

#include "data/listing.h"
#include "data/samples.h"

/* Set the first three fields. The VAE opens when the first clip needs it. */
typedef struct ClipEncoder {
    const Job *job;
    Cache *cache;
    DataCounts *counts;
    Codec *codec;
    Bundle pixels, encoded;
} ClipEncoder;

/* Adds a sample for each usable source, of `size` or fewer frames, and tells the observer of the others. */
bool clips_encode(ClipEncoder *encoder, const Listing *listing, ClipSize size, Dataset *dataset, Error *err);
void clip_encoder_close(ClipEncoder *encoder);

/* Whether the tensors are the model's latents for one clip of this size. */
bool latents_fit(const Bundle *tensors, const Model *model, ClipSize size, Error *err);
