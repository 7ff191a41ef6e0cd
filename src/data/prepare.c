/* The order of the work: list, encode the clips, hold some out, encode the captions. */
#include "data/captions.h"
#include "data/clips.h"
#include "data/held_out.h"
#include "data/pairs.h"
#include "data/record_files.h"
#include "data/records.h"
#include "data/tally.h"

/* The training data or the held-out data, as the user named it. */
typedef struct Part {
    const char *key, *path;
    Dataset **dataset;
    const char *condition_key, *condition_path;
    Listing listing;
    Strings record_files; /* with any, there is no listing */
} Part;

typedef struct Preparation {
    Data *data;
    const Job *job;
    ClipSize size;
    char *cache_root;
    Part parts[2];
    int part_count;
} Preparation;

static bool check_keys(const Config *config, ClipSize size, Error *err) {
    if (text_is_empty(config->data)) {
        fail(err, REEL_BAD_INPUT, "no data is given");
        return advise(err, "set data= to a folder of videos and images, with a .txt caption beside each");
    }
    if (!text_is_empty(config->eval_data_dir) && config->eval_fraction > 0) {
        fail(err, REEL_BAD_INPUT, "eval_data_dir and eval_fraction are both set, and each gives the held-out data");
        return advise(err, "keep one of them");
    }
    if (config->min_frames <= size.frames) return true;
    fail(err, REEL_BAD_INPUT, "min_frames=%" PRId64 " is more than num_frames=%" PRId64, config->min_frames,
         size.frames);
    return advise(err, "lower min_frames");
}

static bool refuse_empty(const Part *part, int64_t skipped, Error *err) {
    if (skipped) {
        fail(err, REEL_BAD_INPUT, "%s=%s holds no usable clip: %s skipped", part->key, part->path,
             count_text(skipped).s);
        return advise(err, "the warnings above give each file's reason");
    }
    fail(err, REEL_BAD_INPUT, "%s=%s holds no videos or images", part->key, part->path);
    return advise(err, "put files such as a.mp4 there, each with its caption in a.txt");
}

static bool pair_up(Part *part, ListingOptions options, Error *err) {
    if (text_is_empty(part->condition_path)) {
        fail(err, REEL_BAD_INPUT, "this model needs a condition clip for each clip, and condition_data is not set");
        return advise(err, "set it to a folder with the same names as %s=%s", part->key, part->path);
    }
    options.key = part->condition_key;
    options.captions = false;
    return pairs_match(&part->listing, part->condition_path, &options, err);
}

static bool list_parts(Preparation *work, Error *err) {
    const Job *job = work->job;
    for (int i = 0; i < work->part_count; i++) {
        Part *part = &work->parts[i];
        if (!record_files_list(part->path, &part->record_files, job->observer, err)) return false;
        if (part->record_files.count) continue;
        ListingOptions options = {
            part->key,
            job->model->traits.text_width > 0,
            {job->config->output_dir, work->cache_root, work->parts[1 - i].path, part->condition_path},
            job->observer};
        if (!listing_read(&part->listing, part->path, &options, err)) return false;
        if (job->model->traits.condition_channels && !pair_up(part, options, err)) return false;
        work->data->counts.skipped += part->listing.skipped;
        if (!part->listing.sources.count) return refuse_empty(part, part->listing.skipped, err);
    }
    return true;
}

static bool open_cache(Preparation *work, const Strings *extra_texts, Error *err) {
    const Job *job = work->job;
    bool encodes = (extra_texts && extra_texts->count) || job->config->caption_dropout_p > 0;
    for (int i = 0; i < work->part_count; i++) encodes |= !work->parts[i].record_files.count;
    return !encodes || (work->data->cache = cache_open(work->cache_root, job->model, job->observer, err));
}

static bool encode_clips(Preparation *work, Error *err) {
    Data *data = work->data;
    ClipEncoder encoder = {work->job, data->cache, &data->counts};
    bool ok = true;
    for (int i = 0; ok && i < work->part_count; i++) {
        const Part *part = &work->parts[i];
        Dataset *dataset = *part->dataset = dataset_new(work->job, data->cache, err);
        RecordsRequest records = {part->key, part->path, &part->record_files, work->cache_root, .held_out = i > 0};
        if (part->record_files.count)
            ok = dataset && records_add(dataset, &records, &data->counts, err);
        else
            ok = dataset && clips_encode(&encoder, &part->listing, work->size, dataset, err) &&
                 (dataset->samples.count ||
                  refuse_empty(part, part->listing.skipped + part->listing.sources.count, err));
    }
    clip_encoder_close(&encoder);
    /* The memo only saves time, so a cache that is full and read-only still serves. */
    Error ignored;
    if (data->cache) digest_memo_save(&data->cache->memo, &ignored);
    return ok;
}

