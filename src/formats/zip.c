#include "formats/zip.h"

#include <isa-l/crc.h>
#include <string.h>

#define PACKED __attribute__((packed))

enum { LOCAL_MAGIC = 0x04034B50, CENTRAL_MAGIC = 0x02014B50, END_MAGIC = 0x06054B50 };
enum { END64_MAGIC = 0x06064B50, LOCATOR_MAGIC = 0x07064B50 };
enum { ZIP64_FIELD = 1, PADDING_FIELD = 0x4246, ZIP64_VERSION = 45, ENCRYPTED = 1, FIRST_DAY_OF_1980 = 0x21 };
enum { ENTRY_LIMIT = 1000000, CHECK_CHUNK = 16 << 20 };

/* What the two headers of an entry share. */
typedef struct PACKED Description {
    uint16_t version, flags, method, time, date;
    uint32_t checksum, stored_size, size;
    uint16_t name_length, extra_length;
} Description;

typedef struct PACKED LocalHeader {
    uint32_t magic;
    Description entry;
} LocalHeader;

typedef struct PACKED CentralHeader {
    uint32_t magic;
    uint16_t maker;
    Description entry;
    uint16_t comment_length, disk, inner_attributes;
    uint32_t outer_attributes, offset;
} CentralHeader;

typedef struct PACKED ExtraField {
    uint16_t kind, length;
} ExtraField;

typedef struct PACKED End64 {
    uint32_t magic;
    uint64_t length;
    uint16_t maker, version;
    uint32_t disk, directory_disk;
    uint64_t disk_entries, entries, directory_size, directory_offset;
} End64;

typedef struct PACKED Locator {
    uint32_t magic, disk;
    uint64_t end64_offset;
    uint32_t disks;
} Locator;

typedef struct PACKED End {
    uint32_t magic;
    uint16_t disk, directory_disk, disk_entries, entries;
    uint32_t directory_size, directory_offset;
    uint16_t comment_length;
} End;

void zip_free(Zip *zip) {
    memory_free(zip->entries.items);
    pool_free(&zip->names);
    name_index_free(&zip->index);
    *zip = (Zip){0};
}

/* NULL unless the whole range is inside. */
static const void *range(Mapping bytes, uint64_t offset, uint64_t size) {
    return offset <= (uint64_t)bytes.size && size <= (uint64_t)bytes.size - offset ? bytes.bytes + offset : NULL;
}

static bool damaged_directory(Error *err) {
    return fail(err, REEL_BAD_INPUT, "the zip archive's directory is damaged");
}

static bool find_directory(Mapping file, uint64_t *offset, uint64_t *entries, Error *err) {
    for (int64_t comment = 0; comment <= UINT16_MAX; comment++) {
        int64_t at = file.size - comment - (int64_t)sizeof(End);
        const End *end = range(file, at, sizeof *end);
        if (!end || end->magic != END_MAGIC || end->comment_length > comment) continue;
        *offset = end->directory_offset;
        *entries = end->entries;
        const Locator *locator = range(file, at - sizeof *locator, sizeof *locator);
        if (!locator || locator->magic != LOCATOR_MAGIC) return true;
        const End64 *end64 = range(file, locator->end64_offset, sizeof *end64);
        if (!end64 || end64->magic != END64_MAGIC) return damaged_directory(err);
        *offset = end64->directory_offset;
        *entries = end64->entries;
        return true;
    }
    return fail(err, REEL_BAD_INPUT, "the file is cut short: the directory that ends a zip archive is missing");
}

/* Of size, stored size and offset, those that overflow 32 bits stand in an extra field, in that order. */
static bool widen(Mapping extra, uint64_t numbers[3]) {
    const ExtraField *field = NULL;
    uint64_t at = 0;
    while ((field = range(extra, at, sizeof *field)) && field->kind != ZIP64_FIELD) at += sizeof *field + field->length;
    at += sizeof *field;
    for (int i = 0; i < 3; i++) {
        if (numbers[i] != UINT32_MAX) continue;
        const void *wide = range(extra, at, sizeof *numbers);
        if (!wide) return false;
        memcpy(&numbers[i], wide, sizeof *numbers);
        at += sizeof *numbers;
    }
    return true;
}

/* `room` is what the entries so far have left of the file, so that none can claim the same bytes over and over. */
static bool read_entry(Zip *zip, uint64_t *offset, uint64_t *room, Error *err) {
    const CentralHeader *header = range(zip->file, *offset, sizeof *header);
    if (!header || header->magic != CENTRAL_MAGIC) return damaged_directory(err);
    Description told = header->entry;
    const uint8_t *name = range(zip->file, *offset + sizeof *header, told.name_length + told.extra_length);
    uint64_t numbers[3] = {told.size, told.stored_size, header->offset};
    if (!name || !widen((Mapping){name + told.name_length, told.extra_length}, numbers) || numbers[1] > *room)
        return damaged_directory(err);
    *room -= numbers[1];
    *offset += sizeof *header + told.name_length + told.extra_length + header->comment_length;
    ZipEntry entry = {.name = pool_format(&zip->names, err, "%.*s", told.name_length, (const char *)name),
                      .header_offset = (int64_t)numbers[2],
                      .size = (int64_t)numbers[1],
                      .checksum = told.checksum,
                      .is_plain = told.method == 0 && !(told.flags & ENCRYPTED)};
    return entry.name && name_index_put(&zip->index, entry.name, zip->entries.count, err) &&
           LIST_PUSH(&zip->entries, entry, err);
}

