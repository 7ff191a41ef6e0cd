/* Which clip sizes a model takes, and the latents that they make. */
#include "models/model.h"

/* The valid values along one axis: first, first + step, first + 2 step ... */
typedef struct Ladder {
    int64_t first, step;
} Ladder;

static Ladder frame_ladder(const Traits *traits, int64_t patch) {
    return (Ladder){1 + (patch - 1) * traits->time_stride, patch * traits->time_stride};
}

static Ladder side_ladder(const Traits *traits, int64_t patch) {
    return (Ladder){patch * traits->space_stride, patch * traits->space_stride};
}

static int64_t rung_at_most(Ladder ladder, int64_t value) {
    return value < ladder.first ? 0 : value - (value - ladder.first) % ladder.step;
}

static bool check_axis(const char *key, int64_t value, Ladder ladder, Error *err) {
    int64_t below = rung_at_most(ladder, value);
    if (below && below == value) return true;
    ShortText rule = ladder.first == ladder.step ? short_text("a multiple of %" PRId64, ladder.step)
                                                 : short_text("%" PRId64 "k + %" PRId64, ladder.step, ladder.first);
    fail(err, REEL_BAD_INPUT, "%s=%" PRId64 " does not suit this model, which needs %s", key, value, rule.s);
    if (!below) return advise(err, "use %s=%" PRId64, key, ladder.first);
    return advise(err, "use %s=%" PRId64 " or %s=%" PRId64, key, below, key, below + ladder.step);
}

static bool check_size(const Traits *traits, ClipSize patch, ClipSize size, Error *err) {
    return check_axis("num_frames", size.frames, frame_ladder(traits, patch.frames), err) &&
           check_axis("height", size.height, side_ladder(traits, patch.height), err) &&
           check_axis("width", size.width, side_ladder(traits, patch.width), err);
}

bool model_check_size(const Model *model, ClipSize size, Error *err) {
    return check_size(&model->traits, model->traits.patch, size, err);
}

bool model_check_codec_size(const Model *model, ClipSize size, Error *err) {
    return check_size(&model->traits, (ClipSize){1, 1, 1}, size, err);
}

bool model_check_latents(const Model *model, const char *name, Shape shape, Error *err) {
    const Traits *traits = &model->traits;
    ClipSize patch = traits->patch;
    if (shape.rank == 5 && elements(shape) > 0 && shape.dim[1] == traits->latent_channels &&
        shape.dim[2] % patch.frames == 0 && shape.dim[3] % patch.height == 0 && shape.dim[4] % patch.width == 0)
        return true;
    fail(err, REEL_BAD_INPUT, "the tensor \"%s\" has the shape %s", name, shape_text(shape).s);
    return advise(err, "this model needs [batch, %" PRId64 ", frames, height, width], the last three multiples of %s",
                  traits->latent_channels, shape_text(SHAPE(patch.frames, patch.height, patch.width)).s);
}

int64_t model_valid_frames(const Model *model, int64_t frames) {
    return rung_at_most(frame_ladder(&model->traits, model->traits.patch.frames), frames);
}

Shape model_latent_shape(const Model *model, int64_t batch, ClipSize size) {
    const Traits *traits = &model->traits;
    return SHAPE(batch, traits->latent_channels, (size.frames - 1) / traits->time_stride + 1,
                 size.height / traits->space_stride, size.width / traits->space_stride);
}

ClipSize model_clip_size(const Model *model, Shape latents) {
    const Traits *traits = &model->traits;
    return (ClipSize){(latents.dim[2] - 1) * traits->time_stride + 1, latents.dim[3] * traits->space_stride,
                      latents.dim[4] * traits->space_stride};
}
