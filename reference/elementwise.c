/* Ops that work element by element, and calling computations on scalars. */
#include <string.h>

#include "reference/step.h"

Function function_prepare(Step *step, int callee)
{
    const Computation *computation = step->instr->called[callee];
    int outputs = shape_output_count(computation->root->shape);
    Function function = {.step = step, .computation = computation};
    function.arguments = ARENA_ARRAY(&step->scratch, const void *, computation->parameters.count);
    function.results = ARENA_ARRAY(&step->scratch, void *, outputs);
    for (int i = 0; i < outputs; i++)
        function.results[i] = ARENA_NEW(&step->scratch, Cell);
    if (is_elementwise_computation(computation)) {
        function.cells = ARENA_ARRAY(&step->scratch, Cell, computation->id_limit);
        function.values = ARENA_ARRAY(&step->scratch, const void *, computation->id_limit);
    }
    return function;
}

bool function_call(Function *function)
{
    if (!function->cells)
        return step_call(function->step, function->computation, function->arguments, function->results);
    const void **values = function->values;
    FOR_EACH_INSTR(instr, function->computation) {
        if (instr->op == OP_PARAMETER) {
            values[instr->id] = function->arguments[instr->attributes->index];
        } else if (instr->op == OP_CONSTANT) {
            values[instr->id] = instr->literal;
        } else if (instr->op == OP_BITCAST_CONVERT) {
            values[instr->id] = values[instr->operands[0]->id];
        } else if (instr->op != OP_TUPLE) {
            const void *operands[3] = {0};
            for (int i = 0; i < instr->operand_count; i++)
                operands[i] = values[instr->operands[i]->id];
            scalar_apply(instr, operands, &function->cells[instr->id]);
            values[instr->id] = &function->cells[instr->id];
        }
    }
    const Instr *root = function->computation->root;
    for (int i = 0; i < shape_output_count(root->shape); i++) {
        const Instr *output = root->op == OP_TUPLE ? root->operands[i] : root;
        memcpy(function->results[i], values[output->id], (size_t)type_bytes(instr_type(output)));
    }
    return true;
}

/* A scalar operand, as of clamp and select, serves every position. */
static void point_at_elements(const Step *step, int64_t position, const void **elements)
{
    for (int i = 0; i < step->instr->operand_count; i++)
        elements[i] = element_at(step->operands[i], step->operands[i]->shape->dims.count ? position : 0);
}

bool evaluate_elementwise(Step *step)
{
    const void *operands[3];
    for (int64_t i = 0, size = shape_size(step->result->shape); i < size; i++) {
        point_at_elements(step, i, operands);
        scalar_apply(step->instr, operands, element_at(step->result, i));
    }
    return true;
}

bool evaluate_map(Step *step)
{
    Function function = function_prepare(step, 0);
    for (int64_t i = 0, size = shape_size(step->result->shape); i < size; i++) {
        point_at_elements(step, i, function.arguments);
        if (!function_call(&function))
            return false;
        memcpy(element_at(step->result, i), function.results[0], element_bytes(step->result));
    }
    return true;
}

static bool store_count(Step *step, int64_t position, int64_t count)
{
    scalar_convert(TYPE_S64, &count, instr_type(step->instr), element_at(step->result, position));
    return true;
}

bool evaluate_iota(Step *step)
{
    int64_t position = 0;
    FOR_EACH_INDEX(index, step->result->shape->dims)
        store_count(step, position++, index.at[step->attributes->index]);
    return true;
}

bool evaluate_device_id(Step *step)
{
    int partitions = step->machine->grid.partitions;
    return store_count(step, 0,
                       step->instr->op == OP_REPLICA_ID ? step->device / partitions : step->device % partitions);
}

bool evaluate_dimension_size(Step *step)
{
    return store_count(step, 0, step->operands[0]->shape->dims.at[step->attributes->dimensions.at[0]]);
}
