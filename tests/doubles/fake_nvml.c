/* The double of libnvidia-ml.so.1. It ignores CUDA_VISIBLE_DEVICES. A handle points into gpus[], and a lost GPU keeps
 * its index. */
#include "machine.h"

#include <stdio.h>
#include <string.h>

enum {
    NVML_SUCCESS = 0, NVML_ERROR_INVALID_ARGUMENT = 2, NVML_ERROR_NOT_SUPPORTED = 3, NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7, NVML_ERROR_DRIVER_NOT_LOADED = 9, NVML_ERROR_GPU_IS_LOST = 15,
};

static int check(const Gpu *g, Health (*ask)(int)) {
    if (!g) return NVML_ERROR_INVALID_ARGUMENT;
    return ask(g - gpus) == LOST ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}
/* Names are known without asking the card; its state is not. */
#define NAMED(g) do { int rc_ = check(g, health_of); if (rc_) return rc_; } while (0)
#define ASKED(g) do { int rc_ = check(g, touch); if (rc_) return rc_; } while (0)

static int text(char *out, unsigned len, const char *s) {
    return (unsigned)snprintf(out, len, "%s", s) < len ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

/* The nth NVIDIA card (parent -1), or the nth instance of a card. */
static Gpu *nth(int parent, unsigned n) {
    for (int i = 0; i < n_gpus; i++)
        if (gpus[i].vendor == NVIDIA && gpus[i].parent == parent && !n--) return &gpus[i];
    return NULL;
}

int nvmlInit_v2(void) {
    chatter();
    return load() && !machine_is("no_nvml") ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}
ALIAS(nvmlInit, nvmlInit_v2);
int nvmlInitWithFlags(unsigned flags) { (void)flags; return nvmlInit_v2(); }
int nvmlShutdown(void) { return NVML_SUCCESS; }
const char *nvmlErrorString(int e) { return e == NVML_ERROR_GPU_IS_LOST ? "GPU is lost" : e ? "Error" : "Success"; }
int nvmlSystemGetDriverVersion(char *s, unsigned len) { return text(s, len, "580.65.06"); }
int nvmlDeviceGetCount_v2(unsigned *count) {
    load();
    for (*count = 0; nth(-1, *count);) ++*count;
    return NVML_SUCCESS;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned i, Gpu **out) { load(); return check(*out = nth(-1, i), health_of); }
int nvmlDeviceGetHandleByUUID(const char *uuid, Gpu **out) {
    load();
    for (int i = 0; i < n_gpus; i++)
        if (gpus[i].vendor == NVIDIA && !strcmp(gpus[i].uuid, uuid)) return check(*out = &gpus[i], health_of);
    return NVML_ERROR_NOT_FOUND;
}
int nvmlDeviceGetName(Gpu *g, char *s, unsigned len) { NAMED(g); return text(s, len, g->name); }
int nvmlDeviceGetUUID(Gpu *g, char *s, unsigned len) { NAMED(g); return text(s, len, g->uuid); }
int nvmlDeviceGetComputeMode(Gpu *g, int *mode) { ASKED(g); *mode = g->mode; return NVML_SUCCESS; }
int nvmlDeviceGetMemoryInfo(Gpu *g, unsigned long long total_free_used[3]) {
    ASKED(g);
    size_t available = free_bytes(g - gpus);
    total_free_used[0] = g->total, total_free_used[1] = available, total_free_used[2] = g->total - available;
    return NVML_SUCCESS;
}

#ifndef BASIC
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { char legacy_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char id[32]; } Pci;
typedef struct { unsigned pid; unsigned long long bytes; unsigned gpu_instance, compute_instance; } Process;

int nvmlDeviceGetMemoryInfo_v2(Gpu *g, Memory *out) {
    ASKED(g);
    size_t available = free_bytes(g - gpus);
    *out = (Memory){out->version, g->total, g->reserved, available, g->total - g->reserved - available};
    return NVML_SUCCESS;
}
int nvmlDeviceGetPciInfo_v3(Gpu *g, Pci *out) {
    NAMED(g);
    *out = (Pci){.domain = g->domain, .bus = g->bus, .device = g->slot};
    snprintf(out->legacy_id, sizeof out->legacy_id, "%04X:%02X:%02X.0", g->domain, g->bus, g->slot);
    snprintf(out->id, sizeof out->id, "%08X:%02X:%02X.0", g->domain, g->bus, g->slot);
    return NVML_SUCCESS;
}
int nvmlDeviceGetCudaComputeCapability(Gpu *g, int *major, int *minor) {
    NAMED(g);
    *major = g->major, *minor = g->minor;
    return NVML_SUCCESS;
}
int nvmlDeviceGetTemperature(Gpu *g, int sensor, unsigned *degrees) {
    ASKED(g);
    *degrees = g->temperature;
    return sensor || g->parent >= 0 ? NVML_ERROR_INVALID_ARGUMENT : NVML_SUCCESS;
}
static int processes(Gpu *g, unsigned *count, char *out, size_t stride) {
    ASKED(g);
    if (machine_is("no_process_list")) return NVML_ERROR_NOT_SUPPORTED;
    unsigned shift = machine_is("foreign_pids") ? 1 << 23 : 0; /* above any real pid */
    User users[MAX_USERS];
    unsigned room = *count;
    *count = list_users(g - gpus, users);
    if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++)
        *(Process *)(out + i * stride) = (Process){users[i].pid + shift, users[i].bytes, ~0u, ~0u};
    return NVML_SUCCESS;
}
int nvmlDeviceGetComputeRunningProcesses_v2(Gpu *g, unsigned *count, char *out) {
    return machine_is("no_old_list") ? NVML_ERROR_NOT_SUPPORTED : processes(g, count, out, sizeof(Process));
}
int nvmlDeviceGetComputeRunningProcesses_v3(Gpu *g, unsigned *count, char *out) {
    return processes(g, count, out, sizeof(Process) + 8 * machine_is("long_records"));
}
int nvmlDeviceGetMigMode(Gpu *g, unsigned *current, unsigned *pending) {
    NAMED(g);
    *current = *pending = 1;
    return g->instances ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}
int nvmlDeviceGetMaxMigDeviceCount(Gpu *g, unsigned *count) { NAMED(g); *count = g->instances ? 7 : 0; return NVML_SUCCESS; }
int nvmlDeviceGetMigDeviceHandleByIndex(Gpu *g, unsigned i, Gpu **out) {
    NAMED(g);
    return (*out = nth(g - gpus, i)) ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Gpu *g, Gpu **out) {
    NAMED(g);
    if (g->parent < 0) return NVML_ERROR_INVALID_ARGUMENT;
    *out = &gpus[g->parent];
    return NVML_SUCCESS;
}
#endif
