/* Building and testing strings. */
#pragma once

#include "base/memory.h"

/* A short string returned by value, for use inside a message: bytes_text(n).s */
typedef struct ShortText {
    char s[192];
} ShortText;

ShortText short_text(const char *format, ...) PRINTF_LIKE(1);
ShortText bytes_text(double bytes);                      /* 1.50 GiB */
ShortText count_text(int64_t count);                     /* 1,418,996,800 */
ShortText counted_text(int64_t count, const char *noun); /* 1 clip, 2 clips */

/* A text as one word of a shell command, quoted if it has to be. */
typedef struct ShellWord {
    char s[4096];
} ShellWord;
ShellWord shell_word(const char *text);

/* Both return a string for memory_free. */
char *text_copy(const char *text, Error *err);
char *text_format(Error *err, const char *format, ...) PRINTF_LIKE(2);

bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
static inline bool text_is_empty(const char *text) { return !text || !*text; }

/* Growing bytes, with a NUL kept after them. It starts as {0}; release it with memory_free(buffer.items). */
typedef LIST(char) Buffer;
bool buffer_append(Buffer *buffer, const void *bytes, int64_t size, Error *err);
bool buffer_format(Buffer *buffer, Error *err, const char *format, ...) PRINTF_LIKE(3);

/* Strings that the list owns. It starts as {0}. */
typedef LIST(char *) Strings;
bool strings_push(Strings *strings, const char *text, Error *err);
void strings_free(Strings *strings);
