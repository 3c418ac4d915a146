#include "passes/loop/invariants.h"

#include "ir/analysis/custom_call.h"
#include "passes/simplify/rewrite.h"
#include "support/integer.h"

static bool may_move(const Instr *instr)
{
    return instr->op != OP_PARAMETER && instr->op != OP_TUPLE &&
           (instr->op != OP_CUSTOM_CALL || is_solver_call(instr)) && !op_has(instr->op, OP_COLLECTIVE) &&
           !instr_has_side_effect(instr);
}

/* Loops and branches inside read tuples, so they stay. */
bool *find_invariants(const Instr *loop, const Computation *part, Arena *arena)
{
    bool *invariant = ARENA_ARRAY(arena, bool, part->id_limit);
    FOR_EACH_INSTR(instr, part) {
        bool holds = true;
        for (int i = 0; i < instr->operand_count; i++)
            holds &= invariant[instr->operands[i]->id];
        int element = loop_element_read(instr);
        invariant[instr->id] = element >= 0 ? loop_keeps_element(loop, element) : holds && may_move(instr);
    }
    return invariant;
}

bool is_cheap_to_repeat(const Instr *instr)
{
    return instr->op == OP_IOTA || instr->op == OP_BITCAST_CONVERT || op_has(instr->op, OP_MOVES_DATA) ||
           (op_has(instr->op, OP_ELEMENTWISE) && (!op_has(instr->op, OP_COSTLY) || shape_size(instr->shape) == 1));
}

int64_t *count_source_bytes(const Computation *computation, Arena *arena)
{
    int64_t *bytes = ARENA_ARRAY(arena, int64_t, computation->id_limit);
    FOR_EACH_INSTR(instr, computation) {
        int64_t sum = 0;
        for (int i = 0; i < instr->operand_count; i++)
            sum = min_of(sum + bytes[instr->operands[i]->id], MAX_ARRAY_BYTES);
        bytes[instr->id] = is_cheap_to_repeat(instr) ? sum : shape_bytes(instr->shape);
    }
    return bytes;
}

Instr **copy_before_loop(Instr *loop, const Computation *part, bool *wanted, Arena *arena)
{
    FOR_EACH_INSTR_REVERSE(instr, part)
        for (int i = 0; wanted[instr->id] && loop_element_read(instr) < 0 && i < instr->operand_count; i++)
            wanted[instr->operands[i]->id] = true;
    Instr **copies = ARENA_ARRAY(arena, Instr *, part->id_limit);
    Builder b = builder_at(loop->operands[0]);
    FOR_EACH_INSTR(instr, part) {
        if (!wanted[instr->id])
            continue;
        int element = loop_element_read(instr);
        instr->may_be_inexact = false; /* the loop may keep its own copy */
        copies[instr->id] = element >= 0 ? loop->operands[0]->operands[element] : build_copy(&b, instr, copies);
    }
    return copies;
}

static const Shape *extend_tuple(Instr *tuple, InstrList added, Arena *arena)
{
    InstrList elements = {0};
    for (int i = 0; i < tuple->operand_count + added.count; i++)
        VEC_PUSH(arena, &elements, i < tuple->operand_count ? tuple->operands[i] : added.at[i - tuple->operand_count]);
    Builder b = builder_at(tuple);
    Instr *extended = build_tuple(&b, elements.at, elements.count);
    instr_replace(tuple, extended);
    return extended->shape;
}

static void read_last_elements(const Computation *part, InstrList reads)
{
    Instr *state = part->parameters.at[0];
    instr_move(state, part->first);
    Builder b = builder_at(state);
    b.before = state->next;
    for (int i = 0; i < reads.count; i++)
        reads.at[i] = build_output(&b, state, state->shape->element_count - reads.count + i);
}

void pass_into_loop(Instr *loop, const Computation *part, InstrList values, Arena *arena)
{
    const Shape *shape = extend_tuple(loop->operands[0], values, arena);
    Instr *states[] = {loop, loop->called[0]->parameters.at[0], loop->called[1]->parameters.at[0]};
    for (int i = 0; i < COUNT_OF(states); i++) {
        states[i]->shape = shape;
        states[i]->annotations = builder_at(states[i]).annotations; /* the others may mirror the old shape */
    }
    read_last_elements(loop->called[1], values);
    extend_tuple(loop->called[1]->root, values, arena);
    if (part != loop->called[1])
        read_last_elements(part, values);
}

void rewrite_loops(PassContext *context, bool (*visit)(PassContext *context, Instr *loop))
{
    bool changed = false;
    FOR_EACH_INSTR_IN(instr, module_control_computations(context->module, context->scratch))
        changed |= instr->op == OP_WHILE && visit(context, instr);
    if (changed)
        rewrite_module(context->module, &(RuleSet){(const Rule *const[]){unused_element_rules, NULL}, false});
}
