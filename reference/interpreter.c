/* Runs computations on all devices in step. Where control flow parts them, each way is run by the devices that take
 * it, so the members of a group meet at a collective without threads. Asynchronous ops do their work at the start. */
#include "reference/interpreter.h"

#include "ir/analysis/custom_call.h"
#include "ir/analysis/scan.h"
#include "reference/step.h"

/* A value for each device. Those of devices that are not running are NULL or left alone. */
typedef Value **Spread;

/* One call of a computation. */
typedef struct {
    Machine *machine;
    const bool *running;
    Arena arena;
} Frame;

#define FOR_EACH_DEVICE(device, machine, running)                    \
    for (int device = 0; device < (machine)->device_count; device++) \
        if ((running)[device])

static bool run_computation(Machine *machine, const bool *running, const Computation *computation,
                            const Spread *arguments, Spread result);

bool out_of_memory(const Machine *machine, const Instr *instr)
{
    return diag_error(machine->diag, instr->location, "the interpreter is out of memory for '%s' (%s)", instr->name,
                      shape_text(&machine->diag->arena, instr->shape));
}

void *step_allocate(Step *step, int64_t count, size_t item_bytes)
{
    void *memory = arena_try_allocate(&step->scratch, (size_t)count * item_bytes);
    if (!memory)
        out_of_memory(step->machine, step->instr);
    return memory;
}

int64_t *step_positions(Step *step, const Value *array, Dims dimensions, int64_t *count)
{
    Dims sizes = dims_select(array->shape->dims, dimensions);
    Walk walk = walk_along(array, dimensions);
    int64_t *positions = step_allocate(step, dims_product(sizes), sizeof(int64_t));
    *count = 0;
    if (positions)
        FOR_EACH_INDEX(index, sizes)
            positions[(*count)++] = walk_position(&walk, &index);
    return positions;
}

static Spread new_spread(Frame *frame)
{
    return ARENA_ARRAY(&frame->arena, Value *, frame->machine->device_count);
}

static void clear_spread(const Frame *frame, Spread spread)
{
    for (int device = 0; spread && device < frame->machine->device_count; device++) {
        value_release(spread[device]);
        spread[device] = NULL;
    }
}

static void share_spread(const Frame *frame, Spread to, Spread from)
{
    FOR_EACH_DEVICE(device, frame->machine, frame->running)
        to[device] = value_retain(from[device]);
}

static Evaluator *evaluator_of(Op op)
{
    static Evaluator *const evaluators[OP_COUNT] = {
        [OP_IOTA] = evaluate_iota,
        [OP_MAP] = evaluate_map,
        [OP_BITCAST_CONVERT] = evaluate_same_bytes,
        [OP_RESHAPE] = evaluate_same_bytes,
        [OP_BITCAST] = evaluate_bitcast,
        [OP_BROADCAST] = evaluate_strided_read,
        [OP_DYNAMIC_SLICE] = evaluate_strided_read,
        [OP_REVERSE] = evaluate_strided_read,
        [OP_SLICE] = evaluate_strided_read,
        [OP_TRANSPOSE] = evaluate_strided_read,
        [OP_CONCATENATE] = evaluate_concatenate,
        [OP_DYNAMIC_UPDATE_SLICE] = evaluate_dynamic_update,
        [OP_GATHER] = evaluate_gather,
        [OP_PAD] = evaluate_pad,
        [OP_DOT] = evaluate_dot,
        [OP_CONVOLUTION] = evaluate_convolution,
        [OP_FFT] = evaluate_fft,
        [OP_CHOLESKY] = evaluate_cholesky,
        [OP_TRIANGULAR_SOLVE] = evaluate_triangular_solve,
        [OP_REDUCE] = evaluate_reduce,
        [OP_REDUCE_WINDOW] = evaluate_reduce_window,
        [OP_SCAN] = evaluate_running_total,
        [OP_SCATTER] = evaluate_scatter,
        [OP_SELECT_AND_SCATTER] = evaluate_select_and_scatter,
        [OP_SORT] = evaluate_sort,
        [OP_TOPK] = evaluate_topk,
        [OP_BATCH_NORM_INFERENCE] = evaluate_batch_norm,
        [OP_BATCH_NORM_TRAINING] = evaluate_batch_norm,
        [OP_BATCH_NORM_GRAD] = evaluate_batch_norm,
        [OP_RNG_BIT_GENERATOR] = evaluate_rng_bits,
        [OP_GET_DIMENSION_SIZE] = evaluate_dimension_size,
        [OP_REPLICA_ID] = evaluate_device_id,
        [OP_PARTITION_ID] = evaluate_device_id,
    };
    return evaluators[op] ? evaluators[op] : op_has(op, OP_ELEMENTWISE) ? evaluate_elementwise : NULL;
}

