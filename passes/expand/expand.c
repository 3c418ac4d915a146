/* Replaces each composite op by simpler ones, and refuses what nothing can run. */
#include "ir/analysis/custom_call.h"
#include "passes/expand/expansions.h"
#include "passes/pass.h"

static Instr *expand_dimension_size(Builder *b, Instr *instr, Diag *diag)
{
    (void)diag;
    int64_t size = instr->operands[0]->shape->dims.at[instr->attributes->dimensions.at[0]];
    return build_scalar(b, instr_type(instr), (double)size);
}

static Instr *refuse_elided_constant(Builder *b, Instr *instr, Diag *diag)
{
    (void)b;
    if (instr->literal || !shape_bytes(instr->shape))
        return instr;
    diag_record_error(diag, instr->location,
                      "the value of constant '%s' was elided from the text, so the module cannot run; export it whole: "
                      "as StableHLO with JAX's lowered.as_text(), or from XLA with --xla_dump_large_constants. To "
                      "reproduce a fault, --fill-constants gives it seeded values",
                      instr->name);
    return NULL;
}

static Instr *expand_custom_call(Builder *b, Instr *call, Diag *diag)
{
    if (!check_custom_call(call, diag))
        return NULL;
    if (custom_call_kind(call) == CUSTOM_THREEFRY)
        return expand_threefry_call(b, call, diag);
    return is_marker(call) ? call->operands[0] : call;
}

static Expansion *const expansions[OP_COUNT] = {
    [OP_BATCH_NORM_GRAD] = expand_batch_norm_grad,
    [OP_BATCH_NORM_INFERENCE] = expand_batch_norm_inference,
    [OP_BATCH_NORM_TRAINING] = expand_batch_norm_training,
    [OP_CHOLESKY] = expand_cholesky,
    [OP_COLLECTIVE_BROADCAST] = expand_rooted_collective,
    [OP_COLLECTIVE_REDUCE] = expand_rooted_collective,
    [OP_CONSTANT] = refuse_elided_constant,
    [OP_CUSTOM_CALL] = expand_custom_call,
    [OP_GET_DIMENSION_SIZE] = expand_dimension_size,
    [OP_RNG_BIT_GENERATOR] = expand_rng_bit_generator,
    [OP_SCAN] = expand_scan,
    [OP_SELECT_AND_SCATTER] = expand_select_and_scatter,
    [OP_TRIANGULAR_SOLVE] = expand_triangular_solve,
};

static bool expand_module(PassContext *context)
{
    ComputationList computations = module_computations(context->module, context->scratch);
    for (int i = 0; i < computations.count; i++) {
        computation_remove_dead(computations.at[i]);
        FOR_EACH_INSTR(instr, computations.at[i]) {
            if (!expansions[instr->op])
                continue;
            Builder b = builder_at(instr);
            Instr *replacement = expansions[instr->op](&b, instr, context->diag);
            if (!replacement)
                return false;
            if (replacement != instr)
                instr_replace(instr, replacement);
        }
    }
    return true;
}

const Pass pass_expand = {
    .name = "expand",
    .summary = "replace composite ops by ops that the backend has code for",
    .requires = IR_CALLS_INLINED | IR_PER_DEVICE | IR_RNG_EXPANDED,
    .establishes = IR_EXPANDED,
    .breaks = IR_TUPLES_FLAT,
    .run = expand_module,
};
