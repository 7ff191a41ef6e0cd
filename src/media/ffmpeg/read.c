/* Choosing a file's frames by their timestamps. */
#ifdef REEL_WITH_MEDIA
#include "media/ffmpeg/decoder.h"
#include "media/ffmpeg/picture.h"
#include "media/image_header.h"
#include "media/sources.h"

#include <math.h>

/* Times closer than this, in seconds, are equal: far below any tick, and far above a double's rounding. */
static const double same_time = 1e-9;

/* A frame that lies more than this many seconds ahead is reached by seeking. */
static const double far_ahead = 4;

typedef struct Reader {
    ClipFile file;
    Decoder decoder;
    Canvas canvas;
    Frames *frames;
    const Observer *observer;
    Orientation exif;
    AVFrame *current, *next;
    double tick, period; /* seconds in a unit of the timestamps, and in a frame at the nominal rate */
    int64_t origin;      /* the first timestamp */
    int64_t decoded;
    double seconds;         /* until the end of the last frame decoded */
    double sought;          /* the last jump's target */
    bool has_jumped, stays; /* it has sought; it will not again */
} Reader;

/* Matroska and FLV round times to milliseconds. Undoing that gives the frames that the same video gives in MP4. */
static double unrounded(const Reader *reader, double seconds) {
    double exact = round(seconds / reader->period) * reader->period;
    return reader->tick <= 1e-3 && fabs(exact - seconds) < reader->tick ? exact : seconds;
}

/* When the next frame starts, or the current one ends if it has no time of its own. */
static double next_start(const Reader *reader, double current_start, double previous_length) {
    int64_t stamp = reader->next->buf[0] ? reader->next->best_effort_timestamp : AV_NOPTS_VALUE;
    if (stamp != AV_NOPTS_VALUE && reader->origin != AV_NOPTS_VALUE) {
        double start = unrounded(reader, ((double)stamp - (double)reader->origin) * reader->tick);
        if (start > current_start) return start;
    }
    double length = (double)ffmpeg_frame_duration(reader->current) * reader->tick;
    return unrounded(reader, current_start + (length > 0 ? length : previous_length));
}

static bool draw_current(Reader *reader, Error *err) {
    const Decoder *decoder = &reader->decoder;
    const int32_t *matrix = ffmpeg_display_matrix(decoder->stream, reader->current);
    double aspect = av_q2d(av_guess_sample_aspect_ratio(decoder->format, decoder->stream, reader->current));
    return picture_draw(&reader->canvas, reader->current, matrix ? orientation_of_matrix(matrix) : reader->exif,
                        aspect > 0 ? aspect : 1, reader->frames, err);
}

/* Appends the current frame once for each of the clip's instants before `limit`. */
static bool take_until(Reader *reader, double limit, Error *err) {
    Frames *frames = reader->frames;
    double fps = frames->request->fps;
    for (int64_t taken = 0; !frames_are_full(frames); taken++) {
        double position = frames_position(frames);
        if (fps > 0 ? position > 0 && position / fps >= limit : frames_index(frames) > reader->decoded) break;
        if ((!taken && !draw_current(reader, err)) || !frames_append(frames, err)) return false;
    }
    return true;
}

static bool start_again(Reader *reader, Error *err) {
    reader->seconds = 0;
    reader->stays = true;
    decoder_close(&reader->decoder);
    return decoder_open(&reader->decoder, reader->file, err) && decoder_next(&reader->decoder, reader->current, err);
}

/* Makes the current frame one at or before `target`. Seeking may land late, or in a part that is cut off, so each
 * try aims earlier than the last. */
static bool jump(Reader *reader, double target, Error *err) {
    double left = reader->seconds;
    reader->has_jumped = true;
    for (int64_t margin = 1; (double)margin < target; margin *= 4) {
        double aim = (double)reader->origin + (target - (double)margin) / reader->tick;
        av_frame_unref(reader->current);
        if (fabs(aim) > 0x1p60 || !decoder_seek(&reader->decoder, (int64_t)aim)) continue;
        if (!decoder_next(&reader->decoder, reader->current, err)) return false;
        int64_t stamp = reader->current->buf[0] ? reader->current->best_effort_timestamp : AV_NOPTS_VALUE;
        reader->seconds = unrounded(reader, ((double)stamp - (double)reader->origin) * reader->tick);
        if (stamp == AV_NOPTS_VALUE || reader->seconds < 0 || reader->seconds > target) continue;
        /* Key frames this far apart make decoding on the quicker way. */
        reader->stays = reader->seconds <= left;
        return true;
    }
    return start_again(reader, err);
}

