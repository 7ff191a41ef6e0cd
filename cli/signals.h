/* The first SIGINT, SIGTERM or SIGHUP asks the command to stop; a second one ends the program at once. */
#pragma once

/* Also keeps a closed pipe or a file size limit from killing a run: both become failed writes. */
void signals_watch(void);
/* The number of the signal that asked to stop, or 0. */
int signals_received(void);
