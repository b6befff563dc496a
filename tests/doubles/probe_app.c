/* A small real BOINC application, for testing clients. Built as C++, since libboinc_api offers init data only to C++.
 *
 * The job:
 *   --seconds S       its length (default 1, or 600 with --until); it sleeps, so it needs no CPU
 *   --until NAME      end as soon as a file of that name, or of the task's name, lies beside $PROBE_LOG
 *   --checkpoint S    checkpoint every S seconds (default: when the library says so)
 *   --input NAME      add the logical file NAME to the result, which goes to the logical file "out"
 *   --output-kib K    pad the result with K KiB;  --no-output  write none
 *   --say WORD        write WORD to stderr
 *   --burn            compute instead of sleeping;  --ram-mib M, --disk-mib M  use that much
 *   --trickle WORD    send a trickle message of the variety "probe", and log those that come down
 *   --upload NAME     write the logical file NAME at the start, and ask for it to be uploaded
 *   --fast-exit       write the finish file itself, skipping the pause in boinc_finish
 * The GPU:
 *   --pick init       the default: gpu_device_num from init_data.xml, else --device, else no GPU
 *          arg        --device N only, else 0, like an app from before API 7.5
 *          zero, all, none   always device 0; every device in sight; no GPU
 *   --need-mib M      allocate M MiB on it
 *   --min-cc MN       fail below capability M.N (86 means 8.6)
 *   --retry S         on a GPU error, ask for a restart after S seconds instead of failing
 * Trouble, after --at S seconds of work (default 0), in the first --times N starts in a slot (default: in all):
 *   --exit N          finish with that status
 *   --signal N        die of that signal
 *   --vanish          exit with 0 and no finish file
 *   --come-back S     ask for a restart after S seconds
 *   --freeze          stop every thread, so that the client hears nothing more
 * Stubbornness:
 *   --ignore-quit     stay in a critical section, like an app stuck in a kernel
 *   --ignore-term     log SIGTERM and carry on
 *
 * Each event is a line in the file $PROBE_LOG: start, context, checkpoint, suspended, resumed, trickle, uploaded,
 * frozen, error, done, exit; and from a stubborn app, quit, abort and term.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

#include "boinc_api.h"

using std::string;

static APP_INIT_DATA init;
static int n_args, device = -1;
static char **args;
static void *cuda;
static volatile sig_atomic_t terms;

/* The word after an option ("" if it is last), or the fallback if it is absent. */
static const char *option(const char *name, const char *fallback = NULL) {
    for (int i = 1; i < n_args; i++)
        if (!strcmp(args[i], name)) return i + 1 < n_args ? args[i + 1] : "";
    return fallback;
}

static double number(const char *name, double fallback = 0) { return option(name) ? atof(option(name)) : fallback; }

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static string log_path(void) { return getenv("PROBE_LOG") ? getenv("PROBE_LOG") : "/dev/null"; }

static void event(const char *format, ...) {
    FILE *f = fopen(log_path().c_str(), "a");
    if (!f) return;
    va_list ap;
    va_start(ap, format);
    fprintf(f, "%.6f %d %s ", now(), getpid(), *init.result_name ? init.result_name : "-");
    vfprintf(f, format, ap);
    fputc('\n', f);
    va_end(ap);
    fclose(f);
}

static void log_exit(void) { event("exit"); }

static string read_file(const string &path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

static void write_file(const string &path, const string &text) {
    if (!(std::ofstream(path) << text << std::flush)) boinc_finish(2);
}

static string resolve(const char *logical) {
    char path[1024];
    boinc_resolve_filename(logical, path, sizeof path);
    return path;
}

static void finish(int status) {
    if (!option("--fast-exit")) boinc_finish(status);
    write_file("boinc_finish_called", std::to_string(status) + "\n");
    log_exit();
    _exit(status);
}

static void check(const char *what, int rc) {
    if (!rc) return;
    fprintf(stderr, "%s failed on device %d: %d\n", what, device, rc);
    event("error call=%s rc=%d", what, rc);
    if (option("--retry")) boinc_temporary_exit(number("--retry"), "GPU unavailable");
    finish(1);
}

static void *symbol(const char *name) {
    void *p = dlsym(cuda, name);
    check(name, p ? 0 : -1);
    return p;
}
#define CU(name, types, ...) check(#name, ((int(*) types)symbol(#name))(__VA_ARGS__))

static void open_gpu(int ordinal) {
    int handle, major, minor;
    char pci[32];
    void *context;
    unsigned long long memory;
    size_t bytes = (size_t)number("--need-mib") << 20;
    CU(cuDeviceGet, (int *, int), &handle, ordinal);
    CU(cuDeviceGetPCIBusId, (char *, int, int), pci, sizeof pci, handle);
    CU(cuDeviceComputeCapability, (int *, int *, int), &major, &minor, handle);
    check("capability", major * 10 + minor < number("--min-cc") ? -1 : 0);
    CU(cuCtxCreate_v2, (void **, unsigned, int), &context, 0, handle);
    if (bytes) CU(cuMemAlloc_v2, (unsigned long long *, size_t), &memory, bytes);
    event("context ordinal=%d pci=%s", ordinal, pci);
}

static void open_gpus(bool all) {
    int end = device + 1;
    cuda = dlopen("libcuda.so.1", RTLD_NOW);
    check("dlopen", cuda ? 0 : -1);
    CU(cuInit, (unsigned), 0);
    if (all) CU(cuDeviceGetCount, (int *), &end);
    for (int ordinal = device; ordinal < end; ordinal++) open_gpu(ordinal);
}

static int pick_device(const string &pick) {
    if (pick == "init") return *init.gpu_type && init.gpu_device_num >= 0 ? init.gpu_device_num : number("--device", -1);
    return pick == "arg" ? number("--device") : pick == "none" ? -1 : 0;
}

/* A thread of its own, since the library suspends the worker inside a signal handler. */
static void *watch(void *) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int suspended = 0, quit = 0, aborted = 0, logged_terms = 0;; usleep(50000)) {
        BOINC_STATUS status;
        boinc_get_status(&status);
        if (status.suspended != suspended) event((suspended = status.suspended) ? "suspended" : "resumed");
        if (option("--ignore-quit") && status.quit_request && !quit++) event("quit");
        if (option("--ignore-quit") && status.abort_request && !aborted++) event("abort");
        if (terms > logged_terms) logged_terms++, event("term");
    }
    return NULL;
}

