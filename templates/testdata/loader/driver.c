/* Stands in for NVIDIA's driver. STANDIN_GPUS lists its GPUs ("86 90"), and
 * STANDIN_STATUS is what cuInit returns. STANDIN_ANNOUNCE reports the loading. */
#include <stdio.h>
#include <stdlib.h>

enum { invalid_value = 1, not_initialized = 3, invalid_device = 101, first_handle = 1000 };

static int initialized, count, gpus[256];

__attribute__((constructor)) static void announce(void) {
    if (getenv("STANDIN_ANNOUNCE")) fputs("driver\n", stderr);
}

int cuInit(unsigned flags) {
    char *at = getenv("STANDIN_GPUS"), *status = getenv("STANDIN_STATUS");
    if (flags) return invalid_value;
    if (status) return atoi(status);
    for (count = 0; at && *at && count < 256; count++) gpus[count] = (int)strtol(at, &at, 10);
    initialized = 1;
    return 0;
}

int cuDeviceGetCount(int *out) {
    *out = count;
    return initialized ? 0 : not_initialized;
}

/* Handles differ from ordinals, to catch a loader that confuses them. */
int cuDeviceGet(int *device, int ordinal) {
    *device = first_handle + ordinal;
    return ordinal < count ? 0 : invalid_device;
}

/* A GPU numbered 0 has fallen off the bus. */
int cuDeviceGetAttribute(int *out, int attribute, int device) {
    int i = device - first_handle;
    if (i < 0 || i >= count || !gpus[i]) return invalid_device;
    *out = attribute == 75 ? gpus[i] / 10 : gpus[i] % 10;
    return attribute == 75 || attribute == 76 ? 0 : invalid_value;
}
