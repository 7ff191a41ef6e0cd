/* Tar archives without compression: ustar, GNU and pax. libarchive cannot say where a member's bytes lie, which
 * reading them in place needs. */
#pragma once

#include "storage/files.h"

typedef struct TarMember {
    const char *name; /* NULL past the last */
    int64_t offset, size;
} TarMember;

/* Set `file`, which is borrowed, and leave the rest zero. */
typedef struct Tar {
    Mapping file;
    int64_t at;
    Pool names;
} Tar;

/* Gives the next regular file. Errors give the offset of the damage, but not the archive's name. */
bool tar_next(Tar *tar, TarMember *member, Error *err);
void tar_free(Tar *tar);
