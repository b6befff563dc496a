/* An installable OpenCL driver for the GPUs of the config. The name of the library's file chooses the platform:
 *   libfake_nvidia.so  obeys CUDA_VISIBLE_DEVICES
 *   libfake_amd.so     obeys ROCR_VISIBLE_DEVICES, then GPU_DEVICE_ORDINAL; gives its address in AMD's own way
 *   libfake_intel.so   obeys ZE_AFFINITY_MASK
 *   libfake_mirror.so  a third party's, which lists the NVIDIA cards again, with their addresses but no UUIDs
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include "machine.h"

#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { const char *name, *maker, *extensions; Vendor vendor; cl_uint vendor_id; } Flavour;
static const Flavour flavours[] = {
    {"nvidia", "NVIDIA Corporation", "cl_khr_device_uuid cl_nv_device_attribute_query", NVIDIA, 0x10DE},
    {"amd", "Advanced Micro Devices, Inc.", "cl_khr_device_uuid cl_amd_device_attribute_query", AMD, 0x1002},
    {"intel", "Intel(R) Corporation", "cl_khr_device_uuid cl_khr_pci_bus_info", INTEL, 0x8086},
    {"mirror", "A third party", "cl_khr_pci_bus_info", NVIDIA, 0x10DE},
}, *flavour;
enum { PCI_BUS_NV = 0x4008, PCI_SLOT_NV = 0x4009, PCI_DOMAIN_NV = 0x400A };
static const cl_int results[] = {
    [DONE] = CL_SUCCESS, [BROKEN] = CL_OUT_OF_RESOURCES,
    [REFUSED] = CL_DEVICE_NOT_AVAILABLE, [NO_MEMORY] = CL_MEM_OBJECT_ALLOCATION_FAILURE,
};

/* Every kind of handle. A context has one device. */
typedef struct { const cl_icd_dispatch *dispatch; int gpu; size_t bytes; } Object;
static cl_icd_dispatch dispatch;
static Object platform = {&dispatch, 0, 0}, devices[MAX_GPUS];
static int n_devices = -1;

static int icd_is(const char *state) {
    char word[64];
    snprintf(word, sizeof word, "%s_icd=%s", state, flavour->name);
    return machine_is(word);
}

static int intel_mask(int *list, int n) {
    const char *mask = getenv("ZE_AFFINITY_MASK");
    if (!mask || !*mask) return n;
    int kept = 0;
    for (int i = 0; i < n; i++)
        for (const char *entry = mask; entry; entry = strchr(entry, ','), entry += !!entry)
            if (atoi(entry) == i) {
                list[kept++] = list[i];
                break;
            }
    return kept;
}

static int visible_gpus(int *list) {
    int n = 0;
    if (flavour->vendor == NVIDIA) return nvidia_visible(list);
    load();
    for (int last = 0; last < 2; last++) /* Intel puts integrated GPUs last */
        for (int i = 0; i < n_gpus; i++)
            if (gpus[i].vendor == flavour->vendor && gpus[i].health != LOST &&
                (flavour->vendor == INTEL && gpus[i].integrated) == last)
                list[n++] = i;
    if (flavour->vendor == INTEL) return intel_mask(list, n);
    const char *ordinals = getenv("GPU_DEVICE_ORDINAL");
    n = apply_mask(getenv("ROCR_VISIBLE_DEVICES"), list, n);
    return apply_mask(ordinals && *ordinals ? ordinals : NULL, list, n);
}

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    if (out && room < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}
#define TEXT(s) return answer(s, strlen(s) + 1, room, out, size_out)
#define VALUE(type, ...) return answer(&(type){__VA_ARGS__}, sizeof(type), room, out, size_out)

cl_int clGetPlatformInfo(cl_platform_id id, cl_platform_info name, size_t room, void *out, size_t *size_out) {
    char title[32];
    snprintf(title, sizeof title, "Fake %s", flavour->name);
    switch (name) {
    case CL_PLATFORM_NAME: TEXT(title);
    case CL_PLATFORM_VENDOR: TEXT(flavour->maker);
    case CL_PLATFORM_VERSION: TEXT("OpenCL 1.2 fake");
    case CL_PLATFORM_PROFILE: TEXT("FULL_PROFILE");
    case CL_PLATFORM_EXTENSIONS: TEXT("cl_khr_icd");
    case CL_PLATFORM_ICD_SUFFIX_KHR: TEXT("FAKE");
    }
    return CL_INVALID_VALUE;
}

