/* Walks the scheduled module and writes the plan: its signature, buffers and control flow. */
#include "backend_cuda/plan/planner.h"
#include "ir/analysis/collective.h"
#include "ir/text/arguments.h"
#include "passes/loop/loops.h"
#include "support/integer.h"

const unsigned NEEDED_PROPERTIES = IR_CALLS_INLINED | IR_EXPANDED | IR_TUPLES_FLAT | IR_LAYOUTS_ASSIGNED | IR_LOWERED |
                                   IR_REDUCTIONS_NORMAL | IR_FUSED | IR_SCHEDULED | IR_COPIES_INSERTED |
                                   IR_BUFFERS_ASSIGNED | IR_PER_DEVICE | IR_COLLECTIVES_LEGAL |
                                   IR_COLLECTIVES_ASYNCHRONOUS;

Buffer plan_constant(Planner *planner, const void *data, int64_t bytes)
{
    void **known = map_slot(&planner->constant_buffers, data, (size_t)bytes);
    if (!*known) {
        static const char padding[BUFFER_ALIGNMENT];
        Writer *constants = &planner->constants;
        writer_bytes(constants, padding, -constants->length % BUFFER_ALIGNMENT);
        Buffer buffer = {
            .space = SPACE_CONSTANT, .offset = (int64_t)constants->length, .bytes = bytes, .access = ACCESS_READ};
        *known = arena_copy(planner->arena, &buffer, sizeof buffer);
        writer_bytes(constants, data, (size_t)bytes);
    }
    return *(Buffer *)*known;
}

/* In a plan of one fusion, each place that the fusion uses is a result. */
static Place place_alone(Planner *planner, Place place, const Shape *shape)
{
    Plan *plan = planner->plan;
    void **slot = map_slot(planner->results_by_place, (int64_t[]){place.kind, place.position}, 2 * sizeof(int64_t));
    if (!*slot) {
        *slot =
            arena_copy(planner->arena, &(Place){.kind = PLACE_RESULT, .position = plan->results.count}, sizeof place);
        VEC_PUSH(&plan->arena, &plan->results, (Array){.type = shape->type, .dims = DIMS(0)});
    }
    Array *result = &plan->results.at[((Place *)*slot)->position];
    result->dims.at[0] = max_of(result->dims.at[0], ceiling_divide(shape_bytes(shape), type_bytes(result->type)));
    return *(Place *)*slot;
}

Buffer plan_buffer(Planner *planner, const Instr *instr, int output, Access access)
{
    Place place = instr->places[output];
    const Shape *shape = shape_output(instr_results(instr), output);
    Buffer buffer = {.bytes = shape_bytes(shape), .access = access};
    if (planner->results_by_place && place.kind != PLACE_CONSTANT)
        place = place_alone(planner, place, shape);
    switch (place.kind) {
    case PLACE_CONSTANT: return plan_constant(planner, place.constant->literal, buffer.bytes);
    case PLACE_TEMP:
        buffer.space = SPACE_TEMP;
        buffer.offset = place.position;
        break;
    default: buffer.space = place.kind == PLACE_ARGUMENT ? SPACE_ARGUMENT : SPACE_RESULT; buffer.index = place.position;
    }
    return buffer;
}

Buffer plan_scratch(Planner *planner, int64_t bytes)
{
    planner->plan->temp_bytes = max_of(planner->plan->temp_bytes, planner->scratch_offset + bytes);
    return (Buffer){SPACE_TEMP, 0, planner->scratch_offset, bytes, ACCESS_UPDATE};
}

Buffer plan_counters(Planner *planner, int64_t count)
{
    int64_t bytes = count * (int64_t)sizeof(uint32_t);
    planner->plan->counter_bytes = max_of(planner->plan->counter_bytes, bytes);
    return (Buffer){SPACE_COUNTER, 0, 0, bytes, ACCESS_UPDATE};
}

Step *plan_step(Planner *planner, Steps *steps, StepKind kind, const Instr *instr)
{
    Arena *arena = &planner->plan->arena;
    const char *config = instr->attributes->config;
    Provenance provenance = launch_provenance(instr, &planner->frames, planner->arena);
    VEC_PUSH(arena, steps,
             (Step){kind, printable_name(arena, instr->name), .config = config ? arena_string(arena, config) : NULL,
                    .scope = provenance_scope(provenance, arena), .source = provenance_source(provenance, arena)});
    return &steps->at[steps->count - 1];
}