static bool arrange(Data *data, const Job *job, Error *err) {
    double fraction = job->config->eval_fraction;
    data->training->varies = true;
    if (data->held_out && !held_out_check(data->training, data->held_out, err)) return false;
    if (fraction > 0) {
        data->held_out = dataset_new(job, data->cache, err);
        if (!data->held_out || !held_out_split(data->training, fraction, data->held_out, err)) return false;
    }
    return dataset_make_buckets(data->training, err) && (!data->held_out || dataset_make_buckets(data->held_out, err));
}

static bool add_captions(Dataset *dataset, Captions *captions, Error *err) {
    const char *token = dataset->job->config->id_token;
    Tally missing = {0};
    dataset->captions = captions;
    if (holds_records(dataset)) return true;
    for (int64_t i = 0; i < dataset->samples.count; i++) {
        Sample *sample = &dataset->samples.items[i];
        const char *caption = sample->caption ? sample->caption : "";
        if (!*caption) tally_add(&missing, sample->path);
        char *text = text_format(err, "%s%s%s", token, *token && *caption ? " " : "", caption);
        sample->text = text ? captions_add(captions, text, err) : -1;
        memory_free(text);
        if (sample->text < 0) return false;
    }
    tally_warn(&missing, dataset->job->observer, "clips with no caption in a .txt file beside them get an empty one");
    return true;
}

static void tally_cut(const Dataset *dataset, Tally *cut) {
    for (int64_t i = 0; dataset && !holds_records(dataset) && i < dataset->samples.count; i++) {
        const Sample *sample = &dataset->samples.items[i];
        if (dataset->captions->list.items[sample->text].was_cut) tally_add(cut, sample->path);
    }
}

static bool encode_captions(Data *data, const Job *job, const Strings *extra_texts, Error *err) {
    if (!job->model->traits.text_width || !data->cache) return true;
    Captions *captions = data->captions = captions_new(job, &data->cache->texts, err);
    data->training->caption_dropout = job->config->caption_dropout_p;
    bool ok = captions && add_captions(data->training, captions, err) &&
              (!data->held_out || add_captions(data->held_out, captions, err)) &&
              (data->training->caption_dropout == 0 || captions_add(captions, "", err) >= 0);
    int64_t extras = extra_texts ? extra_texts->count : 0;
    for (int64_t i = 0; ok && i < extras; i++) ok = captions_add(captions, extra_texts->items[i], err) >= 0;
    if (!ok || !captions_encode(captions, &data->counts, err)) return false;
    Tally cut = {0};
    tally_cut(data->training, &cut);
    tally_cut(data->held_out, &cut);
    for (int64_t i = 0; i < extras; i++)
        if (captions->list.items[name_index_find(&captions->index, extra_texts->items[i])].was_cut)
            tally_add(&cut, short_text("the prompt \"%.100s\"", extra_texts->items[i]).s);
    int64_t length = job->model->traits.text_length;
    tally_warn(&cut, job->observer, short_text("captions are cut at max_sequence_length=%" PRId64 " tokens", length).s);
    return true;
}

static bool prepare(Data *data, const Job *job, const Strings *extra_texts, bool only_lists, Error *err) {
    const Config *config = job->config;
    *data = (Data){0};
    Preparation work = {data, job, .part_count = text_is_empty(config->eval_data_dir) ? 1 : 2};
    work.parts[0] = (Part){"data", config->data, &data->training, "condition_data", config->condition_data};
    work.parts[1] = (Part){"eval_data_dir", config->eval_data_dir, &data->held_out, "eval_condition_data",
                           config->eval_condition_data};
    if (text_is_empty(config->eval_condition_data))
        work.parts[1].condition_key = "condition_data", work.parts[1].condition_path = config->condition_data;
    work.cache_root = text_is_empty(config->data_cache_dir) ? path_join(config->output_dir, "cache", err)
                                                            : text_copy(config->data_cache_dir, err);
    bool ok = work.cache_root && job_clip_size(job, &work.size, err) && check_keys(config, work.size, err) &&
              list_parts(&work, err);
    if (ok && !only_lists)
        ok = open_cache(&work, extra_texts, err) && encode_clips(&work, err) && arrange(data, job, err) &&
             encode_captions(data, job, extra_texts, err);
    for (int i = 0; i < work.part_count; i++) {
        listing_free(&work.parts[i].listing);
        strings_free(&work.parts[i].record_files);
    }
    memory_free(work.cache_root);
    if (data->cache) digest_memo_free(&data->cache->memo);
    if (job->device) device_trim(job->device);
    return ok;
}

bool data_prepare(Data *data, const Job *job, const Strings *extra_texts, Error *err) {
    return prepare(data, job, extra_texts, false, err);
}

bool data_check(const Job *job, Error *err) {
    Job quiet = *job;
    quiet.observer = NULL;
    return prepare(&(Data){0}, &quiet, NULL, true, err);
}

void data_free(Data *data) {
    dataset_free(data->training);
    dataset_free(data->held_out);
    captions_free(data->captions);
    cache_free(data->cache);
    *data = (Data){0};
}
