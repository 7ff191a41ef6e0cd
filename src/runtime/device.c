#include "runtime/device.h"

#include "storage/spill.h"

Device *device_new(Backend *backend, Error *err) {
    if (!backend) return NULL;
    Device *device = NEW(Device, 1, err);
    if (device)
        device->backend = backend;
    else
        backend->free(backend);
    return device;
}

static void drop_arena(Device *device) {
    device->backend->release(device->backend, device->arena);
    device->arena = NULL;
    device->arena_bytes = 0;
}

static void drop_paged_arena(Device *device) {
    spill_free(device->paged_arena, device->paged_arena_bytes);
    device->paged_arena = NULL;
    device->paged_arena_bytes = 0;
}

bool device_reserve(Device *device, int64_t bytes, int64_t paged_bytes, Error *err) {
    if (!device->arena || bytes > device->arena_bytes) {
        drop_arena(device);
        if (!(device->arena = device->backend->allocate(device->backend, MAX(bytes, MEMORY_ALIGNMENT), err)))
            return false;
        device->arena_bytes = bytes;
    }
    if (paged_bytes > device->paged_arena_bytes) {
        drop_paged_arena(device);
        if (!(device->paged_arena = spill_new(device->offload_folder, paged_bytes, err))) return false;
        device->paged_arena_bytes = paged_bytes;
    }
    return true;
}

void device_trim(Device *device) {
    drop_arena(device);
    drop_paged_arena(device);
}

void device_free(Device *device) {
    if (!device) return;
    device_trim(device);
    device->backend->free(device->backend);
    memory_free(device);
}
