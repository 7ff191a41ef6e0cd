#ifdef REEL_WITH_MEDIA
#include "media/ffmpeg/decoder.h"

#include <math.h>

/* Containers that hold their own pictures. Playlists, which open other files and URLs, are not among them. */
static const char containers[] = "mov,matroska,avi,gif,apng,asf,flv,mpeg,mpegts,mpegvideo,ogg,mxf,nut,ivf,yuv4mpegpipe,"
                                 "h264,hevc,m4v,mjpeg,png_pipe,jpeg_pipe,webp_pipe,bmp_pipe,tiff_pipe,gif_pipe,"
                                 "jpegxl_pipe,ppm_pipe,pgm_pipe";

/* A file may end this many seconds before its header says so, and still be whole. */
static const double end_slack = 0.25;

static bool open_container(Decoder *decoder, ClipFile file, Error *err) {
    char *url = file.archive ? text_format(err, "subfile,,start,%" PRId64 ",end,%" PRId64 ",,:file:%s", file.offset,
                                           file.offset + file.size, file.archive)
                             : text_format(err, "file:%s", file.path);
    if (!url) return false;
    int code = avio_open(&decoder->file, url, AVIO_FLAG_READ);
    memory_free(url);
    if (code < 0) return ffmpeg_fail(err, REEL_BAD_INPUT, code, "it cannot be opened");
    AVFormatContext *format = decoder->format = avformat_alloc_context();
    if (!format || !(format->format_whitelist = av_strdup(containers)))
        return ffmpeg_fail(err, REEL_FAILED, AVERROR(ENOMEM), "it cannot be opened");
    format->pb = decoder->file;
    /* With no name to go by, FFmpeg looks at the content alone, and finds no %d pattern. */
    code = avformat_open_input(&decoder->format, "", NULL, NULL);
    if (code < 0) {
        fail(err, REEL_BAD_INPUT, "it is not a video or an image, or it is cut off before its index");
        return advise(err, "check that it plays, and copy or export it again");
    }
    /* What this cannot learn shows when decoding. */
    avformat_find_stream_info(decoder->format, NULL);
    return true;
}

static int64_t merit(const AVStream *stream) {
    const AVCodecParameters *codec = stream->codecpar;
    if (codec->codec_type != AVMEDIA_TYPE_VIDEO || stream->disposition & AV_DISPOSITION_ATTACHED_PIC) return 0;
    int64_t rank = 2 * (stream->nb_frames != 1) + !!(stream->disposition & AV_DISPOSITION_DEFAULT);
    return 1 + (rank << 40) + (int64_t)codec->width * codec->height;
}

static bool choose_stream(Decoder *decoder, Error *err) {
    int64_t best = 0;
    for (unsigned i = 0; i < decoder->format->nb_streams; i++) {
        AVStream *stream = decoder->format->streams[i];
        if (merit(stream) <= best) continue;
        best = merit(stream);
        decoder->stream = stream;
    }
    if (decoder->stream) return true;
    fail(err, REEL_BAD_INPUT, "it holds no video stream");
    return advise(err, "check that it is the file you meant");
}

static const AVCodec *find_codec(const AVStream *stream) {
    enum AVCodecID id = stream->codecpar->codec_id;
    const AVDictionaryEntry *alpha = av_dict_get(stream->metadata, "alpha_mode", NULL, 0);
    const AVCodec *codec = NULL;
    /* FFmpeg's own VP8 and VP9 decoders drop the alpha plane. */
    if (alpha && text_equal(alpha->value, "1") && (id == AV_CODEC_ID_VP8 || id == AV_CODEC_ID_VP9))
        codec = avcodec_find_decoder_by_name(id == AV_CODEC_ID_VP9 ? "libvpx-vp9" : "libvpx");
    return codec ? codec : avcodec_find_decoder(id);
}

static bool open_codec(Decoder *decoder, Error *err) {
    const AVCodec *codec = find_codec(decoder->stream);
    if (!codec) {
        fail(err, REEL_BAD_INPUT, "this FFmpeg has no decoder for its codec, %s",
             avcodec_get_name(decoder->stream->codecpar->codec_id));
        return advise(err, "convert it to H.264 or PNG");
    }
    AVCodecContext *context = decoder->codec = avcodec_alloc_context3(codec);
    decoder->packet = av_packet_alloc();
    int code = AVERROR(ENOMEM);
    if (context && decoder->packet) code = avcodec_parameters_to_context(context, decoder->stream->codecpar);
    if (code >= 0) {
        context->pkt_timebase = decoder->stream->time_base;
        context->max_pixels = CLIP_PIXEL_LIMIT;
        /* A cut JPEG would else come out half grey, with no error. Other decoders take this as a call to be picky. */
        if (decoder->is_still && codec->id == AV_CODEC_ID_MJPEG) context->err_recognition |= AV_EF_EXPLODE;
        code = avcodec_open2(context, codec, NULL);
    }
    return code >= 0 || ffmpeg_fail(err, REEL_BAD_INPUT, code, "its decoder does not start");
}

