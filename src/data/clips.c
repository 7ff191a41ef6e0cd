#include "data/clips.h"

#include "data/tally.h"
#include "models/posterior.h"

#include <math.h>

/* One source on its way to being a sample. */
typedef struct Clip {
    Sample sample;
    ClipRequest request;
    ClipInfo info;
    int64_t available; /* frames at the requested rate, before the cut to a valid length */
    bool cached;
    bool whole; /* its entry holds all the pixels that were read, for the loader to cut from */
} Clip;

static bool digest_source(ClipEncoder *encoder, const char *path, Digest *content, Error *err) {
    DigestMemo *memo = &encoder->cache->memo;
    const Observer *observer = encoder->job->observer;
    if (!path_is_folder(path)) return digest_file(memo, path, content, observer, err);
    Strings frames = {0};
    bool ok = clip_list_frames(path, &frames, err);
    *content = (Digest){0};
    for (int64_t i = 0; ok && i < frames.count; i++) {
        Digest frame;
        ok = digest_file(memo, frames.items[i], &frame, observer, err);
        if (ok) *content = digest_with(*content, frame.hex);
    }
    strings_free(&frames);
    return ok;
}

static Digest key_of(Digest content, const ClipRequest *request) {
    int64_t microhertz = llround(request->fps * 1e6);
    return digest_with(content, short_text("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, request->frames,
                                           request->height, request->width, microhertz)
                                    .s);
}

bool latents_fit(const Bundle *tensors, const Model *model, ClipSize size, Error *err) {
    return posterior_check(tensors, model_latent_shape(model, 1, size), err);
}

/* An entry that does not fit is as good as absent, and will be replaced. */
static bool look_up(const ClipEncoder *encoder, Clip *clip, Error *err) {
    TensorFile *entry;
    if (!shelf_find(&encoder->cache->clips, clip->sample.key, &entry, err)) return false;
    double available = entry ? entry_fact(entry, "frames") : 0, kind = entry ? entry_fact(entry, "kind") : 0;
    if (available >= 1 && available <= (double)clip->request.frames && kind > CLIP_NONE && kind <= CLIP_TENSOR) {
        const Model *model = encoder->job->model;
        clip->available = (int64_t)available;
        clip->info = (ClipInfo){
            (ClipKind)kind, entry_fact(entry, "fps"), .source_frames = llround(entry_fact(entry, "source_frames")),
            .source_fps = entry_fact(entry, "source_fps"), .damaged = entry_fact(entry, "damaged") != 0};
        ClipSize size = {model_valid_frames(model, clip->available), clip->request.height, clip->request.width};
        Shape pixels = SHAPE(1, clip->request.channels, clip->available, size.height, size.width);
        clip->cached = clip->whole ? bundle_require(&entry->tensors, "latents", DTYPE_F32, pixels, err) != NULL
                                   : size.frames && latents_fit(&entry->tensors, model, size, err);
    }
    tensor_file_free(entry);
    return true;
}

static ShortText length_text(const Clip *clip) {
    if (clip->info.source_fps <= 0)
        return short_text("%" PRId64 " frame%s", clip->available, clip->available == 1 ? "" : "s");
    return short_text("%" PRId64 " frames at %.4g fps, which give %" PRId64 " at %.4g fps", clip->info.source_frames,
                      clip->info.source_fps, clip->available, clip->info.fps);
}

static bool choose_length(const Job *job, Clip *clip, Error *err) {
    int64_t frames = model_valid_frames(job->model, MIN(clip->available, clip->sample.size.frames));
    int64_t least = job->config->min_frames ? job->config->min_frames : clip->sample.size.frames;
    clip->sample.span = clip->whole ? clip->available : frames;
    clip->sample.size.frames = frames;
    if (frames >= (clip->info.kind == CLIP_IMAGE ? 1 : least)) return true;
    while (model_valid_frames(job->model, least) < least) least++;
    fail(err, REEL_BAD_INPUT, "%s is too short: it has %s, and %" PRId64 " are needed", clip->sample.path,
         length_text(clip).s, least);
    return advise(err, frames ? "lower min_frames, or raise fps" : "use a longer clip");
}

/* Bad input here is the file's fault, and costs only the file. */
static bool find_or_read(ClipEncoder *encoder, Clip *clip, Error *err) {
    const Observer *observer = encoder->job->observer;
    Sample *sample = &clip->sample;
    if (!digest_source(encoder, sample->path, &sample->content, err)) return false;
    sample->key = key_of(sample->content, &clip->request);
    if (clip->whole)
        sample->key = digest_with(sample->key, short_text("%" PRId64 " channels", clip->request.channels).s);
    if (!look_up(encoder, clip, err)) return false;
    if (!clip->cached) {
        if (!clip_read(sample->path, &clip->request, &encoder->pixels, &clip->info, observer, err)) return false;
        clip->available = bundle_find(&encoder->pixels, "video")->shape.dim[2];
    } else if (clip->info.damaged) {
        clip_warn_of_damage(sample->path, &clip->info, observer);
    }
    sample->kind = clip->info.kind;
    sample->fps = clip->info.fps;
    return choose_length(encoder->job, clip, err);
}

