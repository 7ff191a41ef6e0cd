/* The rows of a JSON or JSONL file. Its records are parsed one at a time, whatever stands around them. */
#include "data/layouts/mix.h"
#include "data/layouts/table.h"
#include "formats/json.h"

#include <string.h>

/* Of a list, the first; of Hugging Face's file object, its path. pandas writes NaN for a missing text. */
static const char *text_in(const json_t *value) {
    if (json_is_array(value)) value = json_array_get(value, 0);
    if (json_is_object(value)) value = json_object_get(value, "path");
    const char *text = json_string_value(value);
    return text && !text_equal(text, "NaN") ? text : "";
}

void row_offer_all(Row *row, const ListingOptions *options, json_t *object) {
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) row_offer(row, options, name, text_in(value));
}

static bool add_record(Table *table, json_t *record, int64_t line, Error *err) {
    Row row = {0};
    if (json_is_string(record)) row = (Row){{"each item"}, {json_string_value(record)}};
    row_offer_all(&row, &table->walk->options, record);
    return table_add_row(table, &row, line, err);
}

/* Each of a clip's captions makes a sample. */
static bool add_caption_map(Table *table, json_t *map, int64_t line, Error *err) {
    const char *name;
    json_t *value;
    table->only_captions = true;
    json_object_foreach(map, name, value) {
        for (size_t i = 0; i < MAX(json_array_size(value), 1); i++) {
            Row row = {{"the keys", "the values"},
                       {name, text_in(json_is_array(value) ? json_array_get(value, i) : value)}};
            row_offer_all(&row, &table->walk->options, value);
            if (!table_add_row(table, &row, line, err)) return false;
        }
    }
    return true;
}

/* The list in {"data": [...]}, under any name. */
static json_t *wrapped_records(const Table *table, json_t *object) {
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        Row row = {0};
        row_offer_all(&row, &table->walk->options, json_array_get(value, 0));
        if (row.names[ROLE_CLIP]) return value;
    }
    return NULL;
}

static bool add_value(Table *table, json_t *value, int64_t line, Error *err) {
    json_t *entries = json_object_get(value, "datasets");
    if (json_is_array(entries)) {
        table->is_mix = true;
        return table->probes || mix_read(table->walk, table->folder, entries, err);
    }
    Row row = {0};
    row_offer_all(&row, &table->walk->options, value);
    if (row.names[ROLE_CLIP] || !json_object_size(value)) return add_record(table, value, line, err);
    json_t *records = wrapped_records(table, value);
    for (size_t i = 0; i < json_array_size(records); i++)
        if (!add_record(table, json_array_get(records, i), line, err)) return false;
    if (records) return true;
    bool maps = clip_kind_of_name(json_object_iter_key(json_object_iter(value))) != CLIP_NONE;
    return (maps ? add_caption_map : add_record)(table, value, line, err);
}

/* Where the object or the string at `at` ends, or the text does. */
static const char *value_end(const char *at) {
    int64_t depth = 0;
    bool quoted = false;
    do {
        if (*at == '"') quoted = !quoted;
        if (*at == '\\' && at[1])
            at++;
        else if (!quoted)
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    } while (*++at && (quoted ? *at != '\n' : depth > 0));
    return at;
}

/* A comma before a closing bracket, which editing by hand leaves behind, counts as a space. */
static json_t *parse_record(const char *start, const char *end, Error *err) {
    char *text = text_format(err, "%.*s", (int)(end - start), start);
    for (char *at = text; at && *at; at = *at == '"' ? (char *)value_end(at) : at + 1) {
        const char *next = *at == ',' ? at + 1 + strspn(at + 1, " \t\n") : "";
        if (*next == '}' || *next == ']') *at = ' ';
    }
    json_t *value = text ? json_parse(text, end - start, err) : NULL;
    memory_free(text);
    return value;
}

static bool read_value(Table *table, const char *at, const char *end, int64_t line, Error *err) {
    json_t *value = parse_record(at, end, err);
    bool ok = (value || fail_within(err, "the record that starts on line %" PRId64, line)) &&
              may_go_on(table->walk->options.observer, err) && add_value(table, value, line, err);
    json_decref(value);
    return ok;
}

bool json_rows_read(Table *table, const char *text, Error *err) {
    int64_t line = 1;
    bool in_list = false;
    for (const char *at = text, *end; *at && table_wants_more(table); at = end) {
        end = at + 1;
        if (*at == '{' || (*at == '"' && in_list)) {
            end = value_end(at);
            if (!read_value(table, at, end, line, err)) return false;
        } else if (*at == '#' || text_starts_with(at, "//") || text_starts_with(at, "```")) {
            end = at + strcspn(at, "\n");
        } else if (*at == (in_list ? ']' : '[')) {
            in_list = !in_list;
        } else if (!strchr(" \t\n,\x1E", *at)) {
            fail(err, REEL_BAD_INPUT, "line %" PRId64 " holds something that is not a JSON object", line);
            return advise(err, "write each clip as {\"video\": \"a.mp4\", \"caption\": \"...\"}");
        }
        for (; at < end; at++) line += *at == '\n';
    }
    if (!in_list || !table_wants_more(table)) return true;
    fail(err, REEL_BAD_INPUT, "it is cut off: its list is still open at line %" PRId64, line);
    return advise(err, "write or copy it again");
}
