#include "media/image_header.h"

#include <string.h>

enum { UPRIGHT = 1, ORIENTATION_TAG = 0x112, TIFF_ENTRY_SIZE = 12, WEBP_ANIMATION_FLAG = 2 };

static bool holds_at(Mapping file, int64_t at, const char *text) {
    return at + (int64_t)strlen(text) <= file.size && memcmp(file.bytes + at, text, strlen(text)) == 0;
}

/* 0 past the end. */
static int64_t number_at(Mapping file, int64_t at, int size, bool big_endian) {
    int64_t value = 0;
    for (int i = 0; at + size <= file.size && i < size; i++)
        value = value << 8 | file.bytes[at + (big_endian ? i : size - 1 - i)];
    return value;
}

/* EXIF data is itself a small TIFF file. */
static int tiff_orientation(Mapping tiff) {
    if (tiff.size > 6 && holds_at(tiff, 0, "Exif")) tiff = (Mapping){tiff.bytes + 6, tiff.size - 6};
    bool big_endian = holds_at(tiff, 0, "MM");
    if (!(big_endian || holds_at(tiff, 0, "II")) || number_at(tiff, 2, 2, big_endian) != 42) return UPRIGHT;
    int64_t table = number_at(tiff, 4, 4, big_endian);
    for (int64_t i = 0, count = number_at(tiff, table, 2, big_endian); i < count; i++) {
        int64_t entry = table + 2 + i * TIFF_ENTRY_SIZE, value = number_at(tiff, entry + 8, 2, big_endian);
        if (number_at(tiff, entry, 2, big_endian) == ORIENTATION_TAG && value >= 1 && value <= 8) return (int)value;
    }
    return UPRIGHT;
}

static bool is_webp(Mapping file) { return holds_at(file, 0, "RIFF") && holds_at(file, 8, "WEBP"); }

int image_orientation(Mapping file) {
    bool png = holds_at(file, 0, "\x89PNG");
    if (!png && !is_webp(file)) return tiff_orientation(file);
    /* A PNG chunk is size, name, data and CRC. A WebP chunk is name, size and data of even length. */
    for (int64_t at = png ? 8 : 12; at + 8 <= file.size;) {
        int64_t size = number_at(file, png ? at : at + 4, 4, png);
        if (png ? holds_at(file, at + 4, "eXIf") : holds_at(file, at, "EXIF"))
            return tiff_orientation((Mapping){file.bytes + at + 8, MIN(size, file.size - at - 8)});
        at += 8 + size + (png ? 4 : size % 2);
    }
    return UPRIGHT;
}

bool image_is_animated_webp(Mapping file) {
    return is_webp(file) && holds_at(file, 12, "VP8X") && number_at(file, 20, 1, false) & WEBP_ANIMATION_FLAG;
}