static void begin(void) {
    if (option("--say")) fprintf(stderr, "%s\n", option("--say"));
    if (size_t bytes = (size_t)number("--ram-mib") << 20) new string(bytes, 'x');
    if (size_t bytes = (size_t)number("--disk-mib") << 20) write_file("scratch", string(bytes, 'x'));
    if (option("--trickle")) boinc_send_trickle_up((char *)"probe", (char *)option("--trickle"));
    if (option("--upload")) {
        string name = option("--upload");
        write_file(resolve(name.c_str()), "early\n");
        boinc_upload_file(name);
    }
}

static void read_messages(void) {
    static bool uploaded;
    char name[256];
    if (option("--trickle") && boinc_receive_trickle_down(name, sizeof name)) {
        string text = read_file(name);
        for (char &c : text) c = isspace(c) ? '_' : c;
        event("trickle text=%s", text.c_str());
        unlink(name);
    }
    string early = option("--upload", "");
    if (!uploaded && !early.empty() && (uploaded = !boinc_upload_status(early))) event("uploaded");
}

static void make_trouble(void) {
    if (option("--exit")) finish(number("--exit"));
    if (option("--signal")) signal(number("--signal"), SIG_DFL), raise(number("--signal"));
    if (option("--vanish")) log_exit(), _exit(0);
    if (option("--come-back")) boinc_temporary_exit(number("--come-back"), "asked to come back");
    if (option("--freeze"))
        for (event("frozen");;) raise(SIGSTOP);
}

/* Returns the seconds of work done. Time spent suspended is not work. */
static double work(double seconds) {
    double before = now();
    if (option("--burn"))
        while (now() - before < seconds) continue;
    else
        usleep(1e6 * seconds);
    if (cuda) CU(cuCtxSynchronize, (void));
    double step = now() - before;
    return step < 0.5 ? step : seconds;
}

static void checkpoint(double done) {
    write_file("checkpoint.new", std::to_string(done));
    rename("checkpoint.new", "checkpoint");
    event("checkpoint done=%.2f", done);
    boinc_checkpoint_completed();
}

static bool released(const char *name) {
    return !access((log_path().substr(0, log_path().rfind('/') + 1) + name).c_str(), F_OK);
}

static void run(double done, bool troubled) {
    double length = number("--seconds", option("--until") ? 600 : 1), period = number("--checkpoint");
    for (double saved = done;;) {
        if (troubled && done >= number("--at")) make_trouble();
        if (done >= length || (option("--until") && (released(option("--until")) || released(init.result_name)))) return;
        done += work(length - done < 0.1 ? length - done : 0.1);
        boinc_fraction_done(done < length ? done / length : 1);
        read_messages();
        if (period ? done - saved >= period : boinc_time_to_checkpoint()) {
            if (period) boinc_begin_critical_section(); /* ended by boinc_checkpoint_completed */
            checkpoint(saved = done);
        }
    }
}

static void write_result(void) {
    string text = string("task ") + init.result_name + "\n";
    if (option("--input")) {
        check("input", access(resolve(option("--input")).c_str(), R_OK));
        text += read_file(resolve(option("--input")));
    }
    for (size_t i = 0; i < (size_t)number("--output-kib") << 10; i++) text += 'a' + i % 23;
    if (!option("--no-output")) write_file(resolve("out"), text);
}

int main(int argc, char **argv) {
    pthread_t watcher;
    n_args = argc, args = argv;
    if (boinc_init()) return 2;
    boinc_get_init_data(init);
    atexit(log_exit);
    pthread_create(&watcher, NULL, watch, NULL);
    if (option("--ignore-term")) signal(SIGTERM, [](int) { terms = terms + 1; });
    if (option("--ignore-quit")) boinc_begin_critical_section();

    string pick = option("--pick", "init");
    device = pick_device(pick);
    double done = atof(read_file("checkpoint").c_str());
    int starts = atoi(read_file("starts").c_str()) + 1;
    write_file("starts", std::to_string(starts));
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    event("start init=%d arg=%s nthreads=%s visible=%s nice=%d policy=%d resumed=%.2f standalone=%d",
          init.gpu_device_num, option("--device", "-"), option("--nthreads", "-"), visible ? visible : "-",
          getpriority(PRIO_PROCESS, 0), sched_getscheduler(0), done, boinc_is_standalone());
    if (device >= 0) open_gpus(pick == "all");
    begin();
    run(done, starts <= number("--times", starts));
    write_result();
    event("done");
    finish(0);
}
