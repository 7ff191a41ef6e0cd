#include "formats/plain_text.h"

#include <string.h>
#include <utf8proc.h>

enum { BYTE_ORDER_MARK = 0xFEFF, DOS_END_OF_FILE = 0x1A };

typedef struct Decoder {
    const uint8_t *at, *end;
    int unit; /* bytes in a code unit */
    bool big_endian, windows_1252;
} Decoder;

static bool is_utf8(const uint8_t *at, const uint8_t *end) {
    for (int32_t point; at < end;) {
        utf8proc_ssize_t length = utf8proc_iterate(at, end - at, &point);
        if (length < 1) return false;
        at += length;
    }
    return true;
}

/* UTF-16 with no mark shows by its spaces and Latin letters, whose zero bytes all fall on one side. */
static void guess_utf16(Decoder *decoder) {
    int64_t size = decoder->end - decoder->at, zeros[2] = {0, 0};
    while (size > 2 && !decoder->at[size - 1] && !decoder->at[size - 2]) size -= 2;
    for (int64_t i = 0; i < size; i++) zeros[i % 2] += decoder->at[i] == 0;
    int64_t most = MAX(zeros[0], zeros[1]), fewest = MIN(zeros[0], zeros[1]);
    if (size % 2 || most < 2 || most * 8 < size || fewest * 8 > most) return;
    decoder->unit = 2;
    decoder->big_endian = zeros[0] > zeros[1];
}

static Decoder decoder_for(Mapping raw) {
    static const struct {
        const char *bytes;
        int size, unit;
        bool big_endian;
    } marks[] = {{"\xEF\xBB\xBF", 3, 1, false},
                 {"\xFF\xFE\0\0", 4, 4, false},
                 {"\0\0\xFE\xFF", 4, 4, true},
                 {"\xFF\xFE", 2, 2, false},
                 {"\xFE\xFF", 2, 2, true}};
    Decoder decoder = {raw.bytes, raw.bytes + raw.size};
    for (int i = 0; i < COUNT(marks) && !decoder.unit; i++) {
        if (raw.size < marks[i].size || memcmp(raw.bytes, marks[i].bytes, marks[i].size) != 0) continue;
        decoder.at += marks[i].size;
        decoder.unit = marks[i].unit;
        decoder.big_endian = marks[i].big_endian;
    }
    if (!decoder.unit) guess_utf16(&decoder);
    decoder.unit = MAX(decoder.unit, 1);
    decoder.windows_1252 = decoder.unit == 1 && !is_utf8(decoder.at, decoder.end);
    return decoder;
}

static int64_t next_unit(Decoder *decoder) {
    if (decoder->end - decoder->at < decoder->unit) return -1;
    int64_t value = 0;
    for (int i = 0; i < decoder->unit; i++)
        value = value << 8 | decoder->at[decoder->big_endian ? i : decoder->unit - 1 - i];
    decoder->at += decoder->unit;
    return value;
}

int32_t c1_as_windows_1252(int32_t point) {
    static const uint16_t windows_1252[32] = {0x20AC, 0x0081, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021,
                                              0x02C6, 0x2030, 0x0160, 0x2039, 0x0152, 0x008D, 0x017D, 0x008F,
                                              0x0090, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
                                              0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0x009D, 0x017E, 0x0178};
    return point >= 0x80 && point < 0xA0 ? windows_1252[point - 0x80] : point;
}

/* Returns -1 for bytes that are no character. */
static int32_t next_point(Decoder *decoder) {
    if (decoder->windows_1252) return c1_as_windows_1252(*decoder->at++);
    if (decoder->unit == 1) {
        int32_t point;
        decoder->at += utf8proc_iterate(decoder->at, decoder->end - decoder->at, &point);
        return point;
    }
    int64_t point = next_unit(decoder);
    if (decoder->unit == 2 && point >= 0xD800 && point < 0xDC00) {
        int64_t low = next_unit(decoder);
        point = low >= 0xDC00 && low < 0xE000 ? 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00) : -1;
    }
    return point < 0 || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000) ? -1 : (int32_t)point;
}

static bool only_zeros_remain(const Decoder *decoder) {
    for (const uint8_t *at = decoder->at; at < decoder->end; at++)
        if (*at) return false;
    return true;
}

static bool decode(Decoder *decoder, const char *path, Buffer *utf8, Error *err) {
    int64_t line = 1;
    for (int32_t point, previous = -1; decoder->at < decoder->end; previous = point) {
        point = next_point(decoder);
        bool may_end_text = point == DOS_END_OF_FILE || (point == 0 && previous >= 0);
        if (may_end_text && only_zeros_remain(decoder)) break;
        if (point <= 0) {
            fail(err, REEL_BAD_INPUT, "%s is not plain text: line %" PRId64 " holds %s", path, line,
                 point ? "half a character" : "a zero byte");
            return advise(err, "save it as UTF-8 text");
        }
        /* Marks turn up inside files that were joined. */
        if (point == BYTE_ORDER_MARK || (point == '\n' && previous == '\r')) continue;
        line += point == '\r' || point == '\n';
        uint8_t bytes[4];
        if (!buffer_append(utf8, bytes, utf8proc_encode_char(point == '\r' ? '\n' : point, bytes), err)) return false;
    }
    return true;
}

bool plain_text_decode(const char *name, Mapping bytes, Buffer *utf8, const Observer *observer, Error *err) {
    Decoder decoder = decoder_for(bytes);
    if (!buffer_append(utf8, "", 0, err) || !decode(&decoder, name, utf8, err)) return false;
    if (decoder.windows_1252) tell(observer, REEL_WARNING, "%s is not UTF-8, so it was read as Windows-1252", name);
    return true;
}

bool plain_text_read(const char *path, int64_t limit, Buffer *utf8, const Observer *observer, Error *err) {
    Buffer raw = {0};
    bool ok = file_read(path, limit, &raw, err) &&
              plain_text_decode(path, (Mapping){(const uint8_t *)raw.items, raw.count}, utf8, observer, err);
    memory_free(raw.items);
    return ok;
}

static bool is_space(int32_t point) {
    utf8proc_category_t category = utf8proc_category(point);
    return (point >= '\t' && point <= '\r') || point == 0x85 || point == 0x200B || category == UTF8PROC_CATEGORY_ZS ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

void plain_text_trim(Buffer *utf8) {
    if (!utf8->count) return;
    int64_t first = 0, end = 0;
    for (int64_t at = 0; at < utf8->count;) {
        int32_t point;
        int64_t length = utf8proc_iterate((const uint8_t *)utf8->items + at, utf8->count - at, &point);
        assert(length > 0);
        if (!is_space(point)) {
            if (!end) first = at;
            end = at + length;
        }
        at += length;
    }
    utf8->count = end - first;
    memmove(utf8->items, utf8->items + first, utf8->count);
    utf8->items[utf8->count] = 0;
}
