/* The layout with a caption beside each clip: a.mp4 and a.txt, or a.mp4.txt. */
#include "data/listing.h"

#include "data/tally.h"
#include "formats/plain_text.h"
#include "media/clip.h"
#include "storage/files.h"

#include <string.h>
#include <sys/stat.h>

enum { CAPTION_LIMIT = 1 << 20, DEPTH_LIMIT = 64 };

typedef struct Walk {
    Listing *listing;
    const ListingOptions *options;
    Tally unknown;
    size_t root_length;
} Walk;

typedef struct Folder {
    const char *path;
    const struct Folder *parent;
    int depth;
    Strings names;
    NameIndex captions; /* from a caption's name without .txt to its place in `names` */
    Pool pool;
} Folder;

bool skip_unusable(int64_t *skipped, const Observer *observer, const Error *err) {
    if (err->status != REEL_BAD_INPUT) return false;
    tell(observer, REEL_WARNING, "skipped: %s%s%s", err->cause, *err->remedy ? "; " : "", err->remedy);
    ++*skipped;
    return true;
}

static char *stem_of(const char *name, Pool *pool, Error *err) {
    return pool_format(pool, err, "%.*s", (int)(path_extension(name) - name), name);
}

static const char *path_in(Folder *folder, const char *name, Error *err) {
    return pool_format(&folder->pool, err, "%s%s%s", folder->path, text_ends_with(folder->path, "/") ? "" : "/", name);
}

static bool folder_open(Folder *folder, Error *err) {
    bool ok = folder_list(folder->path, &folder->names, err);
    for (int64_t i = 0; ok && i < folder->names.count; i++) {
        if (!path_has_extension(folder->names.items[i], ".txt")) continue;
        const char *stem = stem_of(folder->names.items[i], &folder->pool, err);
        ok = stem && name_index_put(&folder->captions, stem, i, err);
    }
    return ok;
}

static void folder_close(Folder *folder) {
    strings_free(&folder->names);
    name_index_free(&folder->captions);
    pool_free(&folder->pool);
}

/* Gives the name of the caption that belongs to `name`, or NULL. */
static bool find_caption(Folder *folder, const char *name, const char **caption, Error *err) {
    int64_t place = name_index_find(&folder->captions, name);
    if (place < 0 && clip_kind_of_name(name) != CLIP_NONE) {
        const char *stem = stem_of(name, &folder->pool, err);
        if (!stem) return false;
        place = name_index_find(&folder->captions, stem);
    }
    *caption = place < 0 ? NULL : folder->names.items[place];
    return true;
}

static const char *read_caption(Walk *walk, const char *path, Error *err) {
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) {
        error_set(err, REEL_BAD_INPUT, "%s is not a regular file", path);
        return NULL;
    }
    Buffer text = {0};
    const char *caption = NULL;
    if (plain_text_read(path, CAPTION_LIMIT, &text, walk->options->observer, err)) {
        plain_text_trim(&text);
        caption = pool_format(&walk->listing->pool, err, "%s", text.items);
    }
    memory_free(text.items);
    return caption;
}

static bool add_source(Walk *walk, Folder *folder, const char *name, const char *path, Error *err) {
    Listing *listing = walk->listing;
    Source source = {pool_format(&listing->pool, err, "%s", path)};
    const char *caption = NULL, *below = path + MIN(walk->root_length, strlen(path));
    below += strspn(below, "/");
    source.name =
        path_is_folder(path) ? pool_format(&listing->pool, err, "%s", below) : stem_of(below, &listing->pool, err);
    if (!source.path || !source.name || (walk->options->captions && !find_caption(folder, name, &caption, err)))
        return false;
    if (caption) {
        const char *caption_path = path_in(folder, caption, err);
        source.caption = caption_path ? read_caption(walk, caption_path, err) : NULL;
        if (!source.caption) {
            error_prefix(err, "the caption of %s", path);
            return skip_unusable(&listing->skipped, walk->options->observer, err);
        }
    }
    return LIST_PUSH(&listing->sources, source, err);
}

