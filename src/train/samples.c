#include "train/samples.h"

#include "media/clip.h"
#include "media/ssim.h"

#include <string.h>
#include <xxhash.h>

struct Samples {
    Sampling sampling;
    Strings texts;
    Bundle positive, negative;
};

static bool check_codec(const Model *model, Error *err) {
    Codec *codec = model_open_codec(model, err);
    codec_free(codec);
    return codec != NULL;
}

bool samples_open(Run *run, Error *err) {
    const Job *job = &run->job;
    const Config *config = job->config;
    bool takes_text = job->model->traits.text_length > 0;
    if (config->synthetic_data || (takes_text ? text_is_empty(config->prompt) : config->sample_every <= 0)) return true;
    Samples *s = run->samples = NEW(Samples, 1, err);
    if (!s) return false;
    s->sampling = (Sampling){job->model, run->learner.network, .positive = &s->positive, .negative = &s->negative,
                             .observer = job->observer};
    return job_sample_options(job, &s->sampling.options, err) && sample_check(&s->sampling, err) &&
           clip_check_output("sample.mp4", err) && check_codec(job->model, err) &&
           (!takes_text ||
            (strings_push(&s->texts, config->prompt, err) && strings_push(&s->texts, config->negative_prompt, err)));
}

void samples_free(Samples *samples) {
    if (!samples) return;
    strings_free(&samples->texts);
    bundle_free(&samples->positive);
    bundle_free(&samples->negative);
    memory_free(samples);
}

const Strings *samples_texts(const Samples *samples) { return samples ? &samples->texts : NULL; }

bool samples_prepare(Run *run, Error *err) {
    Samples *s = run->samples;
    const Config *config = run->job.config;
    return !s || (data_load_text(&run->data, config->prompt, &s->positive, err) &&
                  data_load_text(&run->data, config->negative_prompt, &s->negative, err) &&
                  sample_prepare(&s->sampling, err));
}

/* The decoder is loaded only for as long as this takes, and uses the denoiser's arena. */
static bool decode(const Run *run, Bundle *clip, Error *err) {
    Codec *codec = model_open_codec(run->job.model, err);
    if (codec) codec->observer = run->job.observer;
    bool ok = codec && codec->decode(codec, bundle_find(clip, "latents"), clip, err);
    codec_free(codec);
    return ok;
}

/* Named as maxdiffusion names them. */
static const char *path_of(Run *run, const char *stage, const char *extension, Error *err) {
    return pool_format(&run->paths, err, "%s/samples/%s-%s_output_%" PRId64 "_0%s", run->folder, stage,
                       run->job.model->family->name, run->job.config->seed, extension);
}

static bool write_clip(Run *run, const char *stage, const Array *video, Error *err) {
    const char *movie = path_of(run, stage, ".mp4", err), *gif = movie ? path_of(run, stage, ".gif", err) : NULL;
    double fps = job_fps(&run->job);
    if (!gif || !clip_write(movie, video, fps, err) || !clip_write(gif, video, fps, err)) return false;
    tell(run->job.observer, REEL_INFO, "sampled %s", movie);
    int64_t done = run->position.step;
    return metrics_gif(run->metrics, MAX(done - 1, 0), done ? "samples/training" : "samples/before_training", gif, err);
}

/* Stands for what a sample depends on besides the weights and the seed, which may change when a run resumes. */
static int64_t settings_hash(const Run *run) {
    const Config *config = run->job.config;
    const SampleOptions *o = &run->samples->sampling.options;
    ShortText numbers =
        short_text("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %s %g %g", o->size.frames, o->size.height,
                   o->size.width, o->schedule.steps, config->sampler, o->schedule.shift, o->guidance);
    const char *const parts[] = {numbers.s, config->prompt, config->negative_prompt};
    uint64_t hash = 0;
    for (int i = 0; i < COUNT(parts); i++) hash = XXH3_64bits_withSeed(parts[i], strlen(parts[i]), hash);
    return (int64_t)(hash >> 1);
}

/* The first sample's latents are kept, since a video file is lossy and the run may be resumed before its end. */
static bool keep_latents(Run *run, const Bundle *clip, Error *err) {
    Bundle kept = {0};
    int64_t settings = settings_hash(run);
    const char *path = path_of(run, "pre-training", ".safetensors", err);
    bool ok = path && bundle_borrow(&kept, "latents", *bundle_find(clip, "latents"), err) &&
              bundle_borrow(&kept, "settings", (Array){DTYPE_I64, SHAPE(1), &settings}, err) &&
              safetensors_write(path, &kept, NULL, err);
    bundle_free(&kept);
    return ok;
}

static bool is_comparable(const Run *run, const Bundle *first, const Bundle *last) {
    const Array *settings = bundle_find(first, "settings"), *latents = bundle_find(first, "latents");
    return settings && latents && settings->dtype == DTYPE_I64 && elements(settings->shape) == 1 &&
           *(const int64_t *)settings->data == settings_hash(run) &&
           shape_equal(latents->shape, bundle_find(last, "latents")->shape);
}

static bool compare_with_first(Run *run, const Bundle *last, Error *err) {
    Bundle first = {0};
    Scalar ssim = {"learning/ssim"};
    const char *path = path_of(run, "pre-training", ".safetensors", err);
    bool ok = path && (!path_exists(path) || safetensors_read(path, &first, err));
    if (ok && is_comparable(run, &first, last)) {
        ok = decode(run, &first, err) &&
             clip_ssim(bundle_find(&first, "video"), bundle_find(last, "video"), &ssim.value, err) &&
             metrics_log(run->metrics, run->steps - 1, &ssim, 1, err);
        if (ok) tell(run->job.observer, REEL_INFO, "SSIM of the samples before and after training: %.4f", ssim.value);
    } else if (ok) {
        tell(run->job.observer, REEL_INFO, "no SSIM: the run began without a sample of these settings");
    }
    bundle_free(&first);
    return ok;
}

bool samples_take(Run *run, Error *err) {
    int64_t done = run->position.step;
    bool is_first = done == 0, is_last = done == run->steps, compares = run->job.config->enable_ssim;
    if (!run->samples || (is_first && !compares)) return true;
    ShortText stage =
        is_first || is_last ? short_text("%s-training", is_first ? "pre" : "post") : short_text("step-%" PRId64, done);
    Bundle clip = {0};
    bool ok = sample_latents(&run->samples->sampling, &clip, err) && decode(run, &clip, err) &&
              write_clip(run, stage.s, bundle_find(&clip, "video"), err) &&
              (!is_first || keep_latents(run, &clip, err)) &&
              (!is_last || !compares || compare_with_first(run, &clip, err));
    bundle_free(&clip);
    return ok;
}
