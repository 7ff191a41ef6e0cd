#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(Error *err, ReelStatus status, const char *format, ...) {
    /* The arguments may point into the old cause. */
    Error fresh = {.status = status};
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.cause, sizeof fresh.cause, format, args);
    va_end(args);
    *err = fresh;
}

void error_set_remedy(Error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->remedy, sizeof err->remedy, format, args);
    va_end(args);
}

void error_prefix(Error *err, const char *format, ...) {
    char context[sizeof err->cause], joined[2 * sizeof err->cause + 2];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    /* A long path gives way to the cause, but keeps at least a quarter of the room. */
    int room = (int)sizeof err->cause, kept = MAX(room / 4, room - (int)(strlen(err->cause) + sizeof ": "));
    snprintf(joined, sizeof joined, "%.*s: %s", kept, context, err->cause);
    memcpy(err->cause, joined, sizeof err->cause - 1);
    err->cause[sizeof err->cause - 1] = 0;
}