static bool keep_finite(Bundle *entry, const Bundle *encoded, const char *name, Error *err) {
    const Array *array = bundle_find(encoded, name);
    for (int64_t i = 0, count = array ? elements(array->shape) : 0; i < count; i++) {
        if (isfinite(((const float *)array->data)[i])) continue;
        fail(err, REEL_BAD_INPUT, "the VAE gave %s that are not finite", name);
        return advise(err, "check the VAE's weights, and set vae_dtype=float32");
    }
    return !array || bundle_borrow(entry, name, *array, err);
}

static bool keep_posterior(Bundle *entry, const Bundle *encoded, Error *err) {
    for (int64_t i = 0; i < COUNT(posterior_names); i++)
        if (!keep_finite(entry, encoded, posterior_names[i], err)) return false;
    return true;
}

static bool encode(ClipEncoder *encoder, const Clip *clip, Error *err) {
    const Model *model = encoder->job->model;
    if (!encoder->codec && !(encoder->codec = model_open_codec(model, err))) return false;
    /* A long clip can be stopped, but its progress would fight with that of the whole. */
    const Observer *observer = encoder->job->observer;
    Observer quiet =
        observer ? (Observer){observer->user, observer->message, NULL, observer->should_stop} : (Observer){0};
    encoder->codec->observer = &quiet;
    clip_shorten(&encoder->pixels, clip->sample.span);
    const ClipInfo *info = &clip->info;
    Fact facts[] = {{"kind", info->kind},
                    {"frames", (double)clip->available},
                    {"fps", info->fps},
                    {"source_frames", (double)info->source_frames},
                    {"source_fps", info->source_fps},
                    {"damaged", info->damaged}};
    Bundle entry = {0}, *encoded = &encoder->encoded;
    const Array *video = bundle_find(&encoder->pixels, "video");
    bool ok = (clip->whole
                   ? bundle_borrow(&entry, "latents", *video, err)
                   : encoder->codec->encode(encoder->codec, video, encoded, err) &&
                         latents_fit(encoded, model, clip->sample.size, err) && keep_posterior(&entry, encoded, err)) &&
              shelf_write(&encoder->cache->clips, clip->sample.key, &entry, facts, COUNT(facts), err);
    encoder->codec->observer = NULL;
    bundle_free(&entry);
    return ok || fail_within(err, "encoding %s", clip->sample.path);
}

static bool add_clip(ClipEncoder *encoder, Clip *clip, const char *condition_path, Dataset *dataset, Tally *shorter,
                     Error *err) {
    DataCounts *counts = encoder->counts;
    int64_t wanted = clip->sample.size.frames;
    Clip condition = *clip, *both[] = {clip, &condition};
    condition.sample.path = condition_path;
    condition.request.channels = encoder->job->model->traits.condition_channels;
    for (int i = 0; i < (condition_path ? 2 : 1); i++) {
        if (!find_or_read(encoder, both[i], err)) return skip_unusable(&counts->skipped, encoder->job->observer, err);
        if (!both[i]->cached && !encode(encoder, both[i], err)) return false;
        ++*(both[i]->cached ? &counts->clips_cached : &counts->clips_encoded);
    }
    if (condition_path) {
        clip->sample.condition_key = condition.sample.key;
        clip->sample.span = MIN(clip->sample.span, condition.sample.span);
        clip->sample.size.frames = MIN(clip->sample.size.frames, condition.sample.size.frames);
    }
    if (clip->sample.kind != CLIP_IMAGE && clip->sample.size.frames < wanted)
        tally_add(shorter, short_text("%s (%s)", path_name(clip->sample.path), length_text(clip).s).s);
    return dataset_add(dataset, clip->sample, err);
}

bool clips_encode(ClipEncoder *encoder, const Listing *listing, ClipSize size, Dataset *dataset, Error *err) {
    const Job *job = encoder->job;
    ClipRequest request = {size.frames, size.height, size.width, job->model->traits.pixel_channels, job_fps(job)};
    bool random = text_equal(job->config->frame_extraction, "random");
    if ((random || job->config->hflip) && !job->model->options.pixels)
        return fail(err, REEL_BAD_INPUT, "frame_extraction=random and hflip need a model that works on pixels");
    if (random) request.frames = INT32_MAX;
    Tally shorter = {0};
    for (int64_t i = 0; i < listing->sources.count; i++) {
        const Source *source = &listing->sources.items[i];
        Clip clip = {{source->path, source->caption, .size = size}, request, .whole = random || source->condition};
        if (!may_go_on(job->observer, err) || !add_clip(encoder, &clip, source->condition, dataset, &shorter, err))
            return false;
        tell_progress(job->observer, "Encoding clips", i + 1, listing->sources.count, path_name(source->path));
    }
    tally_warn(&shorter, job->observer, "clips under num_frames are cut to the longest valid length that they have");
    return true;
}

void clip_encoder_close(ClipEncoder *encoder) {
    codec_free(encoder->codec);
    encoder->codec = NULL;
    bundle_free(&encoder->pixels);
    bundle_free(&encoder->encoded);
}
