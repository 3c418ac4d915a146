/* Computes before a loop what would be the same at every step, unless it is as cheap to fuse into its users. */
#include "passes/loop/invariants.h"

/* A larger constant is passed in as an array, so that a loop that becomes a kernel need not spell it out. */
enum { LARGEST_INLINE_CONSTANT = 16 };

/* Reading through it costs a kernel or a library call nothing. */
static bool is_view(const Instr *instr)
{
    bool feeds_dots = true;
    FOR_EACH_USE(use, instr)
        feeds_dots &= use->user->op == OP_DOT;
    return instr->op == OP_BROADCAST || instr->op == OP_RESHAPE || instr->op == OP_SLICE || instr->op == OP_REVERSE ||
           (instr->op == OP_TRANSPOSE && feeds_dots);
}

static bool is_worth_storing(const Instr *instr, int64_t source_bytes)
{
    if (instr->op == OP_CONSTANT)
        return shape_size(instr->shape) > LARGEST_INLINE_CONSTANT;
    if (!instr->operand_count || shape_is_tuple(instr->shape) || is_view(instr))
        return false;
    if (!is_cheap_to_repeat(instr))
        return true;
    /* Padding for the library adds a little, and saves a launch. */
    int64_t allowed = instr->op == OP_PAD ? source_bytes + source_bytes / 4 : source_bytes;
    return shape_size(instr->shape) > 1 && shape_bytes(instr->shape) <= allowed;
}

/* Takes the last invariants that are worth storing and fit, on the way back from the work that stays. */
static InstrList choose_hoisted(const Instr *loop, const Computation *part, int64_t *budget, Arena *arena)
{
    const bool *invariant = find_invariants(loop, part, arena);
    const int64_t *source_bytes = count_source_bytes(part, arena);
    bool *needed = ARENA_ARRAY(arena, bool, part->id_limit);
    InstrList hoisted = {0};
    needed[part->root->id] = true;
    FOR_EACH_INSTR_REVERSE(instr, part) {
        if (invariant[instr->id] && (!needed[instr->id] || loop_element_read(instr) >= 0))
            continue;
        int64_t bytes = instr->op == OP_CONSTANT ? 0 : shape_bytes(instr->shape);
        if (invariant[instr->id] && bytes <= *budget && is_worth_storing(instr, source_bytes[instr->id])) {
            *budget -= bytes;
            VEC_PUSH(arena, &hoisted, instr);
            continue;
        }
        for (int i = 0; i < instr->operand_count; i++)
            needed[instr->operands[i]->id] = true;
    }
    return hoisted;
}

static bool hoist_from_part(Instr *loop, Computation *part, int64_t *budget, Arena *arena)
{
    InstrList hoisted = choose_hoisted(loop, part, budget, arena), values = {0};
    if (!hoisted.count)
        return false;
    bool *wanted = ARENA_ARRAY(arena, bool, part->id_limit);
    for (int i = 0; i < hoisted.count; i++)
        wanted[hoisted.at[i]->id] = true;
    Instr **copies = copy_before_loop(loop, part, wanted, arena);
    for (int i = 0; i < hoisted.count; i++)
        VEC_PUSH(arena, &values, copies[hoisted.at[i]->id]);
    pass_into_loop(loop, part, values, arena);
    for (int i = 0; i < hoisted.count; i++)
        instr_replace_uses(hoisted.at[i], values.at[i]);
    computation_remove_dead(part);
    return true;
}

static bool hoist_from_loop(PassContext *context, Instr *loop)
{
    Arena *arena = context->scratch;
    int64_t budget = MOST_HOISTED_BYTES;
    bool changed = hoist_from_part(loop, loop->called[1], &budget, arena);
    return hoist_from_part(loop, loop->called[0], &budget, arena) || changed;
}

static bool run_hoist_invariants(PassContext *context)
{
    rewrite_loops(context, hoist_from_loop);
    return true;
}

const Pass pass_hoist_invariants = {
    .name = "hoist-invariants",
    .summary = "move work that is the same at every step out of loops",
    .requires = IR_TUPLES_FLAT | IR_NO_EMPTY_ARRAYS,
    .breaks = IR_FUSED_AND_LATER,
    .run = run_hoist_invariants,
};
