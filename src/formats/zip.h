/* Zip archives without compression. libzip cannot say where an entry's bytes lie, which mapping them needs. */
#pragma once

#include "base/name_index.h"
#include "storage/files.h"
#include "storage/writer.h"

typedef struct ZipEntry {
    const char *name;
    int64_t header_offset, size;
    uint32_t checksum;
    bool is_plain; /* neither compressed nor encrypted */
    bool is_checked;
} ZipEntry;

/* It starts as {0}. Call zip_free whatever happens. */
typedef struct Zip {
    LIST(ZipEntry) entries;
    Pool names;
    Mapping file;    /* when reading; borrowed */
    NameIndex index; /* when reading */
    int64_t written; /* when writing */
} Zip;
void zip_free(Zip *zip);

/* Reads the directory. Errors do not name the file. */
bool zip_open(Zip *zip, Mapping file, Error *err);
/* Finds an entry's bytes inside the file, and checks their checksum. */
bool zip_read(Zip *zip, const char *name, Mapping *contents, Error *err);

/* The bytes are aligned for tensors. */
bool zip_write_entry(Zip *zip, Writer *writer, const char *name, const void *bytes, int64_t size, Error *err);
bool zip_write_directory(const Zip *zip, Writer *writer, Error *err);
