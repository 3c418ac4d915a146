/* Wraps each solver in a fusion that overwrites what the library does. */
#include "ir/analysis/custom_call.h"
#include "ir/composite/solver_call.h"
#include "ir/outline.h"
#include "passes/pass.h"

static void call_cusolver(PassContext *context, Instr *call)
{
    if (!is_solver_call(call))
        return;
    Solver s = solver_of(call);
    if (s.routine == ROUTINE_EIGH)
        s.with_vectors &= instr_find_output(call, 0) != NULL;
    Outline o = outline_begin(KERNEL_SOLVER, call, context->scratch);
    Instr *inputs[MOST_SOLVER_ARRAYS];
    for (int i = 0, read = 0, written = 0; i < solver_array_count(&s); i++) {
        SolverArray array = solver_array(&s, i);
        if (array.is_read)
            inputs[read] = outline_own_input(&o, call->operands[read]);
        if (array.is_read && array.is_written)
            outline_overwrite(&o, written, inputs[read]);
        read += array.is_read, written += array.is_written;
    }
    Instr *inner = build_solver_call(&o.body, &s, inputs), *outputs[MOST_SOLVER_ARRAYS];
    int count = shape_output_count(inner->shape);
    for (int i = 0; i < count; i++)
        outputs[i] = build_output(&o.body, inner, i);
    o.body.computation->match = inner;
    o.body.computation->root = build_outputs(&o.body, outputs, count);
    instr_replace_uses(call, outline_finish(&o, call));
}

const Pass pass_cusolver_calls = {
    .name = "cusolver-calls",
    .summary = "give factorizations and solves to cuSOLVER, cuBLAS and cuSPARSE",
    .requires = IR_LOWERED,
    .establishes = IR_SOLVERS_CALLED,
    .breaks = IR_FUSED_AND_LATER,
    .each_instr = call_cusolver,
};
