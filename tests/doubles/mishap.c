/* Preloaded into one process, to kill it at a chosen step, make its disk fail, or move its wall clock.
 * Its children are left alone. tests/support/mishaps.py is the other half.
 *
 * A step is a commit (from its first write to a SQLite log until its sync or the next, or a COMMIT sent to
 * PostgreSQL), any other sync, a rename or a link. Each is added to $MISHAP/steps as "kind path".
 * $MISHAP/orders is read live. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define FRAME_HEADER 24 /* bytes; its second word is 0 unless the frame ends a commit */
#define REAL(name) ({ static __typeof__(name) *real; real ? real : (real = dlsym(RTLD_NEXT, #name)); })

static struct orders {
    volatile int64_t kill_step, kill_after, error, clock_s;
    char under[PATH_MAX];
} *orders;
static pid_t chosen;
static int steps_fd;
static int64_t steps;
static __thread int64_t open_commit;
static __thread int is_whole; /* the open commit has written its last frame's header */

__attribute__((constructor)) static void start(void) {
    const char *folder = getenv("MISHAP");
    char path[PATH_MAX];
    if (!folder) return;
    snprintf(path, sizeof path, "%s/steps", folder);
    steps_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644);
    snprintf(path, sizeof path, "%s/orders", folder);
    int fd = open(path, O_RDONLY);
    orders = mmap(NULL, sizeof *orders, PROT_READ, MAP_SHARED, fd, 0);
    if (orders == MAP_FAILED || steps_fd < 0) abort();
    close(fd);
    chosen = getpid();
    unsetenv("MISHAP");
    unsetenv("LD_PRELOAD");
}

static int active(void) { return chosen && chosen == getpid(); }

/* The whole path of `name` in the folder `fd`, or of `fd` itself if there is no name. */
static char *locate(char path[PATH_MAX], int fd, const char *name) {
    char link[32] = "/proc/self/cwd";
    if (fd != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = name && *name == '/' ? 0 : readlink(link, path, PATH_MAX - 1);
    path[length = length < 0 ? 0 : length] = 0;
    if (name) snprintf(path + length, PATH_MAX - length, "%s%s", length ? "/" : "", name);
    return path;
}

/* A full disk refuses only what needs room, and EIO only the sync of a log.
 * Standard output and error always work. */
static int refused(int fd, const char *name, int needs_room) {
    char path[PATH_MAX];
    if (!orders || !orders->error || orders->error == EIO || !active() || (!name && fd <= 2)) return 0;
    if (!needs_room && orders->error != EROFS) return 0;
    if (strncmp(locate(path, fd, name), orders->under, strlen(orders->under))) return 0;
    errno = orders->error;
    return 1;
}

static int creation_refused(int fd, const char *name) {
    return orders && orders->error && faccessat(fd, name, F_OK, AT_SYMLINK_NOFOLLOW) && refused(fd, name, 1);
}

static int64_t before(const char *kind, int fd, const char *name) {
    char path[PATH_MAX], line[PATH_MAX + 16];
    if (!active()) return 0;
    syscall(SYS_write, steps_fd, line, snprintf(line, sizeof line, "%s %s\n", kind, locate(path, fd, name)));
    int64_t step = __atomic_add_fetch(&steps, 1, __ATOMIC_SEQ_CST);
    if (step == orders->kill_step && !orders->kill_after) kill(chosen, SIGKILL);
    return step;
}

static ssize_t after(int64_t step, ssize_t result) {
    if (step && step == orders->kill_step) kill(chosen, SIGKILL);
    return result;
}

#define STEP(kind, fd, name, call) ({ int64_t step = before(kind, fd, name); after(step, call); })

static int is_log(int fd) {
    char path[PATH_MAX];
    size_t length = strlen(locate(path, fd, NULL));
    return length > 4 && !strcmp(path + length - 4, "-wal");
}

static int synced(int fd, int (*call)(int)) {
    if (active() && orders->error == EIO && is_log(fd)) return errno = EIO, -1;
    if (!open_commit || !is_log(fd)) return STEP("sync", fd, NULL, call(fd));
    int64_t step = open_commit;
    open_commit = is_whole = 0;
    return after(step, call(fd));
}

int fsync(int fd) { return synced(fd, REAL(fsync)); }
int fdatasync(int fd) { return synced(fd, REAL(fdatasync)); }

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at) {
    if (refused(fd, NULL, 1)) return -1;
    if (active() && is_log(fd)) {
        if (size == FRAME_HEADER && is_whole) open_commit = after(open_commit, 0);
        if (size == FRAME_HEADER) is_whole = memcmp((const char *)data + 4, "\0\0\0", 4);
        if (!open_commit) open_commit = before("commit", fd, NULL);
    }
    return REAL(pwrite64)(fd, data, size, at);
}

