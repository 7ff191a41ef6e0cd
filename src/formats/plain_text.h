/* Text files as people save them. */
#pragma once

#include "base/observer.h"
#include "storage/files.h"

/* Appends the file's text to `utf8`, with no byte-order mark and with \n for every line end. It reads UTF-8, UTF-16
 * and UTF-32; anything else is taken for Windows-1252, with a warning. A file of more than `limit` bytes, or one that
 * is not text, is bad input. */
bool plain_text_read(const char *path, int64_t limit, Buffer *utf8, const Observer *observer, Error *err);
/* The same for bytes in memory, which messages call `name`. */
bool plain_text_decode(const char *name, Mapping bytes, Buffer *utf8, const Observer *observer, Error *err);

/* Removes white space, in Unicode's sense, from both ends of valid UTF-8. */
void plain_text_trim(Buffer *utf8);

/* What a C1 control's byte means in Windows-1252. Other characters stay. */
int32_t c1_as_windows_1252(int32_t point);