void step_add_buffer(Planner *planner, Step *step, Buffer buffer)
{
    VEC_PUSH(&planner->plan->arena, &step->buffers, buffer);
}

void step_add_arrays(Planner *planner, Step *step, const Instr *instr)
{
    for (int i = 0; i < instr->operand_count; i++)
        step_add_buffer(planner, step, plan_buffer(planner, instr->operands[i], 0, ACCESS_READ));
    for (int i = 0; i < shape_output_count(instr->shape); i++)
        step_add_buffer(planner, step, plan_buffer(planner, instr, i, ACCESS_WRITE));
}

Step *plan_call(Planner *planner, Steps *steps, StepKind kind, const Instr *instr)
{
    Step *step = plan_step(planner, steps, kind, instr);
    step_add_arrays(planner, step, instr);
    for (int i = 0; i < step->buffers.count; i++)
        step->bytes_moved += step->buffers.at[i].bytes;
    return step;
}

static bool plan_computation(Planner *planner, Steps *steps, const Computation *computation, const bool *live);

static bool plan_bodies(Planner *planner, Step *step, Computation *const *computations, int count, const bool *live)
{
    for (int i = 0; i < count; i++) {
        Steps body = {0};
        if (!plan_computation(planner, &body, computations[i], live))
            return false;
        VEC_PUSH(&planner->plan->arena, &step->bodies, body);
    }
    return true;
}

static bool plan_while(Planner *planner, Steps *steps, const Instr *loop)
{
    if (loop->attributes->is_counted) {
        Step *step = plan_step(planner, steps, STEP_REPEAT, loop);
        step->count = loop->attributes->trip_count;
        return plan_bodies(planner, step, loop->called + 1, 1, loop_liveness(loop, false, planner->arena).instrs);
    }
    Step *step = plan_step(planner, steps, STEP_WHILE, loop);
    step_add_buffer(planner, step, plan_buffer(planner, loop->called[0]->root, 0, ACCESS_READ));
    return plan_bodies(planner, step, loop->called, 2, NULL);
}

static bool plan_conditional(Planner *planner, Steps *steps, const Instr *conditional)
{
    const Instr *selector = conditional->operands[0];
    Step *step = plan_step(planner, steps, instr_type(selector) == TYPE_PRED ? STEP_IF : STEP_SWITCH, conditional);
    step_add_buffer(planner, step, plan_buffer(planner, selector, 0, ACCESS_READ));
    return plan_bodies(planner, step, conditional->called, conditional->called_count, NULL);
}

static bool plan_fusion(Planner *planner, Steps *steps, const Instr *fusion)
{
#define SHAPE_PLANNER(id, ...) plan_kernels,
#define LIBRARY_PLANNER(id, name, traits, planner, ...) planner,
    static bool (*const planners[])(Planner *, Steps *, const Instr *) = {NULL,
                                                                          KERNELS(SHAPE_PLANNER, LIBRARY_PLANNER)};
    return planners[fusion->attributes->kernel](planner, steps, fusion);
}

static bool plan_instr(Planner *planner, Steps *steps, const Instr *instr)
{
    if (instr_is_start(instr) || instr_is_done(instr) || instr->op == OP_REPLICA_ID)
        return plan_communication(planner, steps, instr);
    switch (instr->op) {
    case OP_COPY: return plan_call(planner, steps, STEP_COPY, instr);
    case OP_WHILE: return plan_while(planner, steps, instr);
    case OP_CONDITIONAL: return plan_conditional(planner, steps, instr);
    case OP_FUSION: return plan_fusion(planner, steps, instr);
    case OP_CUSTOM_CALL: return plan_custom_call(planner, steps, instr);
    default:
        return diag_error(planner->diag, instr->location,
                          "'%s' is not supported on the GPU; use --platform=interpreter", op_name(instr->op));
    }
}

static bool makes_steps(const Instr *instr)
{
    Op op = instr->op;
    return op != OP_PARAMETER && op != OP_CONSTANT && op != OP_TUPLE && op != OP_GET_TUPLE_ELEMENT && op != OP_BITCAST;
}

const Instr *plan_take_next(Planner *planner)
{
    planner->upcoming.count--;
    return *planner->upcoming.at++;
}

