/* Stands in for NVML. STANDIN_NVML lists its GPUs ("86 90") in the order of the bus, where 4 is one that
 * may not be used. GPU i has the UUID GPU-i0f, and the MIG instance MIG-i. As the real one does, it leaves a thread. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { uninitialized = 1, no_permission = 4, not_found = 6, driver_not_loaded = 9 };

static int initialized, count, gpus[16], instances[16];

static void *linger(void *unused) {
    for (;;) pause();
    return unused;
}

int nvmlInit_v2(void) {
    char *at = getenv("STANDIN_NVML");
    pthread_t thread;
    if (!at) return driver_not_loaded;
    for (count = 0; *at && count < 16; count++) gpus[count] = (int)strtol(at, &at, 10);
    initialized = 1;
    return pthread_create(&thread, NULL, linger, NULL);
}

int nvmlShutdown(void) { return initialized = 0; }

int nvmlDeviceGetCount_v2(unsigned *out) {
    *out = (unsigned)count;
    return initialized ? 0 : uninitialized;
}

/* Handles are pointers, to catch a caller that cuts them to 32 bits. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, int **device) {
    *device = &gpus[index];
    return gpus[index] == no_permission ? no_permission : 0;
}

int nvmlDeviceGetUUID(int *device, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%d0f", (int)(device - gpus));
    return 0;
}

int nvmlDeviceGetCudaComputeCapability(int *device, int *major, int *minor) {
    *major = *device / 10;
    *minor = *device % 10;
    return 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, int **instance) {
    int index;
    if (sscanf(uuid, "MIG-%d", &index) != 1 || index >= count) return not_found;
    *instance = &instances[index];
    return 0;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(int *instance, int **device) {
    *device = &gpus[instance - instances];
    return 0;
}
