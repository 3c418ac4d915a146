/* Convolutions through cuDNN. A step is also a kernel launch, which runs if the library is missing or refuses. */
#include <inttypes.h>
#include <string.h>

#include "runtime/execute/step.h"
#include "runtime/steps/convolution_graph.h"

enum { MOST_WORKSPACE = 1 << 30, MOST_DIMENSIONS = 5 };

static const char *const kind_names[] = {[CONVOLUTION_FORWARD] = "forward",
                                         [CONVOLUTION_INPUT_GRADIENT] = "input-gradient",
                                         [CONVOLUTION_FILTER_GRADIENT] = "filter-gradient"};

const int convolution_roles[][CONVOLUTION_ARRAY_COUNT] = {
    [CONVOLUTION_FORWARD] = {CONVOLUTION_X, CONVOLUTION_W, CONVOLUTION_Y},
    [CONVOLUTION_INPUT_GRADIENT] = {CONVOLUTION_Y, CONVOLUTION_W, CONVOLUTION_X},
    [CONVOLUTION_FILTER_GRADIENT] = {CONVOLUTION_X, CONVOLUTION_Y, CONVOLUTION_W},
};

typedef struct {
    ConvolutionGraph graph;
    /* The best guess, and then the plan's choice. The last one runs, and is dropped if the library refuses it. */
    const Engine *engines[2];
    int engine_count;
    Task fallback;
} Call;

Dims convolution_strides(const Convolution *convolution, int array)
{
    Dims sizes = convolution->sizes[array], order = dims_range(0, sizes.count);
    if (convolution->channels_last)
        order = dims_join(dims_complement(DIMS(1), sizes.count), DIMS(1));
    return dims_select(dims_row_major_strides(dims_select(sizes, order)), dims_invert(order));
}

static bool fits_int(Dims dims, int count, int64_t least)
{
    for (int i = 0; i < dims.count; i++)
        if (dims.at[i] < least || dims.at[i] > INT32_MAX)
            return false;
    return dims.count == count;
}

/* The library itself checks that the sizes agree with each other. */
static const char *validate(const Plan *plan, const Step *step)
{
    const Convolution *c = step->payload;
    int spatial = c->padding.count;
    if (step->buffers.count < CONVOLUTION_ARRAY_COUNT || !(step->buffers.at[2].access & ACCESS_WRITE))
        return "needs two operands and a writable result";
    if ((int)c->kind >= COUNT_OF(kind_names) || !convolution_has_type(c->type))
        return "has a kind or a type that is unknown";
    if (spatial < 2 || spatial + 2 > MOST_DIMENSIONS || !fits_int(c->padding, spatial, 0) ||
        !fits_int(convolution_padding_after(c), spatial, 0) || !fits_int(c->strides, spatial, 1) ||
        !fits_int(c->dilations, spatial, 1) || !fits_int(DIMS(c->groups), 1, 1))
        return "has a window that is out of range";
    for (int i = 0; i < CONVOLUTION_ARRAY_COUNT; i++) {
        Dims sizes = c->sizes[convolution_roles[c->kind][i]];
        if (!fits_int(sizes, spatial + 2, 1) || !buffer_holds(step->buffers.at[i], c->type, sizes) ||
            dims_product(sizes) > INT32_MAX)
            return "has an array that does not fit its buffer";
    }
    return kernel_step.validate(plan, step);
}

static void describe(const Plan *plan, const Step *step, Writer *writer)
{
    const Convolution *c = step->payload;
    Arena *arena = writer->arena;
    const char *padding = dims_text(arena, c->padding);
    if (c->padding_after.count)
        padding = arena_format(arena, "%s+%s", padding, dims_text(arena, c->padding_after));
    writer_format(writer, " %s %s x=%s w=%s y=%s padding=%s strides=%s dilations=%s groups=%" PRId64 "%s%s, or else",
                  kind_names[c->kind], type_name(c->type), dims_text(arena, c->sizes[CONVOLUTION_X]),
                  dims_text(arena, c->sizes[CONVOLUTION_W]), dims_text(arena, c->sizes[CONVOLUTION_Y]), padding,
                  dims_text(arena, c->strides), dims_text(arena, c->dilations), c->groups,
                  c->channels_last ? " channels-last" : "", c->tf32 ? " tf32" : "");
    kernel_step.describe(plan, step, writer);
}

