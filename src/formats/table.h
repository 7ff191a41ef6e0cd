/* Files of records: CSV as spreadsheets save it, and JSON. */
#pragma once

#include "base/observer.h"
#include "formats/json.h"

typedef struct TableForm {
    const char *const *key_columns; /* ends with NULL; a CSV's header is the first row that names one of them */
    int64_t most_bytes;
} TableForm;

/* Returns an array of objects. Their keys are the columns' names in lower case, with `_` for spaces and dashes. Empty
 * rows, empty cells and nulls are left out.
 *
 * A .json or .jsonl file holds an array of objects, an object whose "data" is one, or an object on each line. Any other
 * is CSV, with the comma, semicolon, tab or bar that its header uses; its values are trimmed texts. */
json_t *table_read(const char *path, TableForm form, const Observer *observer, Error *err);
