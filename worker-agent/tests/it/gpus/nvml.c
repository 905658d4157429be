// A stand-in for NVML: two H100s that keep MIG's rules. It does no GPU work.
//
// Its state is files in the folder STATE, which tests and jobs read and write too. For card N:
//   N.mig          exists while MIG mode is on
//   N.slice.S      "PROFILE_ID COMPUTE_INSTANCES" of the GPU instance that starts at slot S
//   N.processes    lines of "PID MEBIBYTES BUSY_PERCENT SLOT THROUGH_MPS"; SLOT is -1 without MIG
//   N.xids         one event on each line
//   N.ecc          the count of uncorrected errors
//   N.lost         exists once it has fallen off the bus
//   N.stuck        exists if a change of mode needs a reboot
// and `unprivileged` exists if the caller is to be treated as not root.

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned uint;
typedef unsigned long long u64;
// A card's number, and for a slice or an instance the slot where it starts.
typedef unsigned long handle;
#define HANDLE(card, slot) (0x1000ul | (card) << 4 | ((slot) + 1))
#define CARD(h) ((int)((h) >> 4 & 15))
#define SLOT(h) ((int)((h) & 15) - 1)
#define CARDS 2
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { OK, INVALID = 2, UNSUPPORTED, DENIED, NOT_FOUND = 6, TOO_SMALL, TIMEOUT = 10, LOST = 15,
       RESET_REQUIRED, IN_USE = 19, NO_ROOM = 23, WRONG_VERSION = 25 };

// A profile is asked for by its kind, and used by its id. `starts` has a bit for each slot.
static const struct profile { uint kind, id, units, size, starts; u64 mib; const char *name; } PROFILES[] = {
    {0, 19, 1, 1, 0x7f, 9984, "1g.10gb"},  {7, 20, 1, 1, 0x7f, 9984, "1g.10gb+me"},
    {9, 15, 1, 2, 0x55, 20096, "1g.20gb"}, {1, 14, 2, 2, 0x15, 20096, "2g.20gb"},
    {2, 9, 3, 4, 0x11, 40448, "3g.40gb"},  {3, 5, 4, 4, 0x01, 40448, "4g.40gb"},
    {4, 0, 7, 8, 0x01, 81152, "7g.80gb"},
};
static const uint COMPUTE_UNITS[] = {1, 2, 3, 4, 7};

static const char *path(const char *format, ...) {
    static __thread char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsprintf(text + sprintf(text, "%s/", STATE), format, arguments);
    va_end(arguments);
    return text;
}
static int has(handle h, const char *what) { return !access(path("%d.%s", CARD(h), what), F_OK); }
#define REQUIRE(condition, error) if (!(condition)) return error
#define PRESENT(h) REQUIRE(!has(h, "lost"), LOST)
#define PRIVILEGED REQUIRE(access(path("unprivileged"), F_OK), DENIED)
#define IN_MIG_MODE(h) PRESENT(h); REQUIRE(has(h, "mig"), UNSUPPORTED)

static const struct profile *by_id(uint id) {
    for (uint i = 0; i < COUNT(PROFILES); i++) if (PROFILES[i].id == id) return &PROFILES[i];
    return NULL;
}
static const struct profile *slice(handle h, int *computes) {
    uint id;
    int count;
    FILE *file = fopen(path("%d.slice.%d", CARD(h), SLOT(h)), "r");
    if (!file) return NULL;
    int fields = fscanf(file, "%u %d", &id, computes ? computes : &count);
    fclose(file);
    return fields == 2 ? by_id(id) : NULL;
}
static int put_slice(handle h, uint id, int computes) {
    char draft[4096];
    FILE *file = fopen(strcpy(draft, path("%d.draft", CARD(h))), "w");
    fprintf(file, "%u %d\n", id, computes);
    fclose(file);
    return rename(draft, path("%d.slice.%d", CARD(h), SLOT(h)));
}
static uint slots(uint start, uint size) { return ((1u << size) - 1) << start; }

// The living processes on a card or a slice.
struct process { int pid, mib, busy, slot, mps; };
static uint processes(handle h, struct process found[64]) {
    uint count = 0;
    struct process p;
    FILE *file = fopen(path("%d.processes", CARD(h)), "r");
    if (!file) return 0;
    while (count < 64 && fscanf(file, "%d %d %d %d %d", &p.pid, &p.mib, &p.busy, &p.slot, &p.mps) == 5)
        if ((!kill(p.pid, 0) || errno == EPERM) && (SLOT(h) < 0 || SLOT(h) == p.slot)) found[count++] = p;
    fclose(file);
    return count;
}

