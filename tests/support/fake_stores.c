#include "support/fake_stores.h"

#include "support/isolation.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

static void free_store(void *context) {
    Store *store = context;
    store_remove(store, "*");
    free(store->upload.bytes);
}

Store *store_start(Handler *handler) {
    Store *store = test_memory(sizeof *store);
    test_defer(free_store, store);
    store->server = server_start(handler, store);
    point_endpoints_at(server_host(store->server));
    unsetenv("HF_HUB_OFFLINE");
    setenv("XDG_CACHE_HOME", test_path("cache"), 1);
    return store;
}

bool store_admits(const Store *store, const Request *request) {
    return !store->token ||
           text_equal(request_header(request, "Authorization").s, short_text("Bearer %s", store->token).s);
}

Stored *stored_find(Store *store, const char *name) {
    for (Stored *file = store->files; file < store->files + STORED_LIMIT; file++)
        if (file->bytes && text_equal(file->name, name)) return file;
    return NULL;
}

void store_put(Store *store, const char *name, const void *bytes, int64_t size) {
    Stored *file = stored_find(store, name);
    for (int i = 0; !file && i < STORED_LIMIT; i++)
        if (!store->files[i].bytes) file = &store->files[i];
    assert(file);
    free(file->bytes);
    *file = (Stored){"", calloc((size_t)size + 1, 1), size, ++store->generation};
    snprintf(file->name, sizeof file->name, "%s", name);
    if (size) memcpy(file->bytes, bytes, (size_t)size);
}

void store_put_text(Store *store, const char *name, const char *text) {
    store_put(store, name, text, (int64_t)strlen(text));
}

void store_put_folder(Store *store, const char *prefix, const char *folder) {
    Strings names = {0};
    OK(folder_walk(folder, &names, &test_error) && names.count);
    for (int64_t i = 0; i < names.count; i++) {
        Mapping file = contents_of(test_format("%s/%s", folder, names.items[i]));
        store_put(store, test_format("%s%s", prefix, names.items[i]), file.bytes, file.size);
    }
    strings_free(&names);
}

void store_remove(Store *store, const char *pattern) {
    for (Stored *file = store->files; file < store->files + STORED_LIMIT; file++) {
        if (fnmatch(pattern, file->name, 0) != 0) continue;
        free(file->bytes);
        *file = (Stored){""};
    }
}