static cl_int get_devices(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *out, cl_uint *count) {
    int n = type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT) ? n_devices : 0;
    for (int i = 0; out && i < n && (cl_uint)i < room; i++) out[i] = (cl_device_id)&devices[i];
    if (count) *count = n;
    return n ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int device_info(cl_device_id id, cl_device_info name, size_t room, void *out, size_t *size_out) {
    int gpu = ((Object *)id)->gpu;
    const Gpu *g = &gpus[gpu];
    unsigned char uuid[16], topology[24] = {CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD};
    if (touch(gpu) == LOST) return CL_INVALID_DEVICE;
    topology[21] = g->bus, topology[22] = g->slot;
    switch (name) {
    case CL_DEVICE_TYPE: VALUE(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_VENDOR_ID: VALUE(cl_uint, flavour->vendor_id);
    case CL_DEVICE_NAME: TEXT(g->vendor == AMD ? "gfx1100" : g->name);
    case CL_DEVICE_BOARD_NAME_AMD: TEXT(g->name);
    case CL_DEVICE_EXTENSIONS: TEXT(flavour->extensions);
    case CL_DEVICE_VENDOR: TEXT(flavour->maker);
    case CL_DEVICE_VERSION: TEXT("OpenCL 1.2 fake");
    case CL_DRIVER_VERSION: TEXT("3581.0");
    case CL_DEVICE_DOUBLE_FP_CONFIG: VALUE(cl_device_fp_config, g->integrated ? 0 : 63);
    case CL_DEVICE_AVAILABLE: VALUE(cl_bool, CL_TRUE);
    case CL_DEVICE_GLOBAL_MEM_SIZE: VALUE(cl_ulong, g->total - g->reserved);
    case CL_DEVICE_MAX_COMPUTE_UNITS: VALUE(cl_uint, 64);
    case CL_DEVICE_MAX_CLOCK_FREQUENCY: VALUE(cl_uint, g->clock_mhz);
    case CL_DEVICE_HOST_UNIFIED_MEMORY: VALUE(cl_bool, g->integrated);
    case CL_DEVICE_UUID_KHR: return uuid_bytes(g, uuid) ? answer(uuid, 16, room, out, size_out) : CL_INVALID_VALUE;
    case CL_DEVICE_PCI_BUS_INFO_KHR: VALUE(cl_device_pci_bus_info_khr, g->domain, g->bus, g->slot, 0);
    case CL_DEVICE_TOPOLOGY_AMD: return answer(topology, sizeof topology, room, out, size_out);
    case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: VALUE(cl_uint, g->major);
    case CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: VALUE(cl_uint, g->minor);
    case PCI_DOMAIN_NV: VALUE(cl_uint, g->domain);
    case PCI_BUS_NV: VALUE(cl_uint, g->bus);
    case PCI_SLOT_NV: VALUE(cl_uint, g->slot << 3);
    }
    return CL_INVALID_VALUE;
}

static void *create(Outcome outcome, int gpu, size_t bytes, cl_int *rc) {
    if (rc) *rc = results[outcome];
    if (outcome) return NULL;
    Object *object = malloc(sizeof *object);
    *object = (Object){&dispatch, gpu, bytes};
    return object;
}
static void *create_context(const void *properties, cl_uint n, Object **list, void *notify, void *data, cl_int *rc) {
    Outcome outcome = open_context(list[0]->gpu);
    log_context("opencl", list[0]->gpu, list[0] - devices, results[outcome]);
    return create(outcome, list[0]->gpu, 0, rc);
}
static void *create_queue(Object *context, Object *device, cl_bitfield properties, cl_int *rc) {
    return create(synchronise(context->gpu), context->gpu, 0, rc);
}
static void *create_buffer(Object *context, cl_mem_flags flags, size_t bytes, void *host, cl_int *rc) {
    return create(allocate(context->gpu, bytes), context->gpu, bytes, rc);
}
static cl_int release_context(Object *context) { close_context(context->gpu); free(context); return CL_SUCCESS; }
static cl_int release_object(Object *object) { release(object->gpu, object->bytes); free(object); return CL_SUCCESS; }
static cl_int finish(Object *queue) { return results[synchronise(queue->gpu)]; }
static cl_int enqueue(Object *queue) { return results[work(queue->gpu)]; } /* the other arguments are ignored */

static void start(void) {
    Dl_info self;
    int list[MAX_GPUS];
    dladdr(start, &self);
    const char *file = strrchr(self.dli_fname, '/');
    for (flavour = flavours; flavour < flavours + 3 && !strstr(file, flavour->name);) flavour++;
    chatter();
    while (icd_is("hung")) usleep(50000);
    if (icd_is("crashing")) raise(SIGSEGV);
    n_devices = visible_gpus(list);
    int reversed = flavour->vendor == NVIDIA && machine_is("opencl_reversed");
    for (int i = 0; i < n_devices; i++) devices[i] = (Object){&dispatch, list[reversed ? n_devices - 1 - i : i], 0};
    dispatch = (cl_icd_dispatch){
        .clGetPlatformInfo = clGetPlatformInfo, .clGetDeviceIDs = get_devices, .clGetDeviceInfo = device_info,
        .clCreateContext = (void *)create_context, .clReleaseContext = (void *)release_context,
        .clCreateCommandQueue = (void *)create_queue, .clReleaseCommandQueue = (void *)release_object,
        .clCreateBuffer = (void *)create_buffer, .clReleaseMemObject = (void *)release_object,
        .clFinish = (void *)finish, .clEnqueueNDRangeKernel = (void *)enqueue,
    };
}

cl_int clIcdGetPlatformIDsKHR(cl_uint room, cl_platform_id *out, cl_uint *count) {
    if (n_devices < 0) start();
    if (out && room) *out = (cl_platform_id)&platform;
    if (count) *count = 1;
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return clIcdGetPlatformIDsKHR;
    return strcmp(name, "clGetPlatformInfo") ? NULL : clGetPlatformInfo;
}