int nvmlInit_v2(void) { return OK; }
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(uint *count) { *count = CARDS; return OK; }
int nvmlDeviceGetHandleByIndex_v2(uint index, handle *h) { *h = HANDLE(index, -1); PRESENT(*h); return OK; }
int nvmlDeviceGetUUID(handle h, char *text, uint room) {
    snprintf(text, room, SLOT(h) < 0 ? "GPU-%d" : "MIG-%d-%d", CARD(h), SLOT(h));
    return OK;
}
int nvmlDeviceGetName(handle h, char *text, uint room) {
    const struct profile *p = slice(h, NULL);
    snprintf(text, room, "NVIDIA H100 80GB HBM3%s%s", p ? " MIG " : "", p ? p->name : "");
    return OK;
}
int nvmlDeviceGetMemoryInfo_v2(handle h, struct { uint version; u64 total, reserved, free, used; } *info) {
    const struct profile *p = slice(h, NULL);
    PRESENT(h);
    info->total = (p ? p->mib : 81559) << 20;
    return OK;
}
int nvmlDeviceGetMinorNumber(handle h, uint *minor) { *minor = CARD(h); return OK; }
int nvmlDeviceGetCudaComputeCapability(handle h, int *major, int *minor) { *major = 9, *minor = 0; return OK; }

// MIG

