/* In a scan, dot(xs[i], w) becomes dot(xs, w)[i], with one large dot before the loop. That holds for any i, so the
 * order of the steps does not matter. Elementwise work on either side of the dot, such as its bias, moves with it. */
#include "passes/loop/invariants.h"

/* A value that the loop picks from an array of all its `steps` possible values, which needs only invariants. */
typedef struct {
    Instr *position; /* NULL for any other value */
    int64_t steps;
    bool has_dot;
} Picked;

typedef struct {
    Instr *loop;
    int64_t trip_count;
    const bool *invariant, *feeds_softmax;
    Picked *picked; /* by id */
    Arena *arena;
} Batcher;

/* Marks what leads elementwise to a maximum. Scores are better never stored, as fused attention does. */
static bool *find_scores(const Computation *body, Arena *arena)
{
    bool *feeds = ARENA_ARRAY(arena, bool, body->id_limit);
    FOR_EACH_INSTR_REVERSE(instr, body) {
        bool passes = instr_is_elementwise(instr) || instr->op == OP_RESHAPE || instr->op == OP_TRANSPOSE;
        bool is_maximum = instr->op == OP_REDUCE && sole_operation(instr->called[0]) == OP_MAXIMUM;
        for (int i = 0; i < instr->operand_count; i++)
            feeds[instr->operands[i]->id] |= is_maximum || (passes && feeds[instr->id]);
    }
    return feeds;
}

/* The one dimension in which the slice is smaller than its operand, if it is one element thick there; else -1. */
static int picked_dimension(const Instr *slice)
{
    int found = -1;
    for (int d = 0; d < instr_rank(slice); d++) {
        if (slice->shape->dims.at[d] == slice->operands[0]->shape->dims.at[d])
            continue;
        if (found >= 0 || slice->shape->dims.at[d] != 1)
            return -1;
        found = d;
    }
    return found;
}

/* A loop that visits few of the slices would have the rest computed for nothing. */
static Picked pick_slice(const Batcher *s, const Instr *slice)
{
    int d = picked_dimension(slice);
    if (d < 0 || !s->invariant[slice->operands[0]->id])
        return (Picked){0};
    int64_t steps = slice->operands[0]->shape->dims.at[d];
    return s->trip_count >= steps - steps / 4 ? (Picked){slice->operands[1 + d], steps, false} : (Picked){0};
}

/* Work after a dot moves only while that leaves one array to store, and no larger a one. */
static Picked pick_result(const Batcher *s, const Instr *instr)
{
    Picked result = {0};
    int count = 0;
    for (int i = 0; i < instr->operand_count; i++) {
        const Instr *operand = instr->operands[i];
        Picked from = s->picked[operand->id];
        if (s->invariant[operand->id])
            continue;
        bool grows = operand->use_count > 1 || shape_bytes(instr->shape) > shape_bytes(operand->shape);
        if (!from.position || (count++ && (from.position != result.position || from.steps != result.steps)) ||
            (from.has_dot && grows && instr->op != OP_DOT))
            return (Picked){0};
        result = (Picked){from.position, from.steps, result.has_dot || from.has_dot || instr->op == OP_DOT};
    }
    bool fits = instr->op == OP_RESHAPE || (count && shape_bytes(instr->shape) <= MOST_HOISTED_BYTES / result.steps);
    return fits && (instr->op != OP_DOT || count == 1) ? result : (Picked){0};
}

static Picked pick(const Batcher *s, const Instr *instr)
{
    if (s->invariant[instr->id] || s->feeds_softmax[instr->id] || instr_rank(instr) >= MAX_INPUT_RANK)
        return (Picked){0};
    if (instr->op == OP_DYNAMIC_SLICE)
        return pick_slice(s, instr);
    bool moves = instr->op == OP_DOT || instr->op == OP_RESHAPE || instr->op == OP_TRANSPOSE;
    return moves || instr_is_elementwise(instr) ? pick_result(s, instr) : (Picked){0};
}

/* The picked values with a dot in them that the rest of the body reads, as far as they fit. */
static InstrList choose_moved(const Batcher *s, const Computation *body)
{
    InstrList moved = {0};
    int64_t budget = MOST_HOISTED_BYTES;
    FOR_EACH_INSTR(instr, body) {
        Picked picked = s->picked[instr->id];
        bool is_last = false;
        FOR_EACH_USE(use, instr)
            is_last |= !s->picked[use->user->id].position;
        if (picked.has_dot && is_last && shape_bytes(instr->shape) <= budget / picked.steps) {
            budget -= picked.steps * shape_bytes(instr->shape);
            VEC_PUSH(s->arena, &moved, instr);
        }
    }
    return moved;
}

static Dims shifted(Dims dimensions)
{
    for (int i = 0; i < dimensions.count; i++)
        dimensions.at[i]++;
    return dimensions;
}

static Instr *move_to_front(Builder *b, Instr *x, int dimension)
{
    return build_transpose(b, x, dims_join(DIMS(dimension), dims_complement(DIMS(dimension), instr_rank(x))));
}

/* The steps become the first free dimension of the picked operand. */
static Instr *build_dot_of_steps(Builder *b, const Instr *dot, Instr *const *copies, int side)
{
    Attributes attributes = *dot->attributes;
    attributes.batch_dims[side] = shifted(attributes.batch_dims[side]);
    attributes.contracting_dims[side] = shifted(attributes.contracting_dims[side]);
    Instr *all = build_dot(b, copies[dot->operands[0]->id], copies[dot->operands[1]->id], instr_type(dot), &attributes);
    all->name = dot->name;
    int before_right = instr_rank(dot->operands[0]) - attributes.contracting_dims[0].count;
    return move_to_front(b, all, side ? before_right : attributes.batch_dims[0].count);
}