ssize_t send(int fd, const void *data, size_t size, int flags) {
    if (size > 64 || !memmem(data, size, "COMMIT", 7)) return REAL(send)(fd, data, size, flags);
    return STEP("commit", fd, NULL, REAL(send)(fd, data, size, flags));
}

ssize_t write(int fd, const void *data, size_t size) { return refused(fd, NULL, 1) ? -1 : REAL(write)(fd, data, size); }

ssize_t sendfile64(int fd, int source, off64_t *at, size_t size) {
    return refused(fd, NULL, 1) ? -1 : REAL(sendfile64)(fd, source, at, size);
}

ssize_t copy_file_range(int source, off64_t *from, int fd, off64_t *to, size_t size, unsigned flags) {
    return refused(fd, NULL, 1) ? -1 : REAL(copy_file_range)(source, from, fd, to, size, flags);
}

static int opened(int fd, const char *name, int flags, va_list more) {
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0;
    if (flags & O_CREAT && creation_refused(fd, name)) return -1;
    if (flags & O_ACCMODE && refused(fd, name, 0)) return -1;
    return REAL(openat64)(fd, name, flags, mode);
}

int open64(const char *name, int flags, ...) {
    va_list more;
    va_start(more, flags);
    int fd = opened(AT_FDCWD, name, flags, more);
    va_end(more);
    return fd;
}

int openat64(int folder, const char *name, int flags, ...) {
    va_list more;
    va_start(more, flags);
    int fd = opened(folder, name, flags, more);
    va_end(more);
    return fd;
}

int renameat(int from_fd, const char *from, int fd, const char *to) {
    return refused(fd, to, 0) ? -1 : STEP("rename", fd, to, REAL(renameat)(from_fd, from, fd, to));
}

int linkat(int from_fd, const char *from, int fd, const char *to, int flags) {
    return creation_refused(fd, to) ? -1 : STEP("link", fd, to, REAL(linkat)(from_fd, from, fd, to, flags));
}

int symlinkat(const char *target, int fd, const char *name) {
    return creation_refused(fd, name) ? -1 : STEP("link", fd, name, REAL(symlinkat)(target, fd, name));
}

int mkdirat(int fd, const char *name, mode_t mode) {
    return creation_refused(fd, name) ? -1 : REAL(mkdirat)(fd, name, mode);
}

int unlinkat(int fd, const char *name, int flags) { return refused(fd, name, 0) ? -1 : REAL(unlinkat)(fd, name, flags); }
int ftruncate64(int fd, off64_t size) { return refused(fd, NULL, 0) ? -1 : REAL(ftruncate64)(fd, size); }
int access(const char *name, int mode) { return mode & W_OK && refused(AT_FDCWD, name, 0) ? -1 : REAL(access)(name, mode); }

int rename(const char *from, const char *to) { return renameat(AT_FDCWD, from, AT_FDCWD, to); }
int link(const char *from, const char *to) { return linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }
int symlink(const char *target, const char *name) { return symlinkat(target, AT_FDCWD, name); }
int mkdir(const char *name, mode_t mode) { return mkdirat(AT_FDCWD, name, mode); }
int unlink(const char *name) { return unlinkat(AT_FDCWD, name, 0); }
int rmdir(const char *name) { return unlinkat(AT_FDCWD, name, AT_REMOVEDIR); }

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = REAL(clock_gettime)(clock, now);
    if (!result && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) && orders) now->tv_sec += orders->clock_s;
    return result;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    int result = REAL(gettimeofday)(now, zone);
    if (!result && orders) now->tv_sec += orders->clock_s;
    return result;
}

time_t time(time_t *kept) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return kept ? (*kept = now.tv_sec) : now.tv_sec;
}
