/* The double of libcuda.so.1; machine.h describes the config. As with the real driver, the set of ordinals is fixed
 * at cuInit and follows CUDA_VISIBLE_DEVICES. cuda.h gives both 46 (used here) and 999 for a prohibited GPU, so
 * callers should accept either.
 */
#include "machine.h"

#include <stdio.h>

/* Values as in cuda.h, repeated so that no toolkit is needed to build. */
#define CUDA_ERRORS(X) \
    X(CUDA_SUCCESS, 0, "no error") \
    X(CUDA_ERROR_INVALID_VALUE, 1, "invalid argument") \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2, "out of memory") \
    X(CUDA_ERROR_NOT_INITIALIZED, 3, "initialization error") \
    X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46, "device busy or unavailable") \
    X(CUDA_ERROR_NO_DEVICE, 100, "no CUDA-capable device is detected") \
    X(CUDA_ERROR_INVALID_DEVICE, 101, "invalid device ordinal") \
    X(CUDA_ERROR_INVALID_CONTEXT, 201, "invalid device context") \
    X(CUDA_ERROR_LAUNCH_FAILED, 719, "unspecified launch failure") \
    X(CUDA_ERROR_MPS_MAX_CLIENTS_REACHED, 808, "too many MPS clients") \
    X(CUDA_ERROR_UNKNOWN, 999, "unknown error")
#define AS_ENUM(name, value, text) name = value,
enum { CUDA_ERRORS(AS_ENUM) };
enum {
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1, CU_DEVICE_ATTRIBUTE_WARP_SIZE = 10,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8, CU_DEVICE_ATTRIBUTE_CLOCK_RATE = 13,
    CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK = 12, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE = 20,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID = 33,
    CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID = 34, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID = 50,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
};
static const int results[] = {
    [DONE] = CUDA_SUCCESS, [BROKEN] = CUDA_ERROR_UNKNOWN,
    [REFUSED] = CUDA_ERROR_DEVICE_UNAVAILABLE, [NO_MEMORY] = CUDA_ERROR_OUT_OF_MEMORY,
};

typedef struct { int refs, primary_refs; } Context; /* one per GPU and process */
static Context contexts[MAX_GPUS], *current;
static int visible[MAX_GPUS], n_visible = -1;

/* ---- Initialisation and device queries ---- */

