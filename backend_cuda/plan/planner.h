/* What the parts of the backend share while they turn instructions into the steps of a plan. */
#ifndef HLOC_BACKEND_CUDA_PLAN_PLANNER_H
#define HLOC_BACKEND_CUDA_PLAN_PLANNER_H

#include "backend_cuda/backend.h"
#include "backend_cuda/nvrtc/device_library.h"
#include "ir/text/provenance.h"

typedef struct {
    const CompileOptions *options;
    Diag *diag;
    Plan *plan;
    Arena *arena; /* for what the plan does not keep */
    DeviceFiles device_files;
    Writer kernels;     /* CUDA source */
    Map kernel_numbers; /* by source text, so that identical kernels are compiled once */
    Map constant_buffers;
    Map collective_numbers; /* by start */
    Map *results_by_place;  /* only in a plan of one fusion */
    InstrList upcoming;     /* what makes steps in this computation, after the instruction that is being planned */
    Writer constants;
    /* Kernels run one after another, so they all share the scratch memory that follows the temporaries. */
    int64_t scratch_offset;
    StackFrames frames;
} Planner;

/* Removes the first of the upcoming instructions. */
const Instr *plan_take_next(Planner *planner);
Buffer plan_buffer(Planner *planner, const Instr *instr, int output, Access access);
/* A buffer that holds these bytes. */
Buffer plan_constant(Planner *planner, const void *data, int64_t bytes);
/* Memory for one launch, and words that are zero before and after it. */
Buffer plan_scratch(Planner *planner, int64_t bytes);
Buffer plan_counters(Planner *planner, int64_t count);
/* Appends a step named after `instr`. The pointer holds until the next one is added. */
Step *plan_step(Planner *planner, Steps *steps, StepKind kind, const Instr *instr);
/* The same, with buffers: it reads all of each operand, and then writes all of each output. */
Step *plan_call(Planner *planner, Steps *steps, StepKind kind, const Instr *instr);
/* Adds those buffers to a step. */
void step_add_arrays(Planner *planner, Step *step, const Instr *instr);
/* Gives a step a copy of its payload. */
#define STEP_PAYLOAD(planner, step, Type, ...) \
    ((step)->payload = arena_copy(&(planner)->plan->arena, &(Type){__VA_ARGS__}, sizeof(Type)))
void step_add_buffer(Planner *planner, Step *step, Buffer buffer);

/* What the tuner chose, or else the candidate that the options force. */
const char *plan_config(const Planner *planner, const Instr *fusion);
bool plan_kernels(Planner *planner, Steps *steps, const Instr *fusion);
#define DECLARE_PLANNER(id, name, traits, planner, ...) bool planner(Planner *, Steps *, const Instr *);
KERNELS(SKIP_ROW, DECLARE_PLANNER)
bool plan_custom_call(Planner *planner, Steps *steps, const Instr *call);
/* A collective's start or done, or the device's number. */
bool plan_communication(Planner *planner, Steps *steps, const Instr *instr);

/* The bytes of its operands that a fusion reads, and of its results that it writes. Caches are not modelled. */
int64_t fusion_bytes_read(const Instr *fusion);
int64_t fusion_bytes_written(const Instr *fusion);

#endif
