#include "data/pairs.h"

#include "base/name_index.h"
#include "data/tally.h"

/* Of a.mp4 and a.mkv, neither can be told to be the partner. */
static bool index_names(const Listing *conditions, const char *key, NameIndex *index, Error *err) {
    for (int64_t i = 0; i < conditions->sources.count; i++) {
        const Source *source = &conditions->sources.items[i];
        int64_t twin = name_index_find(index, source->name);
        if (twin >= 0) {
            fail(err, REEL_BAD_INPUT, "%s holds both %s and %s, and pairs are matched by name without the extension",
                 key, conditions->sources.items[twin].path, source->path);
            return advise(err, "rename or remove one of them");
        }
        if (!name_index_put(index, source->name, i, err)) return false;
    }
    return true;
}

static bool match(Listing *listing, const Listing *conditions, const NameIndex *index, const ListingOptions *options,
                  Error *err) {
    bool *used = NEW(bool, conditions->sources.count, err), ok = used != NULL;
    Tally alone = {0}, unused = {0};
    int64_t kept = 0;
    for (int64_t i = 0; ok && i < listing->sources.count; i++) {
        Source source = listing->sources.items[i];
        int64_t place = name_index_find(index, source.name);
        if (place >= 0) used[place] = true;
        if (place >= 0 && !source.condition)
            ok = (source.condition = pool_format(&listing->pool, err, "%s", conditions->sources.items[place].path));
        if (source.condition)
            listing->sources.items[kept++] = source;
        else
            tally_add(&alone, source.path);
    }
    for (int64_t i = 0; ok && i < conditions->sources.count; i++)
        if (!used[i]) tally_add(&unused, conditions->sources.items[i].path);
    memory_free(used);
    if (!ok) return false;
    listing->sources.count = kept;
    listing->skipped += alone.count + conditions->skipped;
    tally_warn(&alone, options->observer, short_text("skipped: clips with none of their name in %s", options->key).s);
    tally_warn(&unused, options->observer, short_text("clips in %s that belong to no clip", options->key).s);
    return true;
}

bool pairs_match(Listing *listing, const char *path, const ListingOptions *options, Error *err) {
    Listing conditions = {0};
    NameIndex index = {0};
    bool ok = listing_read(&conditions, path, options, err) && index_names(&conditions, options->key, &index, err) &&
              match(listing, &conditions, &index, options, err);
    name_index_free(&index);
    listing_free(&conditions);
    return ok;
}