static bool skip_ahead(Reader *reader, Error *err) {
    const Frames *frames = reader->frames;
    double fps = frames->request->fps;
    if (reader->stays || !reader->decoder.can_seek || fps <= 0 || reader->origin == AV_NOPTS_VALUE) return true;
    bool skims = frames->skims_after && frames->count >= frames->skims_after;
    double target = skims ? (double)reader->decoder.format->duration / AV_TIME_BASE : frames_position(frames) / fps;
    if (target - reader->seconds <= far_ahead || (reader->has_jumped && target == reader->sought)) return true;
    reader->sought = target;
    return jump(reader, target, err);
}

static bool take_video(Reader *reader, Error *err) {
    AVRational rate = av_guess_frame_rate(reader->decoder.format, reader->decoder.stream, NULL);
    reader->period = rate.num > 0 && rate.den > 0 ? 1 / av_q2d(rate) : 1.0 / 25;
    reader->tick = av_q2d(reader->decoder.stream->time_base);
    reader->origin = reader->current->best_effort_timestamp;
    for (double length = reader->period; reader->current->buf[0] && !frames_are_full(reader->frames);) {
        if (!may_go_on(reader->observer, err) || !skip_ahead(reader, err)) return false;
        if (!reader->current->buf[0]) break;
        if (!decoder_next(&reader->decoder, reader->next, err)) return false;
        double start = reader->seconds, end = next_start(reader, start, length);
        /* An instant halfway between two frames takes the earlier. */
        double limit = reader->next->buf[0] ? (start + end) / 2 + same_time : end - same_time;
        if (!take_until(reader, limit, err)) return false;
        length = end - start;
        reader->seconds = end;
        reader->decoded++;
        av_frame_unref(reader->current);
        av_frame_move_ref(reader->current, reader->next);
    }
    return true;
}

static bool take_frames(Reader *reader, Error *err) {
    reader->current = av_frame_alloc();
    reader->next = av_frame_alloc();
    if (!reader->current || !reader->next) return ffmpeg_fail(err, REEL_FAILED, AVERROR(ENOMEM), "it cannot be read");
    Decoder *decoder = &reader->decoder;
    if (!decoder_open(decoder, reader->file, err) || !decoder_next(decoder, reader->current, err)) return false;
    if (!reader->current->buf[0] || (decoder->is_still && decoder->damaged)) {
        fail(err, REEL_BAD_INPUT, "no picture in it decodes: it is damaged, cut off or over %s pixels",
             count_text(CLIP_PIXEL_LIMIT).s);
        return advise(err, "copy or export it again");
    }
    if (!decoder->is_still && !reader->frames->from_folder) return take_video(reader, err);
    reader->decoded = 1;
    return draw_current(reader, err) && frames_append(reader->frames, err);
}

static bool read_file(Reader *reader, Mapping file, Error *err) {
    if (!file.size) {
        fail(err, REEL_BAD_INPUT, "the file is empty");
        return advise(err, "copy or download it again");
    }
    if (image_is_animated_webp(file)) {
        fail(err, REEL_BAD_INPUT, "it is an animated WebP, which reel does not decode");
        return advise(err, "convert it with ImageMagick: magick IN.webp -coalesce OUT.gif");
    }
    reader->exif = orientation_of_exif(image_orientation(file));
    return take_frames(reader, err);
}

bool read_media_frames(ClipFile file, Frames *frames, ClipInfo *info, const Observer *observer, Error *err) {
    Mapping whole;
    if (!file_map(file.archive ? file.archive : file.path, &whole, err)) return false;
    Mapping bytes = whole;
    if (file.archive)
        bytes = file.offset + file.size <= whole.size ? (Mapping){whole.bytes + file.offset, file.size} : (Mapping){0};
    Reader reader = {file, .frames = frames, .observer = observer};
    bool ok = read_file(&reader, bytes, err) || (err->status != REEL_STOPPED && fail_within(err, "%s", file.path));
    info->kind = reader.decoder.is_still ? CLIP_IMAGE : CLIP_VIDEO;
    info->decoded = reader.decoded;
    info->source_frames = reader.has_jumped ? llround(fmin(reader.seconds / reader.period, 0x1p53)) : reader.decoded;
    info->source_fps = reader.seconds > 0 ? (double)info->source_frames / reader.seconds : 0;
    info->fps = frames->request->fps > 0 ? frames->request->fps : info->source_fps;
    info->damaged = reader.decoder.damaged;
    info->damage_offset = reader.decoder.offset;
    av_frame_free(&reader.current);
    av_frame_free(&reader.next);
    canvas_free(&reader.canvas);
    decoder_close(&reader.decoder);
    file_unmap(&whole);
    return ok;
}

#endif
