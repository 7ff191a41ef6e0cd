/* The frames of a local video or image file, in the order shown. Errors do not name the file. */
#pragma once

#include "media/clip.h"
#include "media/ffmpeg/library.h"
#include "storage/files.h"

typedef struct Decoder {
    AVIOContext *file;
    AVFormatContext *format;
    AVStream *stream;
    AVCodecContext *codec;
    AVPacket *packet;
    bool is_still;
    bool can_seek, awaits_key_frame;
    bool damaged;       /* something read so far was cut off or did not decode */
    int64_t offset;     /* of the latest packet, or of the first damage once there is any */
    double packets_end; /* the latest time, in seconds, that any stream has reached */
} Decoder;

/* Call decoder_close whatever it returns. */
bool decoder_open(Decoder *decoder, ClipFile file, Error *err);
/* Leaves `frame` empty (no buf[0]) at the end. What does not decode is passed over. */
bool decoder_next(Decoder *decoder, AVFrame *frame, Error *err);
/* Goes on from a key frame near this timestamp of the stream, most often the last one before it. */
bool decoder_seek(Decoder *decoder, int64_t timestamp);
void decoder_close(Decoder *decoder);
