/* Checking and printing a plan. */
#include "runtime/plan/plan.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/plan/step_type.h"

enum { MAX_THREADS = 1024, MAX_SHARED_BYTES = 1 << 20, MAX_ARCHITECTURE = 9999, MAX_EXTRA_DEVICES = 0xffff };

const StepType *step_type(const Step *step)
{
#define STEP_ROW(id, name) &name##_step,
    static const StepType *const types[] = {STEP_KINDS(STEP_ROW)};
    return types[step->kind];
}

const char *array_text(Arena *arena, const Array *array)
{
    return arena_format(arena, "%s[%s]", type_name(array->type), sizes_text(arena, array->dims));
}

bool steps_include(const Steps *steps, StepKind kind)
{
    for (int i = 0; i < steps->count; i++) {
        if (steps->at[i].kind == kind)
            return true;
        for (int j = 0; j < steps->at[i].bodies.count; j++)
            if (steps_include(&steps->at[i].bodies.at[j], kind))
                return true;
    }
    return false;
}

typedef struct {
    const Plan *plan;
    bool *is_donor; /* by argument */
    const char *context;
    Diag *diag;
} Validator;

static bool in_range(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

static bool refuse(const Validator *validator, const char *what, const char *name, const char *problem)
{
    return diag_error(validator->diag, NO_LOCATION, "%s: %s '%s' %s", validator->context, what, name ? name : "",
                      problem);
}

/* `bytes` is the size of a piece. */
static bool split_is_legal(const Plan *plan, const Array *array, int64_t bytes)
{
    const Split *split = &array->split;
    if (!split->counts.count)
        return true;
    if (!in_range(split->counts.count - array->dims.count, 0, 1) || split->pieces.count != plan_device_count(plan))
        return false;
    int64_t pieces = 1;
    for (int i = 0; i < split->counts.count; pieces *= split->counts.at[i++])
        if (!in_range(split->counts.at[i], 1, split->pieces.count / pieces))
            return false;
    for (int i = 0; i < split->pieces.count; i++)
        if (!in_range(split->pieces.at[i], 0, pieces - 1))
            return false;
    return bytes <= MAX_PLAN_BYTES / pieces;
}

static bool array_is_legal(const Plan *plan, const Array *array)
{
    if (array->type >= TYPE_COUNT || type_is(array->type, CLASS_OTHER))
        return false;
    int64_t bytes = type_bytes(array->type);
    for (int i = 0; i < array->dims.count; i++) {
        if (!in_range(array->dims.at[i], 0, MAX_PLAN_BYTES / bytes))
            return false;
        bytes *= array->dims.at[i] ? array->dims.at[i] : 1;
    }
    return split_is_legal(plan, array, bytes);
}

bool buffer_holds(Buffer buffer, ElementType type, Dims dims)
{
    Array array = {.type = type, .dims = dims};
    return array_is_legal(&(Plan){0}, &array) && array_bytes(&array) <= buffer.bytes;
}

static bool validate_arrays(const Validator *validator)
{
    const Plan *plan = validator->plan;
    for (int i = 0; i < plan->arguments.count; i++)
        if (!array_is_legal(plan, &plan->arguments.at[i]))
            return refuse(validator, "argument", plan->arguments.at[i].name, "has an illegal type or shape");
    for (int i = 0; i < plan->results.count; i++) {
        const Array *result = &plan->results.at[i];
        if (!array_is_legal(plan, result))
            return refuse(validator, "result", result->name, "has an illegal type or shape");
        if (!result->is_donated)
            continue;
        if (!in_range(result->donor, 0, plan->arguments.count - 1) || validator->is_donor[result->donor] ||
            array_device_bytes(&plan->arguments.at[result->donor]) != array_device_bytes(result))
            return refuse(validator, "result", result->name, "has no donor of its own size to itself");
        validator->is_donor[result->donor] = true;
    }
    return true;
}

static bool validate_kernels(const Validator *validator)
{
    const Plan *plan = validator->plan;
    for (int i = 0; i < plan->kernels.count; i++) {
        const Kernel *kernel = &plan->kernels.at[i];
        if (plan->images.count && !in_range(kernel->image, 0, plan->images.count - 1))
            return refuse(validator, "kernel", kernel->name, "is in no image");
        if (!in_range(kernel->blocks, 0, INT32_MAX) || !in_range(kernel->threads, 1, MAX_THREADS) ||
            !in_range(kernel->dynamic_shared_bytes, 0, MAX_SHARED_BYTES) ||
            !in_range(kernel->shared_bytes, 0, MAX_SHARED_BYTES))
            return refuse(validator, "kernel", kernel->name, "has an illegal launch size");
    }
    return true;
}

/* Negative if there is no such space. */
static int64_t space_bytes(const Plan *plan, Buffer buffer)
{
    switch (buffer.space) {
    case SPACE_NONE: return 0;
    case SPACE_ARGUMENT:
        return in_range(buffer.index, 0, plan->arguments.count - 1)
                   ? array_device_bytes(&plan->arguments.at[buffer.index])
                   : -1;
    case SPACE_RESULT:
        return in_range(buffer.index, 0, plan->results.count - 1) ? array_device_bytes(&plan->results.at[buffer.index])
                                                                  : -1;
    case SPACE_TEMP: return plan->temp_bytes;
    case SPACE_CONSTANT: return plan->constants.size;
    case SPACE_COUNTER: return plan->counter_bytes;
    }
    return -1;
}

static const char *buffer_problem(const Validator *validator, Buffer buffer)
{
    int64_t room = space_bytes(validator->plan, buffer);
    if (!in_range(buffer.offset, 0, room) || !in_range(buffer.bytes, 0, room - buffer.offset))
        return "has a buffer that lies outside its space";
    if (buffer.access > ACCESS_UPDATE)
        return "has a buffer with an unknown access";
    bool is_read_only =
        buffer.space == SPACE_CONSTANT || (buffer.space == SPACE_ARGUMENT && !validator->is_donor[buffer.index]);
    return is_read_only && buffer.bytes && buffer.access & ACCESS_WRITE
               ? "writes to a constant or to an argument that is not donated"
               : NULL;
}

static const char *step_problem(const Validator *validator, const Step *step)
{
    const StepType *type = step_type(step);
    if (step->bytes_moved < 0)
        return "moves a negative number of bytes";
    if (type->buffer_count != ANY_NUMBER && step->buffers.count != type->buffer_count)
        return "has the wrong number of buffers";
    if (type->body_count == ANY_NUMBER ? !step->bodies.count : step->bodies.count != type->body_count)
        return "has the wrong number of bodies";
    if (type->payload.tag && !step->payload)
        return "does not say what it computes";
    const char *problem = NULL;
    for (int i = 0; i < step->buffers.count && !problem; i++)
        problem = buffer_problem(validator, step->buffers.at[i]);
    return problem || !type->validate ? problem : type->validate(validator->plan, step);
}

static bool validate_steps(const Validator *validator, const Steps *steps)
{
    for (int i = 0; i < steps->count; i++) {
        const Step *step = &steps->at[i];
        if (step->kind >= STEP_KIND_COUNT)
            return refuse(validator, "step", step->name, "is of a kind that only a newer hloc knows");
        const char *problem = step_problem(validator, step);
        if (problem)
            return refuse(validator, step_type(step)->name, step->name, problem);
        for (int j = 0; j < step->bodies.count; j++)
            if (!validate_steps(validator, &step->bodies.at[j]))
                return false;
    }
    return true;
}

bool plan_validate(const Plan *plan, const char *context, Diag *diag)
{
    Arena arena = {0};
    Validator validator = {plan, ARENA_ARRAY(&arena, bool, plan->arguments.count), context, diag};
    bool ok =
        (in_range(plan->architecture, 1, MAX_ARCHITECTURE) && in_range(plan->temp_bytes, 0, MAX_PLAN_BYTES) &&
         in_range(plan->counter_bytes, 0, MAX_PLAN_BYTES) && in_range(plan->extra_devices, 0, MAX_EXTRA_DEVICES)) ||
        refuse(&validator, "plan", plan->name, "has an illegal architecture or size");
    ok = ok && validate_arrays(&validator) && validate_kernels(&validator) && validate_steps(&validator, &plan->steps);
    arena_release(&arena);
    return ok;
}

/* For example "rw temp+512:64": the access, the space, the offset if any, and the size. */
static void print_buffer(Buffer buffer, Writer *writer)
{
    static const char *const spaces[] = {"none", "argument", "result", "temp", "constant", "counter"};
    writer_format(writer, "%s%s %s", buffer.access & ACCESS_READ ? "r" : "", buffer.access & ACCESS_WRITE ? "w" : "",
                  spaces[buffer.space]);
    if (buffer.space == SPACE_ARGUMENT || buffer.space == SPACE_RESULT)
        writer_format(writer, "%" PRId64, buffer.index);
    if (buffer.offset)
        writer_format(writer, "+%" PRId64, buffer.offset);
    writer_format(writer, ":%" PRId64, buffer.bytes);
}

/* " in scope at source" */
static const char *place_text(const Step *step, Arena *arena)
{
    const char *scope = step->scope ? step->scope : "", *source = step->source ? step->source : "";
    return printable_name(arena,
                          arena_format(arena, "%s%s%s%s", *scope ? " in " : "", scope, *source ? " at " : "", source));
}

const char *step_label(const Plan *plan, const Step *step, Arena *arena)
{
    const char *kind = step->kind == STEP_KERNEL ? plan->kernels.at[step->kernel].name : step_type(step)->name;
    const char *number = step->kind == STEP_KERNEL ? strrchr(kind, '_') : NULL;
    return arena_format(arena, "%.*s%s", number ? (int)(number - kind) : (int)strlen(kind), kind,
                        place_text(step, arena));
}

void plan_print_steps(const Plan *plan, const Steps *steps, Writer *writer)
{
    for (int i = 0; i < steps->count; i++) {
        const Step *step = &steps->at[i];
        const StepType *type = step_type(step);
        Writer line = {.arena = writer->arena};
        writer_format(&line, "%s: %s", step->name ? step->name : "", type->name);
        if (type->describe)
            type->describe(plan, step, &line);
        if (step->config && *step->config)
            writer_format(&line, " config=%s", step->config);
        int shown = 0;
        for (int j = 0; j < step->buffers.count; j++) {
            if (step->buffers.at[j].space == SPACE_NONE)
                continue;
            writer_string(&line, shown++ ? ", " : " (");
            print_buffer(step->buffers.at[j], &line);
        }
        writer_line(writer, "%s%s%s", writer_text(&line), shown ? ")" : "", place_text(step, writer->arena));
        for (int j = 0; j < step->bodies.count; j++) {
            writer_open(writer, "body %d", j);
            plan_print_steps(plan, &step->bodies.at[j], writer);
            writer_close(writer);
        }
    }
}

static void print_arrays(const char *role, const Array *arrays, int count, Writer *writer)
{
    for (int i = 0; i < count; i++) {
        writer_format(writer, "%s%d %s %s", role, i, array_text(writer->arena, &arrays[i]),
                      arrays[i].name ? arrays[i].name : "");
        if (arrays[i].split.counts.count)
            writer_format(writer, ", a part of [%s]",
                          dims_text(writer->arena, split_whole(&arrays[i].split, arrays[i].dims)));
        if (arrays[i].is_donated)
            writer_format(writer, " in argument%" PRId64, arrays[i].donor);
        writer_string(writer, "\n");
    }
}

void plan_print(const Plan *plan, Writer *writer)
{
    writer_line(writer, "plan %s for sm_%" PRId64, plan->name ? plan->name : "", plan->architecture);
    if (plan->extra_devices)
        writer_line(writer, "on each of %d devices", plan_device_count(plan));
    if (plan->dependent_launch)
        writer_line(writer, "with dependent launch");
    print_arrays("argument", plan->arguments.at, plan->arguments.count, writer);
    print_arrays("result", plan->results.at, plan->results.count, writer);
    writer_line(writer, "temp %" PRId64 " bytes, constant %" PRId64 " bytes, counter %" PRId64 " bytes\n",
                plan->temp_bytes, plan->constants.size, plan->counter_bytes);
    plan_print_steps(plan, &plan->steps, writer);
}
