#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

ShortText short_text(const char *format, ...) {
    ShortText text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.s, sizeof text.s, format, args);
    va_end(args);
    return text;
}

ShortText bytes_text(double bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    if (bytes < 1024) return short_text("%.0f bytes", bytes);
    int unit = 0;
    for (bytes /= 1024; bytes >= 1024 && unit + 1 < COUNT(units); unit++) bytes /= 1024;
    return short_text("%.*f %s", bytes < 10 ? 2 : bytes < 100 ? 1 : 0, bytes, units[unit]);
}

ShortText count_text(int64_t count) {
    if (count < 1000) return short_text("%" PRId64, count);
    return short_text("%s,%03d", count_text(count / 1000).s, (int)(count % 1000));
}

static bool buffer_vformat(Buffer *buffer, Error *err, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0) return fail(err, REEL_BAD_INPUT, "a text is longer than 2 GiB");
    if (!LIST_RESERVE(buffer, buffer->count + length + 1, err)) return false;
    vsnprintf(buffer->items + buffer->count, (size_t)length + 1, format, args);
    buffer->count += length;
    return true;
}

bool buffer_format(Buffer *buffer, Error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    bool ok = buffer_vformat(buffer, err, format, args);
    va_end(args);
    return ok;
}

bool buffer_append(Buffer *buffer, const void *bytes, int64_t size, Error *err) {
    if (!LIST_RESERVE(buffer, buffer->count + size + 1, err)) return false;
    if (size) memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
    buffer->items[buffer->count] = 0;
    return true;
}

char *text_format(Error *err, const char *format, ...) {
    Buffer buffer = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&buffer, err, format, args);
    va_end(args);
    return buffer.items;
}

ShortText counted_text(int64_t count, const char *noun) {
    return short_text("%s %s%s", count_text(count).s, noun, count == 1 ? "" : "s");
}

ShellWord shell_word(const char *text) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";
    bool quotes = !*text || text[strspn(text, plain)];
    ShellWord word = {""};
    char *at = stpcpy(word.s, quotes ? "'" : "");
    for (; *text && at + 6 < word.s + sizeof word.s; text++)
        at = stpcpy(at, *text == '\'' ? "'\\''" : (char[]){*text, 0});
    stpcpy(at, quotes ? "'" : "");
    return word;
}

char *text_copy(const char *text, Error *err) { return text_format(err, "%s", text); }
bool text_equal(const char *a, const char *b) { return strcmp(a, b) == 0; }
bool text_starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && text_equal(text + length - tail, suffix);
}

bool strings_push(Strings *strings, const char *text, Error *err) {
    char *copy = text_copy(text, err);
    if (copy && LIST_PUSH(strings, copy, err)) return true;
    memory_free(copy);
    return false;
}

void strings_free(Strings *strings) {
    for (int64_t i = 0; i < strings->count; i++) memory_free(strings->items[i]);
    memory_free(strings->items);
    *strings = (Strings){0};
}
