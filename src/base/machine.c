#include "base/machine.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* The number in place `position` after `label` at the start of a line, or 0. */
static int64_t read_number(const char *path, const char *label, int position) {
    FILE *file = fopen(path, "re");
    int64_t number = 0;
    for (char line[256]; file && fgets(line, sizeof line, file);) {
        if (strncmp(line, label, strlen(label)) != 0) continue;
        char *at = line + strlen(label);
        for (int i = 0; i <= position; i++) number = strtoll(at, &at, 10);
        break;
    }
    if (file) (void)fclose(file);
    return number;
}

int64_t machine_granted_cores(void) {
    int64_t quota = read_number("/sys/fs/cgroup/cpu.max", "", 0), period = read_number("/sys/fs/cgroup/cpu.max", "", 1);
    return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

int64_t machine_free_bytes(void) {
    int64_t available = read_number("/proc/meminfo", "MemAvailable:", 0) * 1024;
    int64_t granted = read_number("/sys/fs/cgroup/memory.max", "", 0);
    if (available <= 0) available = INT64_MAX / 2;
    return granted > 0 ? MIN(available, granted - read_number("/sys/fs/cgroup/memory.stat", "anon ", 0)) : available;
}

/* getrusage's figure can be inherited from the program that started this one, so it is only the fallback. */
int64_t machine_peak_resident_bytes(void) {
    struct rusage usage = {0};
    int64_t kibibytes = read_number("/proc/self/status", "VmHWM:", 0);
    if (!kibibytes && getrusage(RUSAGE_SELF, &usage) == 0) kibibytes = usage.ru_maxrss;
    return kibibytes * 1024;
}

int64_t machine_usable_cores(void) {
    int64_t visible = omp_get_max_threads(), granted = machine_granted_cores();
    return granted ? MIN(visible, granted) : visible;
}
