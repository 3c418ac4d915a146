/* What becomes of each custom call that reading dumps has left. */
#include <fnmatch.h>

#include "passes/expand/expansions.h"

/* A hint about placement or layout, which has no effect on values. */
static Instr *expand_identity(Builder *b, Instr *call, Expander *expander)
{
    Instr *value = build_outputs(b, call->operands, call->operand_count);
    if (shape_matches(value->shape, call->shape))
        return value;
    diag_record_error(expander->diag, call->location, "custom call '%s' must have the shape of its operand",
                      call->attributes->target);
    return NULL;
}

/* The first row whose pattern matches decides. A row with neither an expansion nor advice keeps the call. */
static const struct {
    const char *pattern;
    Expansion *expansion;
    const char *advice;
} targets[] = {
    {.pattern = "check.*"},
    {"Sharding", .expansion = expand_identity},
    {"xla.sdy.FuncResultSharding", .expansion = expand_identity},
    {"annotate_device_placement", .expansion = expand_identity},
    {"LayoutConstraint", .expansion = expand_identity},
    {"MoveToHost", .expansion = expand_identity},
    {"MoveToDevice", .expansion = expand_identity},
    {"cu_threefry2x32", .expansion = expand_threefry_call},
    {"cu_threefry2x32_ffi", .expansion = expand_threefry_call},
    {"*callback*", .advice = "it calls back into Python; remove the callback or debug print and export again"},
    {"lapack_*", .advice = "it calls a CPU library; export for CUDA, with lowering_platforms=('cuda',)"},
    {"cu*solver*",
     .advice = "the only factorization available is Cholesky; use that, or pass the factors in as arguments"},
    {"__cu*", .advice = "XLA made it while optimising; use the dump whose name ends in before_optimizations.txt"},
    {"*", .advice = "its code is not part of the module; export the program with plain ops in its place"},
};

Instr *expand_custom_call(Builder *b, Instr *call, Expander *expander)
{
    const char *target = call->attributes->target;
    int row = 0;
    while (row < COUNT_OF(targets) - 1 && fnmatch(targets[row].pattern, target, 0) != 0)
        row++;
    if (targets[row].expansion)
        return targets[row].expansion(b, call, expander);
    if (!targets[row].advice)
        return call;
    diag_record_error(expander->diag, call->location, "cannot run custom call '%s': %s", target, targets[row].advice);
    return NULL;
}