static bool adopt(Task *task, Engine *engine, Diag *refusals)
{
    Call *call = task->state;
    bool ok = convolution_plan_engine(&call->graph, engine, refusals) &&
              (engine->workspace_bytes <= MOST_WORKSPACE ||
               diag_error(refusals, NO_LOCATION, "cuDNN needs too large a workspace")) &&
              library_reserve(task->library, engine->workspace_bytes, refusals);
    if (ok)
        call->engines[call->engine_count++] = engine;
    return ok;
}

/* Planning loads an engine's kernels, so only those that may run are planned. Refusals matter only if all meet one. */
static void choose_engine(Executable *executable, Task *task, Diag *refusals)
{
    Call *call = task->state;
    for (int i = 0; i < call->graph.engines.count; i++) {
        Engine *engine = &call->graph.engines.at[i];
        if (!call->engine_count && adopt(task, engine, refusals))
            task_offer(executable, task, engine->config);
        else if (call->engine_count && task_offer(executable, task, engine->config))
            adopt(task, engine, refusals);
    }
}

/* `refusal` holds no error when the library failed to start for an earlier step, which has given the note. */
static void note_fallback(const Task *task, const Diag *refusal, Diag *diag)
{
    if (refusal->error && !task->library->has_given_note)
        diag_note(diag, NO_LOCATION, "a slower kernel stands in for cuDNN, first in '%s' (%.*s)", task->step->name,
                  (int)strcspn(refusal->error, "\n"), refusal->error);
    task->library->has_given_note = true;
}

static bool prepare(Executable *executable, Task *task, Diag *diag)
{
    Diag refusals = {0};
    bool is_open = task_open_library(executable, task, &dnn_library, &refusals);
    Call *call = task->state = ARENA_NEW(&executable->arena, Call);
    call->graph = (ConvolutionGraph){task->step->payload, task->library, .arena = &executable->arena};
    if (is_open && convolution_find_engines(&call->graph, &refusals))
        choose_engine(executable, task, &refusals);
    if (!call->engine_count)
        note_fallback(task, &refusals, diag);
    diag_release(&refusals);
    call->fallback.step = task->step;
    return kernel_step.runner->prepare(executable, &call->fallback, diag);
}

/* The library may refuse at the call what it has planned. */
static bool enqueue(Executable *executable, Task *task, Diag *diag)
{
    Call *call = task->state;
    void *arrays[CONVOLUTION_ARRAY_COUNT];
    for (int i = 0; i < CONVOLUTION_ARRAY_COUNT; i++)
        arrays[convolution_roles[call->graph.convolution->kind][i]] =
            as_pointer(executable_address(executable, task->step->buffers.at[i]));
    while (call->engine_count) {
        cudnnStatus_t status;
        if (!convolution_execute(&call->graph, call->engines[call->engine_count - 1], arrays, &status, diag))
            return false;
        if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED)
            return library_check(task->library, offsetof(DnnCalls, execute), status, diag);
        Diag refusal = {0};
        library_check(task->library, offsetof(DnnCalls, execute), status, &refusal);
        if (!--call->engine_count)
            note_fallback(task, &refusal, diag);
        diag_release(&refusal);
    }
    return kernel_step.runner->enqueue(executable, &call->fallback, diag);
}

static bool release(Task *task, Diag *diag)
{
    return convolution_release(&((const Call *)task->state)->graph, diag);
}

/* clang-format off */
static const Field convolution_fields[] = {
    FIELD(1, Convolution, kind, AS_ENUM),
    FIELD(2, Convolution, type, AS_ENUM),
    FIELD(3, Convolution, tf32, AS_BOOL),
    FIELD(4, Convolution, channels_last, AS_BOOL),
    FIELD(5, Convolution, groups, AS_WORD),
    FIELD(6, Convolution, sizes[CONVOLUTION_X], AS_DIMS),
    FIELD(7, Convolution, sizes[CONVOLUTION_W], AS_DIMS),
    FIELD(8, Convolution, sizes[CONVOLUTION_Y], AS_DIMS),
    FIELD(9, Convolution, padding, AS_DIMS),
    FIELD(10, Convolution, strides, AS_DIMS),
    FIELD(11, Convolution, dilations, AS_DIMS),
    FIELD(12, Convolution, padding_after, AS_DIMS),
    {0},
};
/* clang-format on */

/* From buffers 0 and 1 to buffer 2. */
static const char *library_title(const Step *step)
{
    (void)step;
    return dnn_library.file.title;
}

const StepType convolution_step = {"convolution",
                                   "library",
                                   .buffer_count = ANY_NUMBER,
                                   .payload = PAYLOAD(9, Convolution, convolution_fields),
                                   .validate = validate,
                                   .describe = describe,
                                   .library = library_title,
                                   STEP_RUNNER(enqueue, prepare, release)};
