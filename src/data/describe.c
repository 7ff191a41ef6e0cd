/* What became of the data, in a few lines. */
#include "data/records.h"

static ShortText counted(int64_t count, const char *noun) {
    return short_text("%s %s%s", count_text(count).s, noun, count == 1 ? "" : "s");
}

static void describe_dataset(const Dataset *dataset, const char *title, const Observer *observer,
                             ReelMessageKind kind) {
    static const char *const nouns[] = {[CLIP_VIDEO] = "video",
                                        [CLIP_IMAGE] = "image",
                                        [CLIP_FRAME_FOLDER] = "frame folder",
                                        [CLIP_TENSOR] = "tensor file"};
    int64_t counts[COUNT(nouns)] = {0};
    for (int64_t i = 0; i < dataset->samples.count; i++) counts[dataset->samples.items[i].kind]++;
    ShortText sources = holds_records(dataset) ? counted(dataset->samples.count, "record") : (ShortText){""};
    for (int i = CLIP_VIDEO; i < COUNT(nouns); i++)
        if (counts[i])
            sources = short_text("%s%s%s", sources.s, *sources.s ? ", " : "", counted(counts[i], nouns[i]).s);
    tell(observer, kind, "%s: %s", title, sources.s);
    for (int64_t i = 0; i < dataset->buckets.count; i++) {
        Bucket bucket = dataset->buckets.items[i];
        tell(observer, kind, "  %s of %s, %" PRId64 " high and %" PRId64 " wide", counted(bucket.count, "sample").s,
             counted(bucket.size.frames, "frame").s, bucket.size.height, bucket.size.width);
    }
}

void data_describe(const Data *data, const Observer *observer, ReelMessageKind kind) {
    const DataCounts *counts = &data->counts;
    describe_dataset(data->training, "Training data", observer, kind);
    if (data->held_out) describe_dataset(data->held_out, "Held-out data", observer, kind);
    if (counts->skipped) tell(observer, kind, "Skipped: %s", counted(counts->skipped, "file").s);
    if (counts->records_skipped) tell(observer, kind, "Skipped: %s", counted(counts->records_skipped, "record").s);
    if (!data->cache) return;
    tell(observer, kind, "Encoded %s and %s; found %s and %s in %s", counted(counts->clips_encoded, "clip").s,
         counted(counts->texts_encoded, "caption").s, counted(counts->clips_cached, "clip").s,
         counted(counts->texts_cached, "caption").s, data->cache->root);
}
