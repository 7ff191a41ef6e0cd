/* Google Cloud Storage. An address is gs://BUCKET/NAME. A client serves one thread at a time. */
#pragma once

#include "base/observer.h"
#include "storage/files.h"

typedef struct Gcs Gcs;

static inline bool gcs_is_address(const char *text) { return text_starts_with(text, "gs://"); }
/* Where a mirror of the address lies in the local cache. `cache` may be "", for the user's own. */
const char *gcs_mirror_path(Pool *pool, const char *cache, const char *address, Error *err);

/* It finds credentials when it first needs them. */
Gcs *gcs_new(const Observer *observer, Error *err);
/* Changes who hears of retries and progress, and can stop a transfer. */
void gcs_set_observer(Gcs *gcs, const Observer *observer);
void gcs_free(Gcs *gcs);

typedef struct GcsObject {
    const char *address;
    const char *name; /* after the prefix that was listed */
    const char *generation, *crc32c;
    int64_t size;
} GcsObject;

/* It starts as {0}. */
typedef struct GcsListing {
    LIST(GcsObject) objects;
    Pool pool;
} GcsListing;

/* Appends every object whose address starts with `prefix`, but for the placeholders of folders. Under a prefix that
 * ends with a slash, each name stays inside its folder. */
bool gcs_list(Gcs *gcs, const char *prefix, GcsListing *listing, Error *err);
/* Appends the one object at the address, if there is one. Its name is "". */
bool gcs_find(Gcs *gcs, const char *address, GcsListing *listing, Error *err);
void gcs_listing_free(GcsListing *listing);

/* Downloads the listed generation to `path`, unless that exists. `lock` is a file that guards the download. */
bool gcs_download(Gcs *gcs, const GcsObject *object, const char *path, const char *lock, Error *err);
/* Whether a local file has the object's size and checksum. */
bool gcs_matches(const GcsObject *object, const char *path, bool *same, Error *err);
/* The object appears whole and checked, or not at all. If `present`, which is optional, has these bytes, none are sent.
 */
bool gcs_upload(Gcs *gcs, const char *address, Mapping contents, const GcsObject *present, Error *err);
bool gcs_upload_file(Gcs *gcs, const char *address, const char *path, const GcsObject *present, Error *err);
/* Absence is success. */
bool gcs_remove(Gcs *gcs, const char *address, Error *err);
