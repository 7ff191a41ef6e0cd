#include "data/digest.h"

#include "storage/files.h"
#include "storage/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <xxhash.h>

enum {
    CHUNK = 16 << 20,
    LINE_LENGTH = 2 * DIGEST_LENGTH + 2,
    /* A file changed this recently could change again and keep its times, on file systems that count whole seconds. */
    SETTLED_SECONDS = 3,
    /* Past this, the older half is forgotten. */
    MEMO_LIMIT = 1 << 22
};

typedef struct Remembered {
    Digest stamp, content;
} Remembered;

static Digest from_hash(XXH128_hash_t hash) {
    Digest digest;
    snprintf(digest.hex, sizeof digest.hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return digest;
}

Digest digest_of_bytes(const void *bytes, int64_t size) { return from_hash(XXH3_128bits(bytes, size)); }

Digest digest_with(Digest before, const char *text) {
    Digest pair[2] = {before, digest_of_bytes(text, (int64_t)strlen(text))};
    return digest_of_bytes(pair, sizeof pair);
}

uint64_t digest_number(Digest digest) { return strtoull(digest.hex + DIGEST_LENGTH / 2, NULL, 16); }

static bool remember(DigestMemo *memo, Remembered fact, Error *err) {
    Remembered *entry = pool_new(&memo->pool, sizeof *entry, err);
    if (!entry) return false;
    *entry = fact;
    return LIST_PUSH(&memo->entries, entry, err) &&
           name_index_put(&memo->index, entry->stamp.hex, memo->entries.count - 1, err);
}

/* Each line is "STAMP CONTENT". The last is the digest of those before it. */
bool digest_memo_load(DigestMemo *memo, const char *path, Error *err) {
    *memo = (DigestMemo){path};
    Mapping file;
    Error ignored;
    if (!file_map(path, &file, &ignored)) return true;
    int64_t size = file.size - DIGEST_LENGTH - 1;
    bool ok = true, whole = size > 0 && size % LINE_LENGTH == 0 &&
                            memcmp(digest_of_bytes(file.bytes, size).hex, file.bytes + size, DIGEST_LENGTH) == 0;
    for (int64_t at = 0; ok && whole && at < size; at += LINE_LENGTH) {
        Remembered fact = {0};
        memcpy(fact.stamp.hex, file.bytes + at, DIGEST_LENGTH);
        memcpy(fact.content.hex, file.bytes + at + DIGEST_LENGTH + 1, DIGEST_LENGTH);
        ok = remember(memo, fact, err);
    }
    file_unmap(&file);
    return ok;
}

bool digest_memo_save(DigestMemo *memo, Error *err) {
    if (!memo->changed) return true;
    Buffer text = {0};
    bool ok = true;
    int64_t count = memo->entries.count;
    for (int64_t i = count > MEMO_LIMIT ? count - MEMO_LIMIT / 2 : 0; ok && i < count; i++)
        ok = buffer_format(&text, err, "%s %s\n", memo->entries.items[i]->stamp.hex,
                           memo->entries.items[i]->content.hex);
    ok = ok && buffer_format(&text, err, "%s\n", digest_of_bytes(text.items, text.count).hex) &&
         file_write(memo->path, text.items, text.count, err);
    memory_free(text.items);
    memo->changed = !ok;
    return ok;
}

void digest_memo_free(DigestMemo *memo) {
    memory_free(memo->entries.items);
    name_index_free(&memo->index);
    pool_free(&memo->pool);
    *memo = (DigestMemo){0};
}

/* A chain over chunks, whose pages are given back one by one. */
static bool read_digest(const char *path, Digest *digest, const Observer *observer, Error *err) {
    Mapping file;
    bool ok = file_map(path, &file, err);
    *digest = digest_of_bytes("", 0);
    for (int64_t at = 0; ok && at < file.size; at += CHUNK) {
        int64_t size = MIN(CHUNK, file.size - at);
        *digest = digest_with(*digest, digest_of_bytes(file.bytes + at, size).hex);
        file_release_pages(file.bytes + at, size);
        ok = may_go_on(observer, err);
    }
    file_unmap(&file);
    return ok;
}

bool digest_stamp(const char *path, Digest *stamp) {
    struct stat info;
    *stamp = (Digest){0};
    if (stat(path, &info) != 0) return false;
    /* The change time cannot be set back, so it also catches a copy that keeps the modification time. */
    int64_t facts[] = {(int64_t)info.st_ino, info.st_size,        info.st_mtim.tv_sec,
                       info.st_mtim.tv_nsec, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
    *stamp = digest_with(digest_of_bytes(facts, sizeof facts), path);
    return time(NULL) - info.st_ctim.tv_sec >= SETTLED_SECONDS;
}

bool digest_file(DigestMemo *memo, const char *path, Digest *digest, const Observer *observer, Error *err) {
    Digest stamp;
    bool settled = digest_stamp(path, &stamp);
    int64_t known = name_index_find(&memo->index, stamp.hex);
    if (known >= 0) {
        *digest = memo->entries.items[known]->content;
        return true;
    }
    if (!read_digest(path, digest, observer, err)) return false;
    memo->changed |= settled;
    return !settled || remember(memo, (Remembered){stamp, *digest}, err);
}
