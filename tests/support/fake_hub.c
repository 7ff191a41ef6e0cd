#include "support/fake_stores.h"

#ifdef REEL_WITH_NETWORK

#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_lfs(const Stored *file) { return text_ends_with(file->name, ".safetensors"); }

static ShortText tag_of(const Stored *file) {
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned size;
    ShortText tag = {""}, header = short_text("blob %" PRId64, file->size);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_DigestInit(context, is_lfs(file) ? EVP_sha256() : EVP_sha1());
    if (!is_lfs(file)) EVP_DigestUpdate(context, header.s, strlen(header.s) + 1);
    EVP_DigestUpdate(context, file->bytes, (size_t)file->size);
    EVP_DigestFinal(context, hash, &size);
    EVP_MD_CTX_free(context);
    for (unsigned i = 0; i < size; i++) snprintf(tag.s + 2 * i, 3, "%02x", hash[i]);
    return tag;
}

static void refuse(Reply *reply, int status, const char *code) {
    reply->status = status;
    reply_header(reply, "X-Error-Code: %s", code);
}

static void list(const FakeStore *hub, const char *revision, Reply *reply) {
    if (!text_equal(revision, "main") && !text_equal(revision, "refs/pr/1") && !text_equal(revision, hub->commit)) {
        refuse(reply, 404, "RevisionNotFound");
        return;
    }
    json_t *siblings = json_array(), *listing = json_pack("{ss so}", "sha", hub->commit, "siblings", siblings);
    for (const Stored *file = hub->files; file < hub->files + STORED_LIMIT; file++)
        if (file->bytes) json_array_append_new(siblings, json_pack("{ss}", "rfilename", file->name));
    reply_json(reply, 200, listing);
}

/* As on the real Hub, a plain file is redirected within the host, and an LFS file to another. */
static void resolve(const FakeStore *hub, const Stored *file, const Request *request, Reply *reply) {
    bool leaves = is_lfs(file) && hub->lfs_host;
    reply->status = leaves ? 302 : 307;
    reply_header(reply, "Location: %s%s/files/%d", leaves ? "http://" : "", leaves ? hub->lfs_host : "",
                 (int)(file - hub->files));
    if (!leaves || !text_equal(request->method, "HEAD")) return;
    reply_header(reply, "X-Linked-Etag: \"%s\"", tag_of(file).s);
    reply_header(reply, "X-Linked-Size: %" PRId64, file->size);
    reply_header(reply, "ETag: W/\"of-the-redirect\"");
}

static void send_file(void *user, const Request *request, Reply *reply) {
    const FakeStore *hub = user;
    const Stored *file = &hub->files[strtol(path_name(request->path), NULL, 10)];
    reply_header(reply, "etag: W/\"%s\"", hub->tag ? hub->tag : tag_of(file).s);
    reply_bytes(reply, request, file->bytes, file->size);
}

static void handle(void *user, const Request *request, Reply *reply) {
    FakeStore *hub = user;
    const char *revision = strstr(request->path, "s/org/name/revision/");
    ShortText before_name = short_text("/org/name/resolve/%s/", hub->commit);
    const char *name = strstr(request->path, before_name.s);
    const Stored *file = name ? fake_find(hub, name + strlen(before_name.s)) : NULL;
    if (revision)
        list(hub, revision + strlen("s/org/name/revision/"), reply);
    else if (text_starts_with(request->path, "/api/"))
        refuse(reply, 401, "RepoNotFound");
    else if (!fake_admits(hub, request))
        refuse(reply, *request_header(request, "Authorization").s ? 403 : 401, "GatedRepo");
    else if (text_starts_with(request->path, "/files/"))
        send_file(hub, request, reply);
    else if (file)
        resolve(hub, file, request, reply);
    else
        refuse(reply, 404, "EntryNotFound");
}

FakeStore *fake_hub_start(void) {
    FakeStore *hub = fake_start(handle);
    hub->commit = "1111111111111111111111111111111111111111";
    return hub;
}

Server *fake_hub_add_lfs_host(FakeStore *hub) {
    Server *server = server_start(send_file, hub);
    hub->lfs_host = server_host(server);
    return server;
}

#endif
