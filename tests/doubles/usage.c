/* Contexts and memory, across processes. Both are held as file locks, which the kernel drops when a process dies,
 * as a driver would.
 *
 * <config>.lock<N> has a shared flock for each process with a context on GPU N, or an exclusive one in
 * exclusive-process mode. In <config>.memory<N>, each such process locks a range that starts at its pid << 40, and is
 * one byte longer than the memory that it holds. Both files stay empty.
 */
#define _GNU_SOURCE
#include "machine.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { PID_SHIFT = 40, PID_BITS = 22 };
static struct { int refs, lock_fd, memory_fd; size_t bytes; } held[MAX_GPUS];

static int open_beside_config(const char *kind, int gpu) {
    char path[4200];
    snprintf(path, sizeof path, "%s.%s%d", getenv("FAKE_CUDA_CONFIG"), kind, gpu);
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
}

static void publish(int gpu) {
    off_t start = (off_t)getpid() << PID_SHIFT, length = held[gpu].bytes + 1;
    struct flock kept = {.l_type = F_WRLCK, .l_start = start, .l_len = length};
    struct flock rest = {.l_type = F_UNLCK, .l_start = start + length};
    fcntl(held[gpu].memory_fd, F_OFD_SETLK, &kept);
    fcntl(held[gpu].memory_fd, F_OFD_SETLK, &rest);
}

/* Appends the users with pids in [first, end). The kernel names any one lock in a range, so both sides are searched. */
static int find_users(int fd, off_t first, off_t end, User *users, int n) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = first << PID_SHIFT, .l_len = (end - first) << PID_SHIFT};
    if (first >= end || fcntl(fd, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK) return n;
    off_t pid = lock.l_start >> PID_SHIFT;
    n = find_users(fd, first, pid, users, n);
    if (n < MAX_USERS) users[n++] = (User){pid, lock.l_len - 1};
    return find_users(fd, pid + 1, end, users, n);
}

int list_users(int gpu, User users[MAX_USERS]) {
    int fd = open_beside_config("memory", gpu), n = find_users(fd, 1, 1 << PID_BITS, users, 0);
    close(fd);
    return n;
}

size_t free_bytes(int gpu) {
    size_t used = 0;
#ifndef BASIC
    User users[MAX_USERS];
    for (int n = list_users(gpu, users); n--;) used += users[n].bytes;
#endif
    return used < gpus[gpu].free ? gpus[gpu].free - used : 0;
}

Outcome synchronise(int gpu) {
    Health health = touch(gpu);
    return health == LOST || health == FAILING ? BROKEN : DONE;
}

Outcome work(int gpu) { return synchronise(gpu) || gpus[gpu].health == SILENT ? BROKEN : DONE; }

Outcome open_context(int gpu) {
    if (synchronise(gpu)) return BROKEN;
    if (gpus[gpu].mode == MODE_PROHIBITED) return REFUSED;
    if (free_bytes(gpu) >> 20 < CONTEXT_MIB) return NO_MEMORY;
    if (!held[gpu].refs) {
        int fd = open_beside_config("lock", gpu);
        if (fd < 0) return BROKEN;
        if (flock(fd, LOCK_NB | (gpus[gpu].mode == MODE_DEFAULT ? LOCK_SH : LOCK_EX))) return close(fd), REFUSED;
        held[gpu].lock_fd = fd;
        held[gpu].memory_fd = open_beside_config("memory", gpu);
        held[gpu].bytes = gpus[gpu].context_bytes;
        publish(gpu);
    }
    held[gpu].refs++;
    return DONE;
}

void close_context(int gpu) {
    if (--held[gpu].refs) return;
    close(held[gpu].memory_fd);
    close(held[gpu].lock_fd);
}

Outcome allocate(int gpu, size_t bytes) {
#ifdef BASIC /* it has no launch call, so an allocation is the only work there is */
    return work(gpu) ? BROKEN : bytes > free_bytes(gpu) ? NO_MEMORY : DONE;
#else
    if (synchronise(gpu)) return BROKEN;
    flock(held[gpu].memory_fd, LOCK_EX); /* two processes must not both get the last of the memory */
    int fits = bytes <= free_bytes(gpu);
    if (fits) held[gpu].bytes += bytes, publish(gpu);
    flock(held[gpu].memory_fd, LOCK_UN);
    return fits ? DONE : NO_MEMORY;
#endif
}

void release(int gpu, size_t bytes) {
    if (held[gpu].refs && bytes <= held[gpu].bytes) held[gpu].bytes -= bytes, publish(gpu);
}

void log_context(const char *api, int gpu, int ordinal, int rc) {
    char path[4200];
    struct timespec t;
    const char *log = getenv("FAKE_CUDA_LOG");
    snprintf(path, sizeof path, log ? "%s" : "%s.log", log ? log : getenv("FAKE_CUDA_CONFIG"));
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) return;
    clock_gettime(CLOCK_REALTIME, &t);
    dprintf(fd, "%ld.%06ld pid=%d gpu=%d ordinal=%d uuid=%s rc=%d api=%s\n", (long)t.tv_sec, t.tv_nsec / 1000,
            getpid(), gpu, ordinal, gpus[gpu].uuid, rc, api);
    close(fd);
}
