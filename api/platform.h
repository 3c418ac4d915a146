/* The one place that picks the tables behind the runtime: NVIDIA's or the simulator's. */
#ifndef HLOC_API_PLATFORM_H
#define HLOC_API_PLATFORM_H

#include "runtime/cuda/device.h"
#include "runtime/plan/plan.h"

enum { NEWEST_SIMULATED_ARCHITECTURE = 90 };

typedef enum { PLATFORM_AUTO, PLATFORM_CUDA, PLATFORM_SIM, PLATFORM_INTERPRETER } PlatformKind;

typedef struct {
    const char *word, *title; /* "sim", "the simulator" */
} PlatformName;

extern const PlatformName platform_names[];

typedef struct {
    PlatformKind kind; /* never PLATFORM_AUTO */
    Platform platform; /* empty for the interpreter */
    Gpu gpu;           /* what to compile for, unless the user says */
} Target;

/* PLATFORM_AUTO becomes cuda if a GPU answers and sim if not, with a note that says which. */
bool target_choose(Target *target, PlatformKind kind, Diag *diag);
/* Gives the simulator the plan's architecture and devices. Call it while no device is open. */
bool target_prepare(const Target *target, const Plan *plan, Diag *diag);
/* Sets the memory of each simulated GPU. */
void target_limit_simulator(uint64_t bytes);
/* The GPU present if it is of that architecture, else the table's. 0 asks for the one present, else the oldest. */
Gpu gpu_to_compile_for(int architecture);

#endif
