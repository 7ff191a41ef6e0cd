#include "progress.h"

#include <inttypes.h>
#include <string.h>

enum { BAR_CELLS = 20, NARROW_BAR_CELLS = 8, NARROW_COLUMNS = 80 };
static const double BAR_SECONDS = 0.1, LINE_SECONDS = 10, KEPT_BAR_SECONDS = 1;

typedef struct Piece {
    char s[64];
} Piece;

static bool is_finished(const ProgressTask *task) { return task->total > 0 && task->done >= task->total; }

/* A new task takes the place of the one that was updated longest ago. */
static ProgressTask *find_task(Progress *progress, const char *name, double now) {
    ProgressTask *oldest = progress->tasks;
    for (ProgressTask *task = progress->tasks; task < progress->tasks + PROGRESS_TASKS; task++) {
        if (*task->name && strncmp(task->name, name, sizeof task->name - 1) == 0) return task;
        if (*oldest->name && (!*task->name || task->updated < oldest->updated)) oldest = task;
    }
    *oldest = (ProgressTask){.done = INT64_MAX, .shown = now - 2 * LINE_SECONDS};
    snprintf(oldest->name, sizeof oldest->name, "%s", name);
    return oldest;
}

static Piece duration_text(const char *before, double seconds, const char *after) {
    int64_t whole = seconds < 1e9 ? (int64_t)(seconds + 0.5) : 1000000000;
    int hours = (int)(whole / 3600), minutes = (int)(whole / 60 % 60), rest = (int)(whole % 60);
    Piece text;
    if (hours)
        snprintf(text.s, sizeof text.s, "%s%d:%02d:%02d%s", before, hours, minutes, rest, after);
    else
        snprintf(text.s, sizeof text.s, "%s%d:%02d%s", before, minutes, rest, after);
    return text;
}

static Piece time_text(const ProgressTask *task) {
    double elapsed = task->updated - task->started;
    if (task->done == task->first_done || task->total <= 0) return (Piece){{0}};
    if (is_finished(task)) return duration_text(" in ", elapsed, "");
    double left = elapsed * (double)(task->total - task->done) / (double)(task->done - task->first_done);
    return duration_text(", ", left, " left");
}

static Piece bar_text(const ProgressTask *task, int columns) {
    Piece bar = {":"};
    if (!columns || task->total <= 0) return bar;
    int cells = columns < NARROW_COLUMNS ? NARROW_BAR_CELLS : BAR_CELLS;
    char *at = stpcpy(bar.s, " [");
    for (int i = 1; i <= cells; i++) *at++ = (double)task->done * cells >= (double)task->total * i ? '#' : '-';
    *at = ']';
    return bar;
}

static void format_line(char line[PROGRESS_LINE_BYTES], const ProgressTask *task, int columns, const char *detail) {
    Piece total = {{0}};
    if (task->total > 0) snprintf(total.s, sizeof total.s, "/%" PRId64, task->total);
    snprintf(line, PROGRESS_LINE_BYTES, "%s%s %" PRId64 "%s%s%s%.200s", task->name, bar_text(task, columns).s,
             task->done, total.s, time_text(task).s, *detail ? "  " : "", detail);
    /* A detail may be a file's name, with anything in it. */
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ') *at = ' ';
}

/* A line that wraps cannot be redrawn. No character takes more columns than it has bytes. */
static void cut_to(char *line, size_t columns) {
    if (strlen(line) <= columns) return;
    while (columns && (line[columns] & 0xC0) == 0x80) columns--;
    line[columns] = 0;
}

void progress_hide(const Progress *progress) {
    if (*progress->bar) fputs("\r\033[K", progress->out);
}

void progress_show(const Progress *progress) {
    if (*progress->bar) fprintf(progress->out, "\r%s\033[K", progress->bar);
}

static void draw_bar(Progress *progress, const ProgressTask *task, const char *line) {
    if (is_finished(task)) {
        progress_hide(progress);
        *progress->bar = 0;
        if (task->updated - task->started >= KEPT_BAR_SECONDS) fprintf(progress->out, "%s\n", line);
        return;
    }
    snprintf(progress->bar, sizeof progress->bar, "%s", line);
    cut_to(progress->bar, (size_t)progress->columns - 1);
    progress_show(progress);
}

void progress_update(Progress *progress, double now, const char *name, int64_t done, int64_t total,
                     const char *detail) {
    ProgressTask *task = find_task(progress, name, now);
    if (done < task->done || total != task->total || is_finished(task)) {
        task->first_done = done;
        task->started = now;
    }
    task->done = done;
    task->total = total;
    task->updated = now;
    /* A log wants every training step; logging_steps thins those out. */
    double pause = progress->columns ? BAR_SECONDS : strcmp(name, "step") == 0 ? 0 : LINE_SECONDS;
    bool is_due = now - task->shown >= pause;
    if (!is_due && !(is_finished(task) && task->awaits_end)) return;
    task->shown = now;
    task->awaits_end = !is_finished(task);
    char line[PROGRESS_LINE_BYTES];
    format_line(line, task, progress->columns, detail);
    if (progress->columns)
        draw_bar(progress, task, line);
    else
        fprintf(progress->out, "%s\n", line);
}
