/* What a plan needs to know of each kind of step, without running it. */
#ifndef HLOC_RUNTIME_PLAN_STEP_TYPE_H
#define HLOC_RUNTIME_PLAN_STEP_TYPE_H

#include "runtime/plan/records.h"

/* Above the size of any buffer, and low enough that sums of sizes cannot overflow. */
#define MAX_PLAN_BYTES (INT64_C(1) << 56)

enum { ANY_NUMBER = -1 };

typedef struct {
    const char *name;
    const char *launch_kind;      /* "kernel", "library" or "copy"; NULL for control flow */
    bool needs_host;              /* the host has a part in each run of it, so no graph can hold it */
    int buffer_count, body_count; /* or ANY_NUMBER */
    Field payload;
    /* What is wrong, or NULL. The counts are right, and each buffer lies within its space. */
    const char *(*validate)(const Plan *plan, const Step *step);
    /* Writes what is particular to the step, within a line. Both functions may be NULL. */
    void (*describe)(const Plan *plan, const Step *step, Writer *writer);
    /* The title of the library that it opens. NULL if it opens none. */
    const char *(*library)(const Step *step);
    const struct StepRunner *runner; /* for the executor alone */
} StepType;

#define DECLARE_STEP(id, name) extern const StepType name##_step;
STEP_KINDS(DECLARE_STEP)

const StepType *step_type(const Step *step);
/* Whether a dense array, of sizes that may be damaged, fits a buffer. */
bool buffer_holds(Buffer buffer, ElementType type, Dims dims);

#endif
