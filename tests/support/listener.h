/* An observer that keeps what it is told. */
#pragma once

#include "base/observer.h"
#include "support/test.h"

typedef struct Listener {
    Observer observer;
    const char *heard; /* every message, a line each */
    int64_t warnings;
    int64_t progress_reports, stop_after; /* it asks to stop after that many reports; 0 is never */
} Listener;

/* It lives until the test ends. */
Listener *listener_new(void);

#define HEARD(listener, words) listener_expect(__FILE__, __LINE__, listener, words)
void listener_expect(const char *file, int line, const Listener *listener, const char *words);