static Value *tuple_of(const Shape *shape, Value *const *elements, int count)
{
    Value *tuple = value_open_tuple(shape);
    for (int i = 0; tuple && i < shape->element_count; i++)
        if (!(tuple->elements[i] = i < count ? value_retain(elements[i]) : value_of_zeros(shape->elements[i]))) {
            value_release(tuple);
            return NULL;
        }
    return tuple;
}

/* The value of an op that only regroups its operands, or else zeros for an evaluator to fill. */
static Value *make_result(const Instr *instr, Value *const *operands)
{
    switch (instr->op) {
    case OP_CONSTANT: return value_borrow(instr->shape, &(const void *const *){&instr->literal});
    case OP_TUPLE: return tuple_of(instr->shape, operands, instr->operand_count);
    case OP_GET_TUPLE_ELEMENT: return value_retain(operands[0]->elements[instr->attributes->index]);
    case OP_COPY_START: return tuple_of(instr->shape, (Value *[]){operands[0], operands[0]}, 2);
    case OP_COPY:
    case OP_OPT_BARRIER:
    case OP_ADD_DEPENDENCY:
    case OP_ASYNC_UPDATE:
    case OP_ALL_REDUCE_DONE: return value_retain(operands[0]);
    case OP_COPY_DONE:
    case OP_ASYNC_DONE:
    case OP_ALL_GATHER_DONE:
    case OP_COLLECTIVE_PERMUTE_DONE: return value_retain(operands[0]->elements[1]);
    case OP_CUSTOM_CALL: return is_marker(instr) ? value_retain(operands[0]) : value_of_zeros(instr->shape);
    default: return value_of_zeros(instr->shape);
    }
}

static Value **operands_on(Frame *frame, const Instr *instr, const Spread *operands, int device)
{
    Value **values = ARENA_ARRAY(&frame->arena, Value *, instr->operand_count);
    for (int i = 0; i < instr->operand_count; i++)
        values[i] = operands[i][device];
    return values;
}

static bool run_local(Frame *frame, const Instr *instr, const Spread *operands, Spread result, int device)
{
    if (instr->op == OP_CONSTANT && !instr->literal && shape_bytes(instr->shape))
        return diag_error(frame->machine->diag, instr->location,
                          "the elements of constant '%s' were elided: export the module with large constants printed "
                          "(print_large_constants), or pass the array as an argument. To reproduce a fault, "
                          "--fill-constants gives it seeded values",
                          instr->name);
    if (instr->op == OP_RNG)
        return diag_error(frame->machine->diag, instr->location, "rng has no values until the pass 'expand-rng' runs");
    Step step = {instr, instr->attributes, operands_on(frame, instr, operands, device), NULL, frame->machine, device,
                 {0}};
    if (!(step.result = result[device] = make_result(instr, step.operands)))
        return out_of_memory(frame->machine, instr);
    if (instr->op == OP_CUSTOM_CALL)
        return evaluate_custom_call(&step);
    Evaluator *evaluate = evaluator_of(instr->op);
    bool ok = !evaluate || !shape_bytes(instr->shape) || evaluate(&step);
    arena_release(&step.scratch);
    return ok;
}

/* Turns the result of a start's work into the start's own value, which holds its operands too. */
static bool pair_with_operands(Frame *frame, const Instr *start, const Spread *operands, Spread result)
{
    bool listed = start->op == OP_ASYNC_START || start->operand_count > 1;
    FOR_EACH_DEVICE(device, frame->machine, frame->running) {
        Value **values = operands_on(frame, start, operands, device), *work = result[device];
        Value *inputs =
            listed ? tuple_of(start->shape->elements[0], values, start->operand_count) : value_retain(values[0]);
        result[device] = inputs ? tuple_of(start->shape, (Value *[]){inputs, work}, 2) : NULL;
        value_release(inputs);
        value_release(work);
        if (!result[device])
            return out_of_memory(frame->machine, start);
    }
    return true;
}

static bool run_collective(Frame *frame, const Instr *instr, const Spread *operands, Spread result)
{
    bool paired = instr->op == OP_ALL_GATHER_START || instr->op == OP_COLLECTIVE_PERMUTE_START;
    Step step = {.instr = instr, .attributes = instr->attributes, .machine = frame->machine};
    FOR_EACH_DEVICE(device, frame->machine, frame->running)
        if (!(result[device] = value_of_zeros(paired ? instr->shape->elements[1] : instr->shape)))
            return out_of_memory(frame->machine, instr);
    bool ok = evaluate_collective(&step, operands, result);
    arena_release(&step.scratch);
    return ok && (!paired || pair_with_operands(frame, instr, operands, result));
}

