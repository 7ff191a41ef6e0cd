/* reel decode: latents to pixels. */
#include "commands/commands.h"
#include "commands/output.h"

static bool decode_file(const Job *job, Error *err) {
    const Config *config = job->config;
    Bundle in = {0}, out = {0};
    const Array *latents = input_read_clips(config->latents, "latents", job->model->traits.latent_channels, &in, err);
    bool ok = latents && output_check_clips(config, latents->shape.dim[0], err);
    Codec *codec = ok ? model_open_codec(job->model, err) : NULL;
    if (codec) codec->observer = job->observer;
    ok = codec && codec->decode(codec, latents, &out, err) && output_write(job, &out, err);
    codec_free(codec);
    bundle_free(&in);
    bundle_free(&out);
    return ok;
}

bool command_decode(const Config *config, const Observer *observer, Error *err) {
    if (text_is_empty(config->latents)) {
        fail(err, REEL_BAD_INPUT, "there is nothing to decode");
        return advise(err, "set latents= to a .safetensors file that holds `latents`");
    }
    Job job;
    bool ok =
        job_open_encoders(&job, config, observer, err) && output_check(config, true, err) && decode_file(&job, err);
    job_close(&job);
    return ok;
}
