#include "runtime/device.h"

Device *device_new(Backend *backend, Error *err) {
    if (!backend) return NULL;
    Device *device = NEW(Device, 1, err);
    if (device)
        device->backend = backend;
    else
        backend->free(backend);
    return device;
}

bool device_reserve(Device *device, int64_t bytes, Error *err) {
    if (device->arena && bytes <= device->arena_bytes) return true;
    device_trim(device);
    device->arena = device->backend->allocate(device->backend, MAX(bytes, MEMORY_ALIGNMENT), err);
    device->arena_bytes = device->arena ? bytes : 0;
    return device->arena != NULL;
}

void device_trim(Device *device) {
    device->backend->release(device->backend, device->arena);
    device->arena = NULL;
    device->arena_bytes = 0;
}

void device_free(Device *device) {
    if (!device) return;
    device_trim(device);
    device->backend->free(device->backend);
    memory_free(device);
}