static bool is_numbered(const char *name) {
    size_t digits = strspn(name, "0123456789");
    return digits && name + digits == path_extension(name);
}

/* It holds nothing but images without captions, and either has a caption of its own or numbers for names. */
static bool is_frame_folder(const Folder *folder, bool has_caption) {
    int64_t images = 0;
    for (int64_t i = 0; i < folder->names.count; i++) {
        const char *name = folder->names.items[i];
        if (clip_name_is_litter(name)) continue;
        if (clip_kind_of_name(name) != CLIP_IMAGE || !(has_caption || is_numbered(name))) return false;
        images++;
    }
    return images > (has_caption ? 0 : 1);
}

static bool same_place(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Links can lead back to a folder that is being listed. */
static bool is_left_out(const Walk *walk, const Folder *parent, const char *path) {
    for (; parent; parent = parent->parent)
        if (same_place(parent->path, path)) return true;
    for (int i = 0; i < COUNT(walk->options->others); i++)
        if (walk->options->others[i] && same_place(walk->options->others[i], path)) return true;
    return false;
}

static bool add_entries(Walk *walk, Folder *folder, Error *err);

static bool add_subfolder(Walk *walk, Folder *parent, const char *name, const char *path, Error *err) {
    if (is_left_out(walk, parent, path)) return true;
    Folder folder = {path, parent, parent->depth + 1};
    bool ok = folder.depth <= DEPTH_LIMIT ? folder_open(&folder, err)
                                          : fail(err, REEL_BAD_INPUT, "%s is over %d folders deep", path, DEPTH_LIMIT);
    if (!ok)
        ok = skip_unusable(&walk->listing->skipped, walk->options->observer, err);
    else if (is_frame_folder(&folder, !walk->options->captions || name_index_find(&parent->captions, name) >= 0))
        ok = add_source(walk, parent, name, path, err);
    else
        ok = add_entries(walk, &folder, err);
    folder_close(&folder);
    return ok;
}

static bool add_entries(Walk *walk, Folder *folder, Error *err) {
    for (int64_t i = 0; i < folder->names.count; i++) {
        const char *name = folder->names.items[i];
        if (clip_name_is_litter(name) || path_has_extension(name, ".txt")) continue;
        const char *path = path_in(folder, name, err);
        if (!path || !may_go_on(walk->options->observer, err)) return false;
        if (path_is_folder(path)) {
            if (!add_subfolder(walk, folder, name, path, err)) return false;
        } else if (clip_kind_of_name(name) == CLIP_NONE) {
            tally_add(&walk->unknown, path);
        } else if (!add_source(walk, folder, name, path, err)) {
            return false;
        }
    }
    return true;
}

static bool add_path(Walk *walk, const char *path, Error *err) {
    bool whole = path_is_folder(path);
    if (!whole && (!path_exists(path) || clip_kind_of_name(path) == CLIP_NONE)) {
        fail(err, REEL_BAD_INPUT, "%s=%s %s", walk->options->key, path,
             path_exists(path) ? "is not a folder, a video or an image" : "does not exist");
        return advise(err, "give a folder of videos and images, with a .txt caption beside each");
    }
    char *place = whole ? text_copy(path, err) : path_parent(path, err);
    Folder folder = {place};
    bool ok = place && folder_open(&folder, err);
    whole = whole && (walk->options->captions || !is_frame_folder(&folder, true));
    ok = ok && (whole ? add_entries(walk, &folder, err) : add_source(walk, &folder, path_name(path), path, err));
    folder_close(&folder);
    memory_free(place);
    return ok;
}

bool listing_read(Listing *listing, const char *path, const ListingOptions *options, Error *err) {
    Walk walk = {listing, options, .root_length = strlen(path)};
    if (!add_path(&walk, path, err)) return false;
    tally_warn(&walk.unknown, options->observer, "files that are not videos, images or .txt captions are left out");
    return true;
}

void listing_free(Listing *listing) {
    memory_free(listing->sources.items);
    pool_free(&listing->pool);
    *listing = (Listing){0};
}
