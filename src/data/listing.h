/* Which files make up a dataset, whatever its layout. Listing opens no clip. */
#pragma once

#include "base/observer.h"
#include "base/text.h"

typedef struct Source {
    const char *path;      /* anything that clip_read takes */
    const char *caption;   /* NULL if it has none, or none was asked for */
    const char *name;      /* its path below the folder that was listed, without a file's extension; "" for the whole */
    const char *condition; /* the path of its condition clip, or NULL */
} Source;

/* It starts as {0}. */
typedef struct Listing {
    LIST(Source) sources; /* in the order of their paths */
    int64_t skipped;
    Pool pool;
} Listing;

typedef struct ListingOptions {
    const char *key;       /* that gave the path, for messages */
    bool captions;         /* without them, any folder of images is a clip's frames */
    const char *others[4]; /* folders that are not data even if they lie inside it, or NULL */
    const Observer *observer;
} ListingOptions;

/* Lists a folder with its subfolders, or one file. Call listing_free whatever it returns. */
bool listing_read(Listing *listing, const char *path, const ListingOptions *options, Error *err);
void listing_free(Listing *listing);

/* For a file that just failed: if it was bad input, warns that it is skipped, counts it and returns true. */
bool skip_unusable(int64_t *skipped, const Observer *observer, const Error *err);
