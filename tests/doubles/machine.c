/* The config file, and which of its GPUs a process may see. */
#define _GNU_SOURCE
#include "machine.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

Gpu gpus[MAX_GPUS];
int n_gpus;
static char machine_words[512];

static void reject(const char *line) {
    fprintf(stderr, "fake driver: bad config line: %s", line);
    abort(); /* a broken fixture must not pass for a missing GPU */
}

static long option(const char *options, const char *name, long otherwise) {
    const char *found = strstr(options, name);
    return found ? atol(found + strlen(name)) : otherwise;
}

static void parse(const char *line, Gpu *g) {
    static const char *const healths[] = {"ok", "failing", "silent", "lost", "hung", "crashing", "unlisted"};
    char mode[32], health[32];
    int end = 0;
    if (sscanf(line, " %95[^|]| %d.%d | %zu | %zu | %x:%x:%x.%*x | %47[^| ] | %31[^| ] | %31[a-z]%n", g->name,
               &g->major, &g->minor, &g->total, &g->free, &g->domain, &g->bus, &g->slot, g->uuid, mode, health,
               &end) != 11)
        reject(line);
    for (size_t n = strlen(g->name); n && g->name[n - 1] == ' ';) g->name[--n] = 0;
    g->total <<= 20;
    g->free <<= 20;
    g->mode = !strcmp(mode, "prohibited") ? MODE_PROHIBITED : !strncmp(mode, "exclusive", 9) ? MODE_EXCLUSIVE : MODE_DEFAULT;
    for (g->health = OK; strcmp(health, healths[g->health]); g->health++)
        if (g->health == UNLISTED) reject(line);
    const char *options = line + end;
    g->vendor = strstr(options, "vendor=amd") ? AMD : strstr(options, "vendor=intel") ? INTEL : NVIDIA;
    g->temperature = option(options, "temperature=", 40);
    g->clock_mhz = option(options, "clock=", 1800);
    g->integrated = option(options, "integrated=", 0);
    g->reserved = (size_t)option(options, "reserved=", 0) << 20;
    g->context_bytes = (size_t)option(options, "context=", 0) << 20;
    g->parent = option(options, "parent=", -1);
    g->instances = 0;
    if (g->parent >= g - gpus) reject(line);
    if (g->parent >= 0) gpus[g->parent].instances++;
}

int load(void) {
    const char *path = getenv("FAKE_CUDA_CONFIG");
    FILE *f = path ? fopen(path, "re") : NULL;
    char line[512];
    n_gpus = machine_words[0] = 0;
    if (!f) return 0;
    while (n_gpus < MAX_GPUS && fgets(line, sizeof line, f)) {
        if (!strncmp(line, "#!", 2)) strcpy(machine_words, line);
        if (!strchr("#\n", line[strspn(line, " \t")])) parse(line, &gpus[n_gpus++]);
    }
    fclose(f);
    return 1;
}

int machine_is(const char *word) { return load() && strstr(machine_words, word); }

Health health_of(int gpu) {
    load();
    return gpu < n_gpus ? gpus[gpu].health : LOST;
}

Health touch(int gpu) {
    Health health;
    while ((health = health_of(gpu)) == HUNG) usleep(50000);
    if (health == CRASHING) raise(SIGSEGV);
    return health;
}

void chatter(void) {
    if (machine_is("chatty")) dprintf(1, "{\"value\": []}\nfake driver: hello"), dprintf(2, "fake driver: hello\n");
}

int uuid_bytes(const Gpu *g, unsigned char out[16]) {
    const char *p = g->uuid + (g->vendor == INTEL ? 0 : strlen("GPU-"));
    if (g->vendor == AMD) return memcpy(out, p, 16), 1; /* the unique id, as text */
    for (int i = 0; i < 16; i++, p += 2) {
        if (*p == '-') p++;
        if (strlen(p) < 2 || sscanf(p, "%2hhx", &out[i]) != 1) return 0;
    }
    return 1;
}

/* The GPU named by a position in list[] or by a unique UUID prefix, else -1. */
static int resolve(const char *token, const int *list, int n) {
    char *end;
    long index = strtol(token, &end, 10);
    int found = -1, instance = !strncmp(token, "MIG-", 4);
    if (end != token) return index >= 0 && index < n ? list[index] : -1;
    if (!instance && strncmp(token, "GPU-", 4)) return -1;
    for (int i = 0; i < (instance ? n_gpus : n); i++) {
        int gpu = instance ? i : list[i];
        if (gpus[gpu].health == LOST || strncmp(gpus[gpu].uuid, token, strlen(token))) continue;
        if (found >= 0) return -1;
        found = gpu;
    }
    return found;
}

int apply_mask(const char *mask, int *list, int n) {
    if (!mask) return n;
    int chosen[MAX_GPUS], kept = 0;
    char *copy = strdup(mask), *rest = copy, *token;
    for (int gpu; kept < MAX_GPUS && (token = strsep(&rest, ",")) && (gpu = resolve(token, list, n)) >= 0;)
        chosen[kept++] = gpu; /* the list ends at its first invalid entry */
    free(copy);
    memcpy(list, chosen, kept * sizeof *list);
    return kept;
}

/* CUDA's ordinals. The highest capability stands for the fastest card, and only when that order is asked for by
 * name. A card in MIG mode appears as its first instance. */
int nvidia_visible(int *list) {
    const char *order = getenv("CUDA_DEVICE_ORDER");
    int n = 0, fastest_first = order && !strcmp(order, "FASTEST_FIRST");
    load();
    for (int i = 0; i < n_gpus; i++) {
        if (gpus[i].vendor != NVIDIA || gpus[i].parent >= 0 || gpus[i].health == LOST || gpus[i].health == UNLISTED)
            continue;
        int at = n++;
        for (; fastest_first && at && gpus[list[at - 1]].major < gpus[i].major; at--) list[at] = list[at - 1];
        list[at] = i;
    }
    n = apply_mask(getenv("CUDA_VISIBLE_DEVICES"), list, n);
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n_gpus; j++)
            if (gpus[j].parent == list[i]) list[i] = j;
        touch(list[i]);
    }
    return n;
}
