#include "data/tally.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum { MOST_NAMES = 20 };

void tally_add(Tally *tally, const char *name) {
    size_t used = strlen(tally->names), room = sizeof tally->names - used;
    tally->count++;
    if (tally->named && (tally->named == MOST_NAMES || strlen(name) + sizeof ", " > room)) return;
    snprintf(tally->names + used, room, "%s%s", tally->named++ ? ", " : "", name);
}

void tally_warn(const Tally *tally, const Observer *observer, const char *what) {
    if (!tally->count) return;
    int64_t unnamed = tally->count - tally->named;
    tell(observer, REEL_WARNING, "%s (%s): %s%s", what, count_text(tally->count).s, tally->names,
         unnamed ? short_text(" and %s more", count_text(unnamed).s).s : "");
}
