#include "train/metrics_file.h"

#include "formats/json.h"
#include "storage/files.h"
#include "storage/writer.h"

#include <math.h>
#include <string.h>

#define LINE_START "{\"step\": "

/* Real lines have a few hundred bytes. */
enum { LINE_LIMIT = 1 << 20 };

struct MetricsFile {
    Writer *writer;
    bool is_stream;
    Buffer run_name; /* as JSON */
    int64_t step;
    json_t *scalars; /* those of `step` */
    bool is_behind;  /* the file lacks some of them */
    Buffer line;
    int64_t line_start, size;
};

static bool is_blank(const char *text, int64_t size) {
    /* strchr also finds the NULs that a power cut leaves at the end of a file. */
    while (size > 0 && strchr(" \t\r\n", text[size - 1])) size--;
    return size == 0;
}

/* What a kill in the middle of a write leaves. */
static bool is_torn(const char *line, int64_t size) {
    size_t written = strnlen(line, size);
    return line[size - 1] != '\n' && memcmp(line, LINE_START, MIN(written, strlen(LINE_START))) == 0 &&
           !memchr(line, '}', written);
}

/* Gives infinity for a line that holds nothing to keep. */
static bool read_step(const char *line, int64_t size, double *step, Error *err) {
    *step = INFINITY;
    if (size >= 3 && memcmp(line, "\xEF\xBB\xBF", 3) == 0) line += 3, size -= 3;
    if (is_blank(line, size) || is_torn(line, size)) return true;
    if (size > LINE_LIMIT) return fail(err, REEL_BAD_INPUT, "a line is too long");
    json_t *record = json_parse(line, size, err);
    if (!record) return false;
    const json_t *number = json_object_get(record, "step");
    bool ok = json_is_number(number) && json_object_get(record, "run_name");
    *step = json_number_value(number);
    json_decref(record);
    return ok || fail(err, REEL_BAD_INPUT, "a line has no step or no run_name");
}

/* Walks back from the end, so it checks every line that is dropped, and a long run resumes at once. */
static bool find_end_of_kept(Mapping old, int64_t first_step, int64_t *end, Error *err) {
    const char *text = (const char *)old.bytes;
    for (*end = old.size; *end > 0;) {
        const char *line_feed = memrchr(text, '\n', *end - 1);
        int64_t start = line_feed ? line_feed + 1 - text : 0;
        double step = 0;
        if (!read_step(text + start, *end - start, &step, err)) return false;
        if (step < (double)first_step) break;
        *end = start;
    }
    return true;
}

static bool open_writer(MetricsFile *file, const char *path, int64_t first_step, Error *err) {
    Mapping old = {0};
    file->is_stream = path_is_stream(path);
    if (!file->is_stream && path_exists(path) && !file_map(path, &old, err)) return fail_within(err, "metrics_file");
    bool ok = find_end_of_kept(old, first_step, &file->size, err);
    bool lacks_line_feed = ok && file->size > 0 && old.bytes[file->size - 1] != '\n';
    file_unmap(&old);
    if (!ok && err->status == REEL_BAD_INPUT) {
        fail(err, REEL_BAD_INPUT, "metrics_file: %s holds something other than a run's metrics", path);
        return advise(err, "choose another metrics_file, or remove that one");
    }
    file->writer = ok ? writer_append(path, file->is_stream ? -1 : file->size, err) : NULL;
    file->size += lacks_line_feed;
    return file->writer && writer_write(file->writer, "\n", lacks_line_feed, err);
}

MetricsFile *metrics_file_open(const MetricsOptions *options, Error *err) {
    MetricsFile *file = NEW(MetricsFile, 1, err);
    if (!file) return NULL;
    file->step = -1;
    file->scalars = json_object();
    if ((file->scalars || json_out_of_memory(err)) && json_append_text(&file->run_name, options->run_name, err) &&
        open_writer(file, options->metrics_file, options->first_step, err))
        return file;
    metrics_file_free(file);
    return NULL;
}

static bool write_line(MetricsFile *file, Error *err) {
    if (!file->is_behind) return true;
    Buffer *line = &file->line;
    line->count = 0;
    /* 15 digits hold any float32, and show 0.0001 as that. */
    bool ok =
        buffer_format(line, err, LINE_START "%" PRId64 ", \"run_name\": %s, ", file->step, file->run_name.items) &&
        json_append(line, file->scalars, JSON_EMBED | JSON_REAL_PRECISION(15), err) &&
        buffer_append(line, "}\n", 2, err) &&
        (file->is_stream || file->size == file->line_start || writer_cut(file->writer, file->line_start, err));
    if (!ok) return false;
    file->size = file->line_start + line->count;
    file->is_behind = !writer_write(file->writer, line->items, line->count, err);
    return !file->is_behind;
}

bool metrics_file_log(MetricsFile *file, int64_t step, const Scalar *scalars, int64_t count, Error *err) {
    if (step != file->step) {
        if (!write_line(file, err)) return false;
        json_object_clear(file->scalars);
        file->step = step;
        file->line_start = file->size;
    }
    for (int64_t i = 0; i < count; i++) {
        json_t *value = isfinite(scalars[i].value) ? json_real(scalars[i].value) : json_null();
        if (json_object_set_new(file->scalars, scalars[i].name, value) != 0) return json_out_of_memory(err);
        file->is_behind = true;
    }
    return file->is_stream || write_line(file, err);
}

bool metrics_file_flush(MetricsFile *file, Error *err) {
    return write_line(file, err) && writer_sync(file->writer, err);
}

void metrics_file_free(MetricsFile *file) {
    if (!file) return;
    writer_free(file->writer);
    json_decref(file->scalars);
    memory_free(file->run_name.items);
    memory_free(file->line.items);
    memory_free(file);
}
