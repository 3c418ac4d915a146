/* The plan: everything that running a compiled model needs, with no reference to the IR. */
#ifndef HLOC_RUNTIME_PLAN_PLAN_H
#define HLOC_RUNTIME_PLAN_PLAN_H

#include "support/arrays/dims.h"
#include "support/arrays/element_type.h"
#include "support/arrays/packing.h"
#include "support/arrays/split.h"
#include "support/bytes.h"
#include "support/diag.h"
#include "support/gpu.h"

/* The values of these enums are stored in files: add new ones at the end. */

typedef enum {
    SPACE_NONE,     /* an optional buffer that is absent */
    SPACE_ARGUMENT, /* `index` says which */
    SPACE_RESULT,
    SPACE_TEMP,     /* one allocation, whose contents need not survive a run */
    SPACE_CONSTANT, /* Plan.constants, on the device */
    SPACE_COUNTER,  /* zeroed once at load; a kernel that counts there leaves zero behind */
} Space;

typedef enum { ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_UPDATE = 3 } Access;

typedef struct {
    Space space;
    int64_t index, offset, bytes;
    Access access;
} Buffer;

/* An argument or a result as one device has it: dense and row-major. */
typedef struct {
    const char *name;
    ElementType type;
    Dims dims;
    /* A result that takes over the buffer of argument `donor`. Steps name that buffer as the argument. */
    bool is_donated;
    int64_t donor;
    Split split;
} Array;

/* One program as NVRTC compiled it. */
typedef struct {
    Bytes cubin;
    Bytes ptx; /* with its final NUL */
} Image;

typedef struct {
    const char *name;
    int64_t image;
    int64_t blocks, threads, dynamic_shared_bytes;
    int64_t registers, shared_bytes, spill_bytes; /* from ptxas */
} Kernel;

/* A row has the StepType `name_step`, in a file of runtime/steps/ that says what the step does. */
/* clang-format off */
#define STEP_KINDS(X) \
    X(KERNEL, kernel) X(MATMUL, matmul) X(COPY, copy) X(REPEAT, repeat) X(WHILE, while) X(IF, if) X(SWITCH, switch) \
    X(CONVOLUTION, convolution) X(FFT, fft) X(CHECK, check) X(COLLECTIVE, collective) X(WAIT, wait) \
    X(DEVICE_ID, device_id) X(RANDOM_KEY, random_key) X(SOLVER, solver) X(CALLBACK, callback)
/* clang-format on */

#define STEP_ENUMERATOR(id, name) STEP_##id,
typedef enum { STEP_KINDS(STEP_ENUMERATOR) STEP_KIND_COUNT } StepKind;

typedef struct Step Step;
typedef VEC(Step) Steps;

struct Step {
    StepKind kind;
    const char *name;    /* of the instruction that it came from */
    int64_t bytes_moved; /* what it touches of each operand and result */
    VEC(Buffer) buffers;
    VEC(Steps) bodies;
    int64_t kernel, count;
    const char *config; /* the kernel's configuration or the library's algorithm that was chosen; else NULL or empty */
    void *payload;      /* of the type that its kind has, if it has one */
    /* Where it comes from in the user's program, as "encoder/dot_general" and "model.py:12"; else NULL or empty. */
    const char *scope, *source;
};

typedef struct {
    Arena arena; /* owns everything here, but Bytes may point into the file that the plan was read from */
    const char *name;
    int64_t architecture;
    int64_t extra_devices; /* beyond the first; all run the same steps */
    bool dependent_launch; /* the kernel of each kernel step waits for earlier work itself, so it may start early */
    double tolerance;      /* the floor that ir/analysis/tolerance.h gives the module, or 0 */
    VEC(Array) arguments;
    VEC(Array) results;
    int64_t temp_bytes, counter_bytes;
    Bytes constants;
    VEC(Image) images;
    VEC(Kernel) kernels;
    Steps steps;
} Plan;

/* The arguments, and then the results. */
static inline const Array *plan_array(const Plan *plan, int position)
{
    int result = position - plan->arguments.count;
    return result < 0 ? &plan->arguments.at[position] : &plan->results.at[result];
}

static inline int64_t array_device_bytes(const Array *array)
{
    return packed_bytes(array->type, dims_product(array->dims));
}

/* On the host. */
static inline int64_t array_bytes(const Array *array)
{
    return dims_product(array->dims) * type_bytes(array->type);
}

static inline int plan_device_count(const Plan *plan)
{
    return (int)plan->extra_devices + 1;
}

/* "f32[2,3]" */
const char *array_text(Arena *arena, const Array *array);
/* Checks every number that the executor relies on, buffer ranges included. Images may still be missing. An error
 * starts with `context`, which says whose fault it is. */
bool plan_validate(const Plan *plan, const char *context, Diag *diag);
/* Whether any step, at any depth, is of that kind. */
bool steps_include(const Steps *steps, StepKind kind);
/* As in "matmul in encoder/dot_general at model.py:12", with as much as is known. A kernel goes by its shape. */
const char *step_label(const Plan *plan, const Step *step, Arena *arena);
/* A listing of a valid plan, for people. */
void plan_print(const Plan *plan, Writer *writer);
/* Only the steps of that. */
void plan_print_steps(const Plan *plan, const Steps *steps, Writer *writer);

/* For each argument of a valid plan, whether its contents may reach a step or a result. */
const bool *plan_reads_arguments(const Plan *plan, Arena *arena);

#endif
