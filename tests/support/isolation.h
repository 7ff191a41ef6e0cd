/* Keeps tests away from every network, and from the user's caches and credentials. */
#pragma once

/* Turns offline mode on, and points each endpoint at a loopback port that this process holds and never serves.
 * The support library calls it before each test. */
void isolate_environment(void);
/* Points each endpoint at `host`, such as 127.0.0.1:4000. */
void point_endpoints_at(const char *host);
/* Binds a new socket to a free port of 127.0.0.1, and returns the port. */
int bind_loopback(int *descriptor);