static bool is_still(const char *container, const char *path) {
    if (text_equal(container, "gif") || text_equal(container, "apng")) return false;
    return text_ends_with(container, "_pipe") || clip_kind_of_name(path) == CLIP_IMAGE;
}

/* In these, a frame has the same timestamp however it is reached. */
static bool can_seek(const char *container) {
    static const char *const timed[] = {"mov", "matroska", "avi", "asf", "flv", "mpegts", "mxf", "nut", "yuv4mpegpipe"};
    for (int i = 0; i < COUNT(timed); i++)
        if (text_starts_with(container, timed[i])) return true;
    return false;
}

bool decoder_open(Decoder *decoder, ClipFile file, Error *err) {
    *decoder = (Decoder){0};
    ffmpeg_silence();
    if (!open_container(decoder, file, err) || !choose_stream(decoder, err)) return false;
    decoder->is_still = is_still(decoder->format->iformat->name, file.path);
    decoder->can_seek = can_seek(decoder->format->iformat->name);
    return open_codec(decoder, err);
}

static void note_progress(Decoder *decoder, const AVPacket *packet) {
    int64_t time = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
    double tick = av_q2d(decoder->format->streams[packet->stream_index]->time_base);
    double end = time == AV_NOPTS_VALUE ? INFINITY : ((double)time + (double)packet->duration) * tick;
    decoder->packets_end = fmax(decoder->packets_end, end);
}

static bool ended_early(const Decoder *decoder) {
    const AVFormatContext *format = decoder->format;
    int entries = avformat_index_get_entries_count(decoder->stream);
    const AVIndexEntry *last = entries ? avformat_index_get_entry(decoder->stream, entries - 1) : NULL;
    if (last && last->size) return last->pos + last->size > avio_size(decoder->file);
    return format->duration_estimation_method == AVFMT_DURATION_FROM_STREAM &&
           decoder->packets_end + end_slack < (double)format->duration / AV_TIME_BASE;
}

/* Gives the codec the stream's next packet, or tells it that there are no more. */
static int feed(Decoder *decoder) {
    AVPacket *packet = decoder->packet;
    for (;; av_packet_unref(packet)) {
        int code = av_read_frame(decoder->format, packet);
        if (!decoder->damaged)
            decoder->offset =
                code >= 0 && packet->pos >= 0 ? packet->pos : MIN(avio_tell(decoder->file), avio_size(decoder->file));
        if (code < 0) {
            decoder->damaged |= code != AVERROR_EOF || ended_early(decoder);
            return avcodec_send_packet(decoder->codec, NULL);
        }
        note_progress(decoder, packet);
        if (packet->stream_index != decoder->stream->index || !packet->size) continue;
        if (decoder->awaits_key_frame && !(packet->flags & AV_PKT_FLAG_KEY)) continue;
        decoder->awaits_key_frame = false;
        code = packet->flags & AV_PKT_FLAG_CORRUPT ? AVERROR_INVALIDDATA : avcodec_send_packet(decoder->codec, packet);
        av_packet_unref(packet);
        return code;
    }
}

bool decoder_next(Decoder *decoder, AVFrame *frame, Error *err) {
    for (;;) {
        int code = avcodec_receive_frame(decoder->codec, frame);
        if (code >= 0) {
            decoder->damaged |= frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT;
            return true;
        }
        if (code == AVERROR(EAGAIN)) code = feed(decoder);
        if (code == AVERROR_EOF) return true;
        if (code == AVERROR(ENOMEM)) return ffmpeg_fail(err, REEL_FAILED, code, "it cannot be decoded");
        decoder->damaged |= code < 0;
    }
}

bool decoder_seek(Decoder *decoder, int64_t timestamp) {
    avcodec_flush_buffers(decoder->codec);
    decoder->awaits_key_frame = true;
    return av_seek_frame(decoder->format, decoder->stream->index, timestamp, AVSEEK_FLAG_BACKWARD) >= 0;
}

void decoder_close(Decoder *decoder) {
    av_packet_free(&decoder->packet);
    avcodec_free_context(&decoder->codec);
    avformat_close_input(&decoder->format);
    avio_closep(&decoder->file);
}

#endif