static Instr *build_repeated(Builder *b, Instr *x, Dims sizes)
{
    if (x->op == OP_BROADCAST)
        return build_broadcast(b, x->operands[0], sizes, shifted(x->attributes->dimensions));
    return build_broadcast(b, x, sizes, dims_range(1, instr_rank(x)));
}

/* Every value that `instr` can take, along a new first dimension. */
static Instr *build_all_steps(const Batcher *s, const Instr *instr, Instr *const *copies)
{
    Builder b = builder_for(s->loop->parent, instr);
    b.before = s->loop->operands[0];
    Dims sizes = dims_join(DIMS(s->picked[instr->id].steps), instr->shape->dims);
    Instr *first = copies[instr->operands[0]->id], *operands[3];
    switch (instr->op) {
    case OP_DYNAMIC_SLICE: return build_reshape(&b, move_to_front(&b, first, picked_dimension(instr)), sizes);
    case OP_RESHAPE: return build_reshape(&b, first, sizes);
    case OP_TRANSPOSE: return build_transpose(&b, first, dims_join(DIMS(0), shifted(instr->attributes->dimensions)));
    case OP_DOT: return build_dot_of_steps(&b, instr, copies, s->invariant[instr->operands[0]->id]);
    default: break;
    }
    for (int i = 0; i < instr->operand_count; i++) {
        const Instr *operand = instr->operands[i];
        operands[i] = copies[operand->id];
        if (s->invariant[operand->id])
            operands[i] = build_repeated(&b, operands[i], sizes);
        else if (instr_rank(operand) < instr_rank(instr))
            operands[i] = build_broadcast(&b, operands[i], sizes, DIMS(0));
    }
    return build(&b, instr->op, shape_array(builder_module(&b), instr_type(instr), sizes), operands,
                 instr->operand_count, instr->attributes);
}

static InstrList build_before_loop(const Batcher *s, const Computation *body, InstrList moved)
{
    bool *wanted = ARENA_ARRAY(s->arena, bool, 2 * body->id_limit), *wanted_invariants = wanted + body->id_limit;
    for (int i = 0; i < moved.count; i++)
        wanted[moved.at[i]->id] = true;
    FOR_EACH_INSTR_REVERSE(instr, body)
        for (int i = 0; wanted[instr->id] && i < (instr->op == OP_DYNAMIC_SLICE ? 1 : instr->operand_count); i++)
            (s->invariant[instr->operands[i]->id] ? wanted_invariants : wanted)[instr->operands[i]->id] = true;
    Instr **copies = copy_before_loop(s->loop, body, wanted_invariants, s->arena);
    FOR_EACH_INSTR(instr, body)
        if (wanted[instr->id])
            copies[instr->id] = build_all_steps(s, instr, copies);
    InstrList arrays = {0};
    for (int i = 0; i < moved.count; i++)
        VEC_PUSH(s->arena, &arrays, copies[moved.at[i]->id]);
    return arrays;
}

static void replace_by_slice(Instr *instr, Instr *all, Instr *position)
{
    Builder b = builder_at(instr);
    Instr *operands[1 + MAX_RANK] = {all, position}, *zero = build_scalar(&b, instr_type(position), 0);
    for (int d = 1; d < instr_rank(all); d++)
        operands[1 + d] = zero;
    Attributes attributes = {.slice_sizes = dims_join(DIMS(1), instr->shape->dims)};
    const Shape *shape = shape_array(builder_module(&b), instr_type(instr), attributes.slice_sizes);
    Instr *slice = build(&b, OP_DYNAMIC_SLICE, shape, operands, 1 + instr_rank(all), &attributes);
    instr_replace_uses(instr, build_reshape(&b, slice, instr->shape->dims));
}

static bool batch_dots_of_loop(PassContext *context, Instr *loop)
{
    Arena *arena = context->scratch;
    Computation *body = loop->called[1];
    LoopCounter counter;
    if (!loop_find_counter(loop, &counter))
        return false;
    Batcher s = {loop,
                 counter.trip_count,
                 find_invariants(loop, body, arena),
                 find_scores(body, arena),
                 ARENA_ARRAY(arena, Picked, body->id_limit),
                 arena};
    FOR_EACH_INSTR(instr, body)
        s.picked[instr->id] = pick(&s, instr);
    InstrList moved = choose_moved(&s, body);
    if (!moved.count)
        return false;
    InstrList arrays = build_before_loop(&s, body, moved);
    pass_into_loop(loop, body, arrays, arena);
    for (int i = 0; i < moved.count; i++)
        replace_by_slice(moved.at[i], arrays.at[i], s.picked[moved.at[i]->id].position);
    computation_remove_dead(body);
    return true;
}

static bool run_batch_scanned_dots(PassContext *context)
{
    rewrite_loops(context, batch_dots_of_loop);
    return true;
}

const Pass pass_batch_scanned_dots = {
    .name = "batch-scanned-dots",
    .summary = "multiply all the slices that a scan reads by a fixed matrix in one dot, before the loop",
    .requires = IR_TUPLES_FLAT | IR_NO_EMPTY_ARRAYS | IR_LAYOUTS_ASSIGNED,
    .breaks = IR_LOWERED | IR_REDUCTIONS_NORMAL | IR_FUSED_AND_LATER,
    .run = run_batch_scanned_dots,
};