static bool run_while(Frame *frame, const Instr *loop, Spread initial, Spread state)
{
    Machine *machine = frame->machine;
    bool *looping = arena_copy(&frame->arena, frame->running, (size_t)machine->device_count * sizeof(bool));
    Spread next = new_spread(frame);
    FOR_EACH_DEVICE(device, machine, looping)
        state[device] = value_retain(initial[device]);
    while (run_computation(machine, looping, loop->called[0], &state, next)) {
        bool any = false;
        FOR_EACH_DEVICE(device, machine, looping)
            any |= looping[device] = *next[device]->data;
        clear_spread(frame, next);
        if (!any)
            return true;
        if (!run_computation(machine, looping, loop->called[1], &state, next))
            return false;
        FOR_EACH_DEVICE(device, machine, looping) {
            value_release(state[device]);
            state[device] = next[device];
            next[device] = NULL;
        }
    }
    return false;
}

/* `arguments` holds the carries after the slices, and takes the next carries in their place. */
static bool run_scan_step(Frame *frame, const Instr *scan, const Spread *operands, const Spread *arguments,
                          Spread result, int64_t position)
{
    int inputs = scan_input_count(scan), outputs = scan_output_count(scan);
    Spread given = arguments[scan->operand_count];
    FOR_EACH_DEVICE(device, frame->machine, frame->running)
        for (int i = 0; i < inputs; i++) {
            value_release(arguments[i][device]);
            if (!(arguments[i][device] = scan_read_slice(scan, i, operands[i][device], position)))
                return out_of_memory(frame->machine, scan);
        }
    if (!run_computation(frame->machine, frame->running, scan->called[0], arguments, given))
        return false;
    FOR_EACH_DEVICE(device, frame->machine, frame->running) {
        for (int i = 0; i < outputs; i++)
            scan_write_slice(scan, value_output(result[device], i), position, value_output(given[device], i));
        for (int i = inputs; i < scan->operand_count; i++) {
            value_release(arguments[i][device]);
            arguments[i][device] = value_retain(value_output(given[device], i - inputs + outputs));
        }
    }
    clear_spread(frame, given);
    return true;
}

static bool run_scan(Frame *frame, const Instr *scan, const Spread *operands, Spread result)
{
    int count = scan->operand_count, inputs = scan_input_count(scan), outputs = scan_output_count(scan);
    /* One more holds what the body gives. */
    Spread *arguments = ARENA_ARRAY(&frame->arena, Spread, count + 1);
    for (int i = 0; i <= count; i++)
        arguments[i] = new_spread(frame);
    for (int i = inputs; i < count; i++)
        share_spread(frame, arguments[i], operands[i]);
    bool ok = true;
    FOR_EACH_DEVICE(device, frame->machine, frame->running)
        ok = ok && ((result[device] = value_of_zeros(scan->shape)) || out_of_memory(frame->machine, scan));
    for (int64_t step = 0; ok && step < scan_length(scan); step++)
        ok = run_scan_step(frame, scan, operands, arguments, result, scan_position(scan, step));
    FOR_EACH_DEVICE(device, frame->machine, frame->running)
        for (int i = inputs; ok && i < count; i++)
            value_copy(value_output(result[device], i - inputs + outputs), arguments[i][device]);
    for (int i = 0; i <= count; i++)
        clear_spread(frame, arguments[i]);
    return ok;
}

/* True takes the first branch. An index out of range takes the last. */
static int chosen_branch(const Value *selector, int branches)
{
    double index = creal(load_number(selector->shape->type, selector->data, 0));
    if (selector->shape->type == TYPE_PRED)
        return index == 0;
    return index >= 0 && index < branches ? (int)index : branches - 1;
}

static bool run_conditional(Frame *frame, const Instr *instr, const Spread *operands, Spread result)
{
    bool *taking = ARENA_ARRAY(&frame->arena, bool, frame->machine->device_count);
    for (int branch = 0; branch < instr->called_count; branch++) {
        bool any = false;
        FOR_EACH_DEVICE(device, frame->machine, frame->running)
            any |= taking[device] = chosen_branch(operands[0][device], instr->called_count) == branch;
        if (any && !run_computation(frame->machine, taking, instr->called[branch], &operands[1 + branch], result))
            return false;
    }
    return true;
}