int cuInit(unsigned flags) {
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (n_visible > 0) return CUDA_SUCCESS;
    chatter();
    n_visible = nvidia_visible(visible);
    return n_visible ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static int lookup(int dev, Gpu **g) {
    if (n_visible <= 0) return CUDA_ERROR_NOT_INITIALIZED;
    if (dev < 0 || dev >= n_visible) return CUDA_ERROR_INVALID_DEVICE;
    *g = &gpus[visible[dev]];
    return touch(visible[dev]) == LOST ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}
/* Declares g, the current state of ordinal dev, or returns the error. */
#define DEVICE(dev) Gpu *g; do { int rc_ = lookup(dev, &g); if (rc_) return rc_; } while (0)
static unsigned clamp32(size_t n) { return n > 0xffffffffu ? 0xffffffffu : (unsigned)n; }

int cuDriverGetVersion(int *version) { *version = 13000; return CUDA_SUCCESS; }
int cuDeviceGetCount(int *count) {
    if (n_visible <= 0) return CUDA_ERROR_NOT_INITIALIZED;
    *count = n_visible;
    return CUDA_SUCCESS;
}
int cuDeviceGet(int *out, int ordinal) { DEVICE(ordinal); *out = ordinal; return CUDA_SUCCESS; }
int cuDeviceGetName(char *s, int len, int dev) { DEVICE(dev); snprintf(s, len, "%s", g->name); return CUDA_SUCCESS; }
int cuDeviceTotalMem_v2(size_t *bytes, int dev) { DEVICE(dev); *bytes = g->total - g->reserved; return CUDA_SUCCESS; }
/* The unsuffixed memory calls are the old ABI, with 32-bit sizes. */
int cuDeviceTotalMem(unsigned *bytes, int dev) { DEVICE(dev); *bytes = clamp32(g->total - g->reserved); return CUDA_SUCCESS; }
int cuDeviceComputeCapability(int *major, int *minor, int dev) {
    DEVICE(dev);
    *major = g->major, *minor = g->minor;
    return CUDA_SUCCESS;
}
int cuDeviceGetPCIBusId(char *s, int len, int dev) {
    DEVICE(dev);
    snprintf(s, len, "%04X:%02X:%02X.0", g->domain, g->bus, g->slot);
    return CUDA_SUCCESS;
}
int cuDeviceGetUuid_v2(unsigned char out[16], int dev) {
    DEVICE(dev);
    return uuid_bytes(g, out) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
ALIAS(cuDeviceGetUuid, cuDeviceGetUuid_v2);
int cuDeviceGetAttribute(int *out, int attribute, int dev) {
    DEVICE(dev);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *out = 1024; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *out = 49152; break;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *out = 32; break;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: *out = 65536; break;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: *out = g->clock_mhz * 1000; break; /* kHz */
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *out = 64; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *out = g->mode; break;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: *out = g->bus; break;
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID: *out = g->slot; break;
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID: *out = g->domain; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *out = g->major; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *out = g->minor; break;
    default: *out = 0; /* not modelled */
    }
    return CUDA_SUCCESS;
}

/* ---- Contexts ---- */

static int acquire(Context **out, int dev) {
    if (n_visible <= 0) return CUDA_ERROR_NOT_INITIALIZED;
    if (dev < 0 || dev >= n_visible) return CUDA_ERROR_INVALID_DEVICE;
    int rc = machine_is("mps_full") ? CUDA_ERROR_MPS_MAX_CLIENTS_REACHED : results[open_context(visible[dev])];
    log_context("cuda", visible[dev], dev, rc);
    if (!rc) (*out = &contexts[visible[dev]])->refs++;
    return rc;
}

int cuCtxCreate_v2(Context **out, unsigned flags, int dev) {
    (void)flags;
    int rc = acquire(out, dev);
    if (!rc) current = *out;
    return rc;
}
ALIAS(cuCtxCreate, cuCtxCreate_v2);
/* What "cuCtxCreate" means in source built against CUDA 13. */
int cuCtxCreate_v4(Context **out, void *params, unsigned flags, int dev) {
    (void)params;
    return cuCtxCreate_v2(out, flags, dev);
}
int cuCtxDestroy_v2(Context *c) {
    if (!c || !c->refs) return CUDA_ERROR_INVALID_CONTEXT;
    close_context(c - contexts);
    if (!--c->refs && current == c) current = NULL;
    return CUDA_SUCCESS;
}
ALIAS(cuCtxDestroy, cuCtxDestroy_v2);
int cuCtxSetCurrent(Context *c) { current = c; return CUDA_SUCCESS; }
int cuCtxGetCurrent(Context **out) { *out = current; return CUDA_SUCCESS; }
int cuDevicePrimaryCtxRetain(Context **out, int dev) { /* does not make it current */
    int rc = acquire(out, dev);
    if (!rc) (*out)->primary_refs++;
    return rc;
}
int cuDevicePrimaryCtxRelease_v2(int dev) {
    if (dev < 0 || dev >= n_visible) return CUDA_ERROR_INVALID_DEVICE;
    Context *c = &contexts[visible[dev]];
    if (!c->primary_refs) return CUDA_ERROR_INVALID_CONTEXT;
    c->primary_refs--;
    return cuCtxDestroy_v2(c);
}
ALIAS(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2);
int cuDevicePrimaryCtxGetState(int dev, unsigned *flags, int *active) {
    DEVICE(dev);
    *flags = 0, *active = contexts[visible[dev]].primary_refs > 0;
    return CUDA_SUCCESS;
}

/* ---- Memory and work ---- */

int cuCtxSynchronize(void) { return current ? results[synchronise(current - contexts)] : CUDA_ERROR_INVALID_CONTEXT; }
int cuMemGetInfo_v2(size_t *available, size_t *total) {
    int rc = cuCtxSynchronize();
    if (rc) return rc;
    int gpu = current - contexts;
    *available = free_bytes(gpu), *total = gpus[gpu].total - gpus[gpu].reserved;
    return CUDA_SUCCESS;
}
int cuMemGetInfo(unsigned *available, unsigned *total) {
    size_t f, t;
    int rc = cuMemGetInfo_v2(&f, &t);
    if (!rc) *available = clamp32(f), *total = clamp32(t);
    return rc;
}
/* A pointer is the size of its allocation, which is all that cuMemFree needs to know. */
int cuMemAlloc_v2(unsigned long long *pointer, size_t bytes) {
    *pointer = bytes;
    return current ? results[allocate(current - contexts, bytes)] : CUDA_ERROR_INVALID_CONTEXT;
}
int cuMemAlloc(unsigned *pointer, unsigned bytes) { unsigned long long p; *pointer = bytes; return cuMemAlloc_v2(&p, bytes); }
int cuMemFree_v2(unsigned long long pointer) {
    int rc = cuCtxSynchronize();
    if (!rc) release(current - contexts, pointer);
    return rc;
}
ALIAS(cuMemFree, cuMemFree_v2);

#ifndef BASIC
/* Its arguments are ignored, and so not declared. */
int cuLaunchKernel(void) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    return work(current - contexts) ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}
#endif

#define AS_NAME(name, value, text) case value: *s = #name; return CUDA_SUCCESS;
#define AS_TEXT(name, value, text) case value: *s = text; return CUDA_SUCCESS;
int cuGetErrorName(int e, const char **s) { switch (e) { CUDA_ERRORS(AS_NAME) } *s = NULL; return CUDA_ERROR_INVALID_VALUE; }
int cuGetErrorString(int e, const char **s) { switch (e) { CUDA_ERRORS(AS_TEXT) } *s = NULL; return CUDA_ERROR_INVALID_VALUE; }