bool zip_open(Zip *zip, Mapping file, Error *err) {
    zip->file = file;
    uint64_t offset = 0, entries = 0, room = file.size;
    if (!find_directory(file, &offset, &entries, err)) return false;
    if (entries > ENTRY_LIMIT)
        return fail(err, REEL_BAD_INPUT, "the zip archive has more than the limit of %d entries", ENTRY_LIMIT);
    for (uint64_t i = 0; i < entries; i++)
        if (!read_entry(zip, &offset, &room, err)) return false;
    return true;
}

static uint32_t checksum_of_mapped(Mapping contents) {
    uint32_t checksum = 0;
    for (int64_t at = 0; at < contents.size; at += CHECK_CHUNK) {
        int64_t size = MIN(CHECK_CHUNK, contents.size - at);
        checksum = crc32_gzip_refl(checksum, contents.bytes + at, size);
        file_release_pages(contents.bytes + at, size);
    }
    return checksum;
}

bool zip_read(Zip *zip, const char *name, Mapping *contents, Error *err) {
    int64_t position = name_index_find(&zip->index, name);
    if (position < 0) return fail(err, REEL_BAD_INPUT, "the entry %s is missing", name);
    ZipEntry *entry = &zip->entries.items[position];
    if (!entry->is_plain) {
        fail(err, REEL_BAD_INPUT, "the entry %s is compressed or encrypted", name);
        return advise(err, "use the file as it was first saved, or pack it again with `zip -0`");
    }
    const LocalHeader *header = range(zip->file, entry->header_offset, sizeof *header);
    *contents = (Mapping){.size = entry->size};
    if (header && header->magic == LOCAL_MAGIC)
        contents->bytes = range(
            zip->file, entry->header_offset + sizeof *header + header->entry.name_length + header->entry.extra_length,
            entry->size);
    /* PyTorch can be told to leave the checksums at 0. */
    entry->is_checked = contents->bytes &&
                        (entry->is_checked || entry->checksum == 0 || checksum_of_mapped(*contents) == entry->checksum);
    return entry->is_checked || fail(err, REEL_BAD_INPUT, "the entry %s is damaged", name);
}

/* Every entry is written in the 64-bit form, so small files take the same path as those past 4 GiB. */
static Description describe(const ZipEntry *entry, size_t extra_length) {
    return (Description){.version = ZIP64_VERSION,
                         .date = FIRST_DAY_OF_1980,
                         .checksum = entry->checksum,
                         .stored_size = UINT32_MAX,
                         .size = UINT32_MAX,
                         .name_length = (uint16_t)strlen(entry->name),
                         .extra_length = (uint16_t)extra_length};
}

static bool append_name_and_numbers(Buffer *out, const ZipEntry *entry, size_t count, Error *err) {
    int64_t numbers[] = {entry->size, entry->size, entry->header_offset};
    ExtraField field = {ZIP64_FIELD, (uint16_t)(count * sizeof *numbers)};
    return buffer_format(out, err, "%s", entry->name) && buffer_append(out, &field, sizeof field, err) &&
           buffer_append(out, numbers, field.length, err);
}

bool zip_write_entry(Zip *zip, Writer *writer, const char *name, const void *bytes, int64_t size, Error *err) {
    static const char zeros[MEMORY_ALIGNMENT];
    ZipEntry entry = {pool_format(&zip->names, err, "%s", name), zip->written, size, crc32_gzip_refl(0, bytes, size)};
    if (!entry.name || !LIST_PUSH(&zip->entries, entry, err)) return false;
    size_t fields = 2 * sizeof(ExtraField) + 2 * sizeof(int64_t);
    int64_t unaligned = zip->written + (int64_t)(sizeof(LocalHeader) + strlen(name) + fields);
    ExtraField padding = {PADDING_FIELD, (uint16_t)(round_up(unaligned, MEMORY_ALIGNMENT) - unaligned)};
    LocalHeader header = {LOCAL_MAGIC, describe(&entry, fields + padding.length)};
    Buffer head = {0};
    bool ok = buffer_append(&head, &header, sizeof header, err) && append_name_and_numbers(&head, &entry, 2, err) &&
              buffer_append(&head, &padding, sizeof padding, err) && buffer_append(&head, zeros, padding.length, err) &&
              writer_write(writer, head.items, head.count, err) && writer_write(writer, bytes, size, err);
    zip->written += head.count + size;
    memory_free(head.items);
    return ok;
}

bool zip_write_directory(const Zip *zip, Writer *writer, Error *err) {
    Buffer out = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < zip->entries.count; i++) {
        const ZipEntry *entry = &zip->entries.items[i];
        CentralHeader header = {CENTRAL_MAGIC, ZIP64_VERSION, describe(entry, sizeof(ExtraField) + 3 * sizeof(int64_t)),
                                .offset = UINT32_MAX};
        ok = buffer_append(&out, &header, sizeof header, err) && append_name_and_numbers(&out, entry, 3, err);
    }
    End64 end64 = {.magic = END64_MAGIC,
                   .length = sizeof end64 - offsetof(End64, maker),
                   .maker = ZIP64_VERSION,
                   .version = ZIP64_VERSION,
                   .disk_entries = zip->entries.count,
                   .entries = zip->entries.count,
                   .directory_size = out.count,
                   .directory_offset = zip->written};
    Locator locator = {LOCATOR_MAGIC, 0, zip->written + out.count, 1};
    End end = {END_MAGIC, 0, 0, UINT16_MAX, UINT16_MAX, UINT32_MAX, UINT32_MAX};
    ok = ok && buffer_append(&out, &end64, sizeof end64, err) && buffer_append(&out, &locator, sizeof locator, err) &&
         buffer_append(&out, &end, sizeof end, err) && writer_write(writer, out.items, out.count, err);
    memory_free(out.items);
    return ok;
}
