#include "support/listener.h"

#include <string.h>

static void hear(void *user, ReelMessageKind kind, const char *text) {
    Listener *listener = user;
    listener->heard = test_format("%s%s\n", listener->heard, text);
    listener->warnings += kind == REEL_WARNING;
}

static void count_progress(void *user, const char *task, int64_t done, int64_t total, const char *detail) {
    assert_true(*task && detail && done <= total);
    ((Listener *)user)->progress_reports++;
}

static bool has_had_enough(void *user) {
    const Listener *listener = user;
    return listener->stop_after && listener->progress_reports >= listener->stop_after;
}

Listener *listener_new(void) {
    Listener *listener = test_memory(sizeof *listener);
    *listener = (Listener){{listener, hear, count_progress, has_had_enough}, ""};
    return listener;
}

void listener_expect(const char *file, int line, const Listener *listener, const char *words) {
    if (!strstr(listener->heard, words)) test_fail(file, line, "expected \"%s\" among:\n%s", words, listener->heard);
}
