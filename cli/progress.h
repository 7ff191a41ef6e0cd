/* Progress with the time left: one redrawn bar on a terminal, and a plain line now and then elsewhere. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { PROGRESS_TASKS = 8, PROGRESS_LINE_BYTES = 512 };

typedef struct ProgressTask {
    char name[64];
    int64_t done, total;
    int64_t first_done; /* a resumed task starts above 0 */
    double started, updated, shown;
    bool awaits_end; /* its latest line showed it unfinished */
} ProgressTask;

/* Start with {out, columns}. Tasks may interleave, as sampling does with training. */
typedef struct Progress {
    FILE *out;
    int columns; /* 0 when `out` is no terminal */
    ProgressTask tasks[PROGRESS_TASKS];
    char bar[PROGRESS_LINE_BYTES]; /* what is on the terminal's last line */
} Progress;

/* `now` is in seconds. A total of 0 or less is unknown. */
void progress_update(Progress *progress, double now, const char *name, int64_t done, int64_t total, const char *detail);
/* Call these around any other output. */
void progress_hide(const Progress *progress);
void progress_show(const Progress *progress);