/* If `live` is given, only the instructions that it marks are launched. */
static bool plan_computation(Planner *planner, Steps *steps, const Computation *computation, const bool *live)
{
    InstrList outer = planner->upcoming;
    planner->upcoming = (InstrList){0};
    FOR_EACH_INSTR(instr, computation)
        if ((!live || live[instr->id]) && makes_steps(instr))
            VEC_PUSH(planner->arena, &planner->upcoming, instr);
    bool planned = true;
    while (planned && planner->upcoming.count)
        planned = plan_instr(planner, steps, plan_take_next(planner));
    planner->upcoming = outer;
    return planned;
}

static void plan_signature(Plan *plan, const Computation *entry)
{
    for (int i = 0; i < entry->parameters.count; i++) {
        const Instr *parameter = entry->parameters.at[i];
        const Shape *shape = module_declared_shape(entry->module, false, i, parameter->shape);
        Array argument = {.name = argument_name(&plan->arena, parameter), .type = shape->type, .dims = shape->dims};
        argument.split = module_split(entry->module, false, i, argument.dims.count, &plan->arena);
        VEC_PUSH(&plan->arena, &plan->arguments, argument);
    }
    const char *const *names = result_names(entry->module, entry->root->operand_count, &plan->arena);
    for (int i = 0; i < entry->root->operand_count; i++) {
        const Shape *shape = module_declared_shape(entry->module, true, i, entry->root->operands[i]->shape);
        Array result = {.name = names[i], .type = shape->type, .dims = shape->dims};
        result.is_donated = shape_bytes(shape) && entry->root->places[i].kind == PLACE_ARGUMENT;
        result.donor = result.is_donated ? entry->root->places[i].position : 0;
        result.split = module_split(entry->module, true, i, result.dims.count, &plan->arena);
        VEC_PUSH(&plan->arena, &plan->results, result);
    }
}

static bool has_complex_numbers(ComputationList computations)
{
    FOR_EACH_INSTR_IN(instr, computations)
        if (type_is(instr_type(instr), CLASS_COMPLEX))
            return true;
    return false;
}

static void planner_start(Planner *planner, ComputationList computations)
{
    Plan *plan = planner->plan;
    const CompileOptions *options = planner->options;
    planner->kernels.arena = planner->kernel_numbers.arena = planner->constant_buffers.arena = planner->arena;
    planner->collective_numbers.arena = planner->arena;
    planner->constants.arena = planner->device_files.text.arena = &plan->arena;
    need_device_files(&planner->device_files,
                      has_complex_numbers(computations) ? "scalar complex memory" : "scalar memory");
    plan->architecture = options->gpu.architecture;
    plan->dependent_launch = options->dependent_launch && options->gpu.features & GPU_DEPENDENT_LAUNCH;
}

/* Returns the source. */
static const char *planner_finish(Planner *planner)
{
    planner->plan->constants = (Bytes){writer_text(&planner->constants), (int64_t)planner->constants.length};
    writer_string(&planner->device_files.text, writer_text(&planner->kernels));
    arena_release(planner->arena);
    return writer_text(&planner->device_files.text);
}

bool backend_generate(const Module *module, const CompileOptions *options, Plan *plan, const char **source, Diag *diag)
{
    if (!require_properties(module, NEEDED_PROPERTIES, "code generation", diag))
        return false;
    Planner planner = {.options = options, .diag = diag, .plan = plan, .arena = &(Arena){0}};
    planner_start(&planner, module_computations(module, planner.arena));
    planner.scratch_offset = round_up(module->temp_bytes, BUFFER_ALIGNMENT);
    plan->name = printable_name(&plan->arena, module->name);
    plan->extra_devices = module->device_count - 1;
    plan->temp_bytes = module->temp_bytes;
    plan->tolerance = module->tolerance;
    planner.frames = module_stack_frames(module, planner.arena);
    plan_signature(plan, module->entry);
    bool planned = plan_computation(&planner, &plan->steps, module->entry, NULL);
    *source = planner_finish(&planner);
    return planned;
}

bool backend_generate_alone(const Instr *fusion, const CompileOptions *options, Plan *plan, const char **source,
                            Diag *diag)
{
    Planner planner = {.options = options, .diag = diag, .plan = plan, .arena = &(Arena){0}};
    planner.results_by_place = &(Map){.arena = planner.arena};
    planner_start(&planner, computations_under(fusion->called[0], planner.arena));
    /* A library and a kernel take their buffers in different orders, and their plans must have the same results. */
    for (int i = 0; i < fusion->operand_count; i++)
        plan_buffer(&planner, fusion->operands[i], 0, ACCESS_READ);
    bool planned = plan_fusion(&planner, &plan->steps, fusion);
    *source = planner_finish(&planner);
    return planned;
}
