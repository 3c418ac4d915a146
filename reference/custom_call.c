/* The custom calls whose meaning is known. */
#include <string.h>

#include "reference/step.h"
#include "support/check.h"

bool is_marker(const Instr *call)
{
    static const char *const markers[] = {
        "Sharding",         "xla.sdy.FuncResultSharding", "xla.sdy.PropagationBarrier",
        "LayoutConstraint", "annotate_device_placement",  "MoveToHost",
        "MoveToDevice"};
    for (int i = 0; i < COUNT_OF(markers); i++)
        if (strcmp(call->attributes->target, markers[i]) == 0)
            return call->operand_count == 1 && shape_matches(call->shape, call->operands[0]->shape);
    return false;
}

static bool is_threefry(const Instr *call)
{
    const char *target = call->attributes->target;
    bool fits = (strcmp(target, "cu_threefry2x32") == 0 || strcmp(target, "cu_threefry2x32_ffi") == 0) &&
                call->operand_count == 4 && call->shape->element_count == 2;
    for (int i = 0; fits && i < 4; i++)
        fits = instr_type(call->operands[i]) == TYPE_U32 &&
               shape_matches(call->operands[i]->shape, call->shape->elements[0]) &&
               shape_matches(call->operands[i]->shape, call->shape->elements[1]);
    return fits;
}

bool evaluate_custom_call(Step *step)
{
    const Attributes *a = step->attributes;
    if (is_marker(step->instr))
        return true;
    if (is_threefry(step->instr))
        return evaluate_threefry_call(step);
    if (!is_check_target(a->target))
        return diag_error(step->machine->diag, step->instr->location,
                          "custom call '%s' is unknown: export the program with plain ops in its place", a->target);
    const Shape *shape = step->operands[0]->shape;
    return run_check(a->target, a->backend_config, shape->type, shape->dims, step->operands[0]->data,
                     step->operands[1]->data, step->instr->location, step->machine->diag);
}
