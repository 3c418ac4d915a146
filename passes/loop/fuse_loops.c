/* Wraps each loop whose lanes are independent in a fusion, which becomes one kernel. */
#include "ir/builder.h"
#include "passes/loop/lanes.h"
#include "passes/loops.h"
#include "passes/pass.h"

typedef struct {
    Instr *loop;
    Computation *body;
    InstrList operands;
    VEC(int64_t) in_place;
    int *outputs; /* by position in the state: the fusion's output, or -1 */
} Outline;

static bool is_scalar_constant(const Instr *instr)
{
    return instr->op == OP_CONSTANT && shape_size(instr->shape) == 1;
}

/* A constant or a filled array need never be in memory, unless the kernel updates it there. */
static Instr *copy_first_value(Outline *o, Builder *b, Instr *value, bool in_place, Arena *arena)
{
    if (!in_place && is_scalar_constant(value))
        return build_clone(b, value, NULL);
    if (!in_place && value->op == OP_BROADCAST)
        return build_clone(b, value, (Instr *[]){copy_first_value(o, b, value->operands[0], false, arena)});
    VEC_PUSH(arena, &o->operands, value);
    return build_parameter(b, value->shape);
}

static Outline outline_loop(Instr *loop, Arena *arena)
{
    int count = loop->shape->element_count;
    Outline o = {loop, computation_create(loop->parent->module, "lanes"), .outputs = ARENA_ARRAY(arena, int, count)};
    Builder b = builder_for(o.body, loop);
    Instr **firsts = ARENA_ARRAY(arena, Instr *, count);
    bool *is_read = ARENA_ARRAY(arena, bool, count);
    FOR_EACH_USE(use, loop)
        is_read[use->user->attributes->index] = true;
    int output_count = 0;
    for (int i = 0; i < count; i++) {
        bool is_stacked = loop_stacks_element(loop, i), in_place = is_stacked && !loop_fills_element(loop, i);
        firsts[i] = copy_first_value(&o, &b, loop->operands[0]->operands[i], in_place, arena);
        o.outputs[i] = is_stacked || (is_read[i] && !loop_keeps_element(loop, i)) ? output_count++ : -1;
        if (in_place) {
            VEC_PUSH(arena, &o.in_place, o.outputs[i]);
            VEC_PUSH(arena, &o.in_place, o.operands.count - 1);
        }
    }
    Instr *copy = build_clone(&b, loop, (Instr *[]){build_tuple(&b, firsts, count)});
    InstrList results = {0};
    for (int i = 0; i < count; i++)
        if (o.outputs[i] >= 0)
            VEC_PUSH(arena, &results, build_output(&b, copy, i));
    o.body->root = results.count ? build_outputs(&b, results.at, results.count) : NULL;
    return o;
}

static void replace_loop(Outline *o)
{
    Builder b = builder_at(o->loop);
    /* Filling each stacked array is cheaper than copying one that several share. */
    for (int i = 1; i < o->in_place.count; i += 2) {
        Instr **target = &o->operands.at[o->in_place.at[i]];
        if ((*target)->op == OP_BROADCAST)
            *target = build_clone(&b, *target, (*target)->operands);
    }
    Attributes attributes = {.fusion_kind = FUSION_INPUT,
                             .in_place = {o->in_place.count / 2, o->in_place.count ? 2 : 0, o->in_place.at}};
    Instr *fusion = build_fusion(&b, o->body, o->operands, &attributes, o->loop);
    FOR_EACH_USE(use, o->loop) {
        int64_t element = use->user->attributes->index;
        instr_replace_uses(use->user, o->outputs[element] < 0 ? o->loop->operands[0]->operands[element]
                                                              : build_output(&b, fusion, o->outputs[element]));
    }
}

static bool fuse_loop(Instr *loop, Arena *arena)
{
    if (loop->shape->element_count > MOST_LANE_LOOP_ELEMENTS)
        return false;
    Outline o = outline_loop(loop, arena);
    LaneProgram program = {0};
    bool fuses = o.body->root && lanes_analyze(o.body, &program);
    module_destroy(program.module);
    if (fuses)
        replace_loop(&o);
    return fuses;
}

/* Outer loops go first, since one kernel can hold a nest. */
static void fuse_loops_in(Computation *computation, Arena *arena)
{
    FOR_EACH_INSTR(instr, computation)
        if (instr->op == OP_CONDITIONAL || (instr->op == OP_WHILE && !fuse_loop(instr, arena)))
            for (int i = 0; i < instr->called_count; i++)
                fuse_loops_in(instr->called[i], arena);
    computation_remove_dead(computation);
}

static bool run_fuse_loops(PassContext *context)
{
    fuse_loops_in(context->module->entry, context->scratch);
    return true;
}

const Pass pass_fuse_loops = {
    .name = "fuse-loops",
    .summary = "make a loop whose lanes are independent one kernel, with its state in registers",
    .requires = IR_LOWERED | IR_REDUCTIONS_NORMAL,
    .breaks = IR_FUSED_AND_LATER,
    .run = run_fuse_loops,
};
