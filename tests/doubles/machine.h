/* A make-believe machine, shared by the doubles of CUDA, NVML and OpenCL. They run no kernels, and were written from
 * the headers: they have not been compared with a real driver. One thread at a time only.
 *
 * $FAKE_CUDA_CONFIG names a file with one GPU a line ('#' starts a comment line):
 *   name | capability | total MiB | free MiB | PCI id | UUID | mode | health [ | option=value ... ]
 *   Fake RTX 4090|8.9|24564|24000|0000:01:00.0|GPU-<8-4-4-4-12 hex>|default|ok | temperature=40
 * mode:   default, prohibited, exclusive-process
 * health: ok
 *         failing   listed and answers queries, but contexts and work fail
 *         silent    queries and contexts succeed, but work fails
 *         lost      queries fail too, and a process that starts later does not see it, so the ordinals after it shift
 *         hung      NVML can name it; all else blocks until its health changes, even initialising with it in sight
 *         crashing  as hung, but the caller gets SIGSEGV
 *         unlisted  only NVML sees it
 * options: vendor (nvidia, amd, intel), temperature, clock (MHz), reserved and context (MiB that the driver and each
 *         context take), integrated (0, 1), parent (for a MIG instance, the line of its card; instances come last)
 * A line that starts with "#!" has words for the whole machine: opencl_reversed, chatty (the drivers print to
 * stdout), no_nvml, no_process_list, foreign_pids (NVML counts pids in another namespace, as it does
 * in a container), long_records (as drivers 535.43 to 535.86 write them in NVML's newer list of processes),
 * no_old_list (only the newer one answers), mps_full, and hung_icd=NAME or crashing_icd=NAME for one OpenCL driver.
 *
 * Every call re-reads the file: replace it by rename, and keep the line order, since the line position is the
 * "physical" number. Context creations are appended to $FAKE_CUDA_LOG (default <config>.log).
 * With -DBASIC, allocations are compared with the configured free memory but not accounted.
 */
#pragma once
#include <stddef.h>

#pragma GCC visibility push(hidden)

#define ALIAS(name, target) extern __typeof__(target) name __attribute__((alias(#target)))

enum { MAX_GPUS = 64, MAX_USERS = 256, CONTEXT_MIB = 256 /* free memory that a context needs */ };
typedef enum { NVIDIA, AMD, INTEL } Vendor;
typedef enum { OK, FAILING, SILENT, LOST, HUNG, CRASHING, UNLISTED } Health;
typedef enum { MODE_DEFAULT = 0, MODE_PROHIBITED = 2, MODE_EXCLUSIVE = 3 } Mode; /* as in CUDA and NVML */
typedef enum { DONE, BROKEN, REFUSED, NO_MEMORY } Outcome;

typedef struct {
    char name[96], uuid[48];
    int major, minor, temperature, clock_mhz, integrated, parent, instances;
    unsigned domain, bus, slot;
    size_t total, free, reserved, context_bytes;
    Vendor vendor;
    Health health;
    Mode mode;
} Gpu;
typedef struct { unsigned pid; size_t bytes; } User;

extern Gpu gpus[MAX_GPUS];
extern int n_gpus;

/* machine.c */
int load(void);                   /* reads the config; 0 if there is none */
int machine_is(const char *word); /* whether the "#!" line has this word */
Health health_of(int gpu);        /* now, without touching the card */
Health touch(int gpu);            /* the same, but hangs or crashes if the card does */
void chatter(void);
int uuid_bytes(const Gpu *g, unsigned char out[16]);
int apply_mask(const char *mask, int *list, int n); /* CUDA's and ROCm's rule; returns the new length */
int nvidia_visible(int *list);

/* usage.c */
Outcome open_context(int gpu);
void close_context(int gpu);
void log_context(const char *api, int gpu, int ordinal, int rc);
Outcome synchronise(int gpu);
Outcome work(int gpu);
Outcome allocate(int gpu, size_t bytes);
void release(int gpu, size_t bytes);
size_t free_bytes(int gpu);
int list_users(int gpu, User users[MAX_USERS]);

#pragma GCC visibility pop
