#include "formats/table.h"

#include "formats/csv.h"
#include "formats/plain_text.h"
#include "storage/files.h"

#include <ctype.h>
#include <string.h>

/* A title and a few notes may stand above the header. */
enum { HEADER_SEARCH_ROWS = 20 };

static ShortText column_name(const char *text) {
    ShortText name = short_text("%s", text);
    for (char *c = name.s; *c; c++) {
        if (*c & 0x80) *c = '?'; /* the cut may have split a character */
        *c = (char)(*c == ' ' || *c == '-' ? '_' : tolower(*c));
    }
    return name;
}

/* Takes over the value. */
static bool put_cell(json_t *record, const char *column, json_t *value, Error *err) {
    ShortText name = column_name(column);
    if (!json_object_get(record, name.s))
        return json_object_set_new(record, name.s, value) == 0 || json_out_of_memory(err);
    json_decref(value);
    fail(err, REEL_BAD_INPUT, "a row gives \"%s\" twice", name.s);
    return advise(err, "remove or rename one of the two");
}

/* Takes over the record, which may be NULL after a failed allocation. */
static bool add_record(json_t *records, json_t *record, bool ok, Error *err) {
    if (ok && (!record || (json_object_size(record) && json_array_append(records, record) != 0)))
        ok = json_out_of_memory(err);
    json_decref(record);
    return ok;
}

static bool is_header(const Strings *cells, const TableForm *form) {
    for (int64_t i = 0; i < cells->count; i++)
        for (const char *const *key = form->key_columns; *key; key++)
            if (text_equal(column_name(cells->items[i]).s, *key)) return true;
    return false;
}

/* Leaves the reader just after the header. A header of one column leaves no delimiter, since the commas in
 * the rows below it can only be text. */
static bool find_header(Csv *csv, const TableForm *form, Error *err) {
    for (int row = 0; row < HEADER_SEARCH_ROWS && *csv->at; row++) {
        const char *start = csv->at;
        int64_t line = csv->line;
        for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
            *csv = (Csv){start, *delimiter, line, .fields = csv->fields};
            bool ok = csv_next(csv, err);
            if (!ok && err->status != REEL_BAD_INPUT) return false;
            if (!ok || !is_header(&csv->fields, form)) continue;
            if (csv->fields.count == 1) csv->delimiter = 0;
            return true;
        }
        csv->at = start + strcspn(start, "\n");
        csv->at += *csv->at != 0;
        csv->line = line + 1;
    }
    fail(err, REEL_BAD_INPUT, "no header with a column \"%s\" was found", form->key_columns[0]);
    return advise(err, "name the columns in the first row");
}

static bool fill_record(const Csv *csv, const Strings *header, json_t *record, Error *err) {
    for (int64_t i = 0; i < csv->fields.count; i++) {
        const char *cell = csv->fields.items[i];
        if (!*cell || (i < header->count && !*header->items[i])) continue;
        if (i >= header->count) {
            fail(err, REEL_BAD_INPUT, "line %" PRId64 " has more cells than the header has columns", csv->line - 1);
            return advise(err, "put quotes around a text that holds '%c'", csv->delimiter);
        }
        if (!put_cell(record, header->items[i], json_string(cell), err)) return false;
    }
    return true;
}

static bool repeats(const Strings *cells, const Strings *header) {
    bool same = cells->count == header->count;
    for (int64_t i = 0; same && i < cells->count; i++) same = text_equal(cells->items[i], header->items[i]);
    return same;
}

static bool read_csv(const char *text, const TableForm *form, json_t *records, Error *err) {
    Csv csv = {text, .line = 1};
    bool ok = find_header(&csv, form, err);
    Strings header = csv.fields;
    csv.fields = (Strings){0};
    while (ok && *csv.at) {
        json_t *record = json_object();
        /* Pasting repeats headers, and brings Markdown's fences along. */
        bool is_fence = text_starts_with(csv.at, "```");
        ok = csv_next(&csv, err) &&
             (is_fence || repeats(&csv.fields, &header) || fill_record(&csv, &header, record, err));
        ok = add_record(records, record, ok, err);
    }
    strings_free(&header);
    csv_free(&csv);
    return ok;
}

static bool add_object(json_t *object, json_t *records, Error *err) {
    if (!json_is_object(object)) {
        fail(err, REEL_BAD_INPUT, "row %zu is not an object", json_array_size(records) + 1);
        return advise(err, "write each row as {\"COLUMN\": VALUE, ...}");
    }
    json_t *record = json_object(), *value;
    const char *column;
    bool ok = true;
    json_object_foreach(object, column, value) {
        if (ok && !json_is_null(value)) ok = put_cell(record, column, json_incref(value), err);
    }
    return add_record(records, record, ok, err);
}

static bool read_json(const char *text, int64_t size, json_t *records, Error *err) {
    json_t *root = json_parse(text, size, err);
    json_t *rows = json_is_array(root) ? root : json_object_get(root, "data");
    bool ok = root && (json_is_array(rows) || add_object(root, records, err));
    for (size_t i = 0; ok && i < json_array_size(rows); i++) ok = add_object(json_array_get(rows, i), records, err);
    json_decref(root);
    return ok;
}

static bool read_json_lines(const char *text, json_t *records, Error *err) {
    for (int64_t line = 1; *text; line++) {
        size_t length = strcspn(text, "\n");
        if (strspn(text, " \t") < length && !read_json(text, (int64_t)length, records, err))
            return fail_within(err, "line %" PRId64, line);
        text += length + (text[length] != 0);
    }
    return true;
}

/* Indented JSON ends its first line with an opening bracket or a comma. */
static bool starts_with_whole_object(const char *text) {
    text += strspn(text, " \t\n");
    size_t length = strcspn(text, "\n");
    const char *next = text + length + strspn(text + length, " \t\n");
    while (length && text[length - 1] == ' ') length--;
    return *text == '{' && text[length - 1] == '}' && *next == '{';
}

static bool read_records(const char *path, const Buffer *text, const TableForm *form, json_t *records, Error *err) {
    const char *start = text->items ? text->items : "";
    if (!path_has_extension(path, ".json") && !path_has_extension(path, ".jsonl"))
        return read_csv(start, form, records, err);
    return starts_with_whole_object(start) ? read_json_lines(start, records, err)
                                           : read_json(start, text->count, records, err);
}

json_t *table_read(const char *path, TableForm form, const Observer *observer, Error *err) {
    if (path_has_extension(path, ".parquet") || path_has_extension(path, ".arrow") ||
        path_has_extension(path, ".xlsx")) {
        error_set(err, REEL_BAD_INPUT, "%s: reel does not read %s files", path, path_extension(path));
        error_set_remedy(err, "save the table as CSV or JSON");
        return NULL;
    }
    Buffer text = {0};
    json_t *records = json_array();
    bool ok = (records || json_out_of_memory(err)) && plain_text_read(path, form.most_bytes, &text, observer, err) &&
              (read_records(path, &text, &form, records, err) || fail_within(err, "%s", path));
    memory_free(text.items);
    if (ok) return records;
    json_decref(records);
    return NULL;
}
