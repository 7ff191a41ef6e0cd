/* A function that can fail returns false (or NULL) and fills an Error. The fillers here all return false. */
#pragma once

#include "base/common.h"
#include "reel/status.h"

typedef ReelError Error;

void error_set(Error *err, ReelStatus status, const char *format, ...) PRINTF_LIKE(3);
void error_set_remedy(Error *err, const char *format, ...) PRINTF_LIKE(2);
void error_prefix(Error *err, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_false(void) { return false; }

/* Macros, so that static analysis sees the false. `fail` also clears the remedy. */
#define fail(...) (error_set(__VA_ARGS__), error_false())
#define advise(...) (error_set_remedy(__VA_ARGS__), error_false())
/* Puts "CONTEXT: " in front of the cause. */
#define fail_within(...) (error_prefix(__VA_ARGS__), error_false())