/* The caller owns whatever is in `result`, also after a failure. */
static bool run_instr(Frame *frame, const Instr *instr, const Spread *operands, Spread result)
{
    if (instr->op == OP_SCAN && !is_running_total(instr))
        return run_scan(frame, instr, operands, result);
    switch (instr->op) {
    case OP_WHILE: return run_while(frame, instr, operands[0], result);
    case OP_CONDITIONAL: return run_conditional(frame, instr, operands, result);
    case OP_CALL:
    case OP_FUSION:
    case OP_ASYNC_START:
        return run_computation(frame->machine, frame->running, instr->called[0], operands, result) &&
               (instr->op != OP_ASYNC_START || pair_with_operands(frame, instr, operands, result));
    default:
        if (op_has(instr->op, OP_COLLECTIVE) && !op_finishes_collective(instr->op))
            return run_collective(frame, instr, operands, result);
        FOR_EACH_DEVICE(device, frame->machine, frame->running)
            if (!run_local(frame, instr, operands, result, device))
                return false;
        return true;
    }
}

/* Sets `result` only on success. Values are freed after their last use. */
static bool run_computation(Machine *machine, const bool *running, const Computation *computation,
                            const Spread *arguments, Spread result)
{
    Frame frame = {machine, running, {0}};
    Spread *values = ARENA_ARRAY(&frame.arena, Spread, computation->id_limit);
    int *uses_left = ARENA_ARRAY(&frame.arena, int, computation->id_limit);
    bool ok = true;
    for (const Instr *instr = computation->first; ok && instr; instr = instr->next) {
        Spread *operands = ARENA_ARRAY(&frame.arena, Spread, instr->operand_count);
        for (int i = 0; i < instr->operand_count; i++)
            operands[i] = values[instr->operands[i]->id];
        values[instr->id] = new_spread(&frame);
        if (instr->op == OP_PARAMETER)
            share_spread(&frame, values[instr->id], arguments[instr->attributes->index]);
        else
            ok = run_instr(&frame, instr, operands, values[instr->id]);
        for (int i = 0; i < instr->operand_count; i++)
            if (--uses_left[instr->operands[i]->id] == 0)
                clear_spread(&frame, operands[i]);
        uses_left[instr->id] = instr->use_count + (instr == computation->root);
        if (uses_left[instr->id] == 0)
            clear_spread(&frame, values[instr->id]);
    }
    if (ok)
        share_spread(&frame, result, values[computation->root->id]);
    for (int id = 0; id < computation->id_limit; id++)
        clear_spread(&frame, values[id]);
    arena_release(&frame.arena);
    return ok;
}

/* Runs `instr`, or else `computation`, on the devices from `first` up to `limit`, each with its own leaves. */
static bool run_on_leaves(Machine *machine, int first, int limit, const Computation *computation, const Instr *instr,
                          const void *const *const *arguments, void *const *const *results)
{
    int count = instr ? instr->operand_count : computation->parameters.count;
    Instr *const *inputs = instr ? instr->operands : computation->parameters.at;
    Frame frame = {.machine = machine};
    bool *running = ARENA_ARRAY(&frame.arena, bool, machine->device_count), ok = true;
    Spread *values = ARENA_ARRAY(&frame.arena, Spread, count + 1);
    frame.running = running;
    for (int i = 0; i <= count; i++)
        values[i] = new_spread(&frame);
    for (int device = first; device < limit; device++) {
        const void *const *leaves = arguments[device - first];
        running[device] = true;
        for (int i = 0; ok && i < count; i++)
            ok = (values[i][device] = value_borrow(inputs[i]->shape, &leaves)) || out_of_memory(machine, inputs[i]);
    }
    ok = ok && (instr ? run_instr(&frame, instr, values, values[count])
                      : run_computation(machine, running, computation, values, values[count]));
    for (int device = first; ok && device < limit; device++)
        value_export(values[count][device], results[device - first]);
    for (int i = 0; i <= count; i++)
        clear_spread(&frame, values[i]);
    arena_release(&frame.arena);
    return ok;
}

bool step_call(Step *step, const Computation *computation, const void *const *arguments, void *const *results)
{
    return run_on_leaves(step->machine, step->device, step->device + 1, computation, NULL, &arguments, &results);
}

bool interpret_computation(const Computation *computation, const void *const *arguments, void *const *results,
                           Diag *diag)
{
    return run_on_leaves(&(Machine){{1, 1}, 1, .diag = diag}, 0, 1, computation, NULL, &arguments, &results);
}

bool interpret_instr(const Instr *instr, const void *const *operands, void *const *results, Diag *diag)
{
    return run_on_leaves(&(Machine){{1, 1}, 1, .diag = diag}, 0, 1, NULL, instr, &operands, &results);
}

bool interpret_devices(const Module *module, int device_count, RandomState random, const void *const *const *arguments,
                       void *const *const *results, Diag *diag)
{
    Machine machine = {.device_count = device_count, .diag = diag, .random = random};
    return module_device_grid(module, device_count, &machine.grid, diag) &&
           run_on_leaves(&machine, 0, device_count, module->entry, NULL, arguments, results);
}