int nvmlDeviceGetMigMode(handle h, uint *current, uint *pending) {
    PRESENT(h);
    *current = *pending = has(h, "mig");
    return OK;
}
int nvmlDeviceSetMigMode(handle h, uint mode, int *activation) {
    struct process found[64];
    PRESENT(h); PRIVILEGED;
    *activation = processes(h, found) ? IN_USE : has(h, "stuck") ? RESET_REQUIRED : OK;
    for (int slot = 0; slot < 8; slot++) if (slice(HANDLE(CARD(h), slot), NULL)) *activation = IN_USE;
    if (*activation == OK && mode) fclose(fopen(path("%d.mig", CARD(h)), "w"));
    if (*activation == OK && !mode) unlink(path("%d.mig", CARD(h)));
    return OK;
}
struct profile_info { uint version, id, p2p, units, unused[7]; u64 mib; char name[96]; };
int nvmlDeviceGetGpuInstanceProfileInfoV(handle h, uint kind, struct profile_info *info) {
    IN_MIG_MODE(h);
    REQUIRE(info->version == (sizeof *info | 2 << 24), WRONG_VERSION);
    for (const struct profile *p = PROFILES; p < PROFILES + COUNT(PROFILES); p++) {
        if (p->kind != kind) continue;
        info->id = p->id, info->units = p->units, info->mib = p->mib;
        sprintf(info->name, "MIG %s", p->name);
        return OK;
    }
    return UNSUPPORTED;
}
struct place { uint start, size; };
int nvmlDeviceGetGpuInstancePossiblePlacements_v2(handle h, uint id, struct place *places, uint *count) {
    const struct profile *p = by_id(id);
    IN_MIG_MODE(h); PRIVILEGED; REQUIRE(p, INVALID);
    *count = 0;
    for (uint start = 0; start < 8; start++)
        if (p->starts >> start & 1) places[(*count)++] = (struct place){start, p->size};
    return OK;
}
int nvmlDeviceCreateGpuInstanceWithPlacement(handle h, uint id, const struct place *at, handle *instance) {
    const struct profile *p = by_id(id);
    IN_MIG_MODE(h); PRIVILEGED;
    REQUIRE(p && at->size == p->size && at->start < 8 && p->starts >> at->start & 1, INVALID);
    for (int slot = 0; slot < 8; slot++) {
        const struct profile *other = slice(HANDLE(CARD(h), slot), NULL);
        REQUIRE(!other || !(slots(slot, other->size) & slots(at->start, at->size)), NO_ROOM);
    }
    return put_slice(*instance = HANDLE(CARD(h), at->start), id, 0);
}
int nvmlDeviceGetGpuInstances(handle h, uint id, handle *instances, uint *count) {
    IN_MIG_MODE(h); PRIVILEGED; REQUIRE(by_id(id), INVALID);
    *count = 0;
    for (int slot = 0; slot < 8; slot++)
        if (slice(HANDLE(CARD(h), slot), NULL) == by_id(id)) instances[(*count)++] = HANDLE(CARD(h), slot);
    return OK;
}
#define INSTANCE(h) int computes; const struct profile *p = slice(h, &computes); REQUIRE(p, INVALID)
int nvmlDeviceGetGpuInstanceId(handle h, uint *id) { *id = 13 - SLOT(h); return OK; }
int nvmlGpuInstanceGetInfo(handle h, struct { handle card; uint id, profile; struct place at; } *info) {
    INSTANCE(h);
    info->card = HANDLE(CARD(h), -1), info->profile = p->id, info->at = (struct place){SLOT(h), p->size};
    return nvmlDeviceGetGpuInstanceId(h, &info->id);
}
int nvmlGpuInstanceGetComputeInstanceProfileInfo(handle h, uint kind, uint engines, struct { uint id, units; } *info) {
    INSTANCE(h);
    REQUIRE(kind < COUNT(COMPUTE_UNITS) && COMPUTE_UNITS[kind] <= p->units, UNSUPPORTED);
    info->id = 100 + COMPUTE_UNITS[kind], info->units = COMPUTE_UNITS[kind];
    return OK;
}
// Only a compute instance that fills its GPU instance is modelled.
int nvmlGpuInstanceCreateComputeInstance(handle h, uint id, handle *compute) {
    INSTANCE(h); REQUIRE(id == 100 + p->units, INVALID); REQUIRE(!computes, NO_ROOM);
    return put_slice(*compute = h, p->id, 1);
}
int nvmlGpuInstanceGetComputeInstances(handle h, uint id, handle *found, uint *count) {
    INSTANCE(h);
    *found = h, *count = id == 100 + p->units ? computes : 0;
    return OK;
}
int nvmlComputeInstanceDestroy(handle h) {
    struct process found[64];
    INSTANCE(h); REQUIRE(!processes(h, found), IN_USE);
    return put_slice(h, p->id, 0);
}
int nvmlGpuInstanceDestroy(handle h) {
    INSTANCE(h); REQUIRE(!computes, IN_USE);
    return unlink(path("%d.slice.%d", CARD(h), SLOT(h)));
}
int nvmlDeviceGetMaxMigDeviceCount(handle h, uint *count) { *count = 7; return OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(handle h, uint index, handle *device) {
    int computes;
    *device = HANDLE(CARD(h), 6 - index);
    return slice(*device, &computes) && computes ? OK : NOT_FOUND;
}

// Use

struct process_info { uint pid; u64 memory; uint instance, compute; };
static int list(handle h, int mps, uint *count, struct process_info *infos) {
    struct process found[64];
    uint all = processes(h, found), room = *count;
    PRESENT(h);
    *count = 0;
    for (struct process *p = found; p < found + all; p++)
        if (p->mps == mps && (*count)++ < room) *infos++ = (struct process_info){p->pid, (u64)p->mib << 20, -1, -1};
    return *count > room ? TOO_SMALL : OK;
}
int nvmlDeviceGetComputeRunningProcesses_v3(handle h, uint *count, struct process_info *infos) { return list(h, 0, count, infos); }
int nvmlDeviceGetMPSComputeRunningProcesses_v3(handle h, uint *count, struct process_info *infos) { return list(h, 1, count, infos); }
int nvmlDeviceGetUtilizationRates(handle h, struct { uint gpu, memory; } *rates) {
    struct process found[64];
    PRESENT(h); REQUIRE(!has(h, "mig"), UNSUPPORTED);
    rates->gpu = rates->memory = 0;
    for (uint i = processes(h, found); i--;) rates->gpu += found[i].busy;
    return OK;
}
struct sample { uint pid; u64 time; uint sm, memory, encoder, decoder; };
int nvmlDeviceGetProcessUtilization(handle h, struct sample *samples, uint *count, u64 since) {
    struct process found[64];
    uint all = processes(h, found), room = *count;
    PRESENT(h); REQUIRE(!has(h, "mig"), UNSUPPORTED);
    *count = 0;
    for (struct process *p = found; p < found + all; p++)
        if (p->busy && !p->mps && (*count)++ < room) *samples++ = (struct sample){p->pid, since + 1, p->busy};
    return !*count ? NOT_FOUND : *count > room ? TOO_SMALL : OK;
}

// Health

int nvmlDeviceGetTotalEccErrors(handle h, int kind, int counter, u64 *count) {
    PRESENT(h); REQUIRE(kind == 1 && counter == 0, INVALID);
    FILE *file = fopen(path("%d.ecc", CARD(h)), "r");
    if (!file || fscanf(file, "%llu", count) != 1) *count = 0;
    if (file) fclose(file);
    return OK;
}
// A set hears only of what happens after a card is registered with it.
struct set { handle card; FILE *xids; };
int nvmlEventSetCreate(struct set **set) { *set = calloc(1, sizeof **set); return OK; }
int nvmlEventSetFree(struct set *set) { if (set->xids) fclose(set->xids); free(set); return OK; }
int nvmlDeviceRegisterEvents(handle h, u64 kinds, struct set *set) {
    PRESENT(h); REQUIRE(kinds == 8 && !set->xids, UNSUPPORTED);
    set->card = h, set->xids = fopen(path("%d.xids", CARD(h)), "a+");
    return fseek(set->xids, 0, SEEK_END);
}
int nvmlEventSetWait_v2(struct set *set, struct { handle card; u64 kind, data; } *event, uint patience) {
    clearerr(set->xids);
    REQUIRE(fscanf(set->xids, "%llu", &event->data) == 1, TIMEOUT);
    event->card = set->card, event->kind = 8;
    return OK;
}
