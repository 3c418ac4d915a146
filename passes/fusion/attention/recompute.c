/* A scan over layers stacks each step's scores for the loop of its gradient. This pass has that loop compute them again
 * from the queries and the keys, which it reads anyway, as jax.checkpoint would. Then both loops can be fused. */
#include "passes/fusion/attention/match.h"
#include "passes/loop/invariants.h"
#include "passes/loop/lanes.h"

enum { DEEPEST_MASK = 16 };

/* A loop, and the copies in its body of values from before it. */
typedef struct {
    Instr *loop;
    const int64_t *source_bytes; /* by id outside, like `copies` */
    Instr **copies;
    Arena *arena;
} Importer;

/* The side tables go by the ids of the forward body. */
typedef struct {
    Instr *forward, *backward;
    Instr *written_at, *read_at; /* the step, as each loop gives it to the stacks */
    bool *is_score;              /* a first dot, or what is computed from one before the next dot */
    bool *is_wanted;
    Instr **slices;       /* of the backward body, for the updates of stacks */
    const Instr **savers; /* the user through which a value reaches such an update */
    Instr **copies;       /* in the backward body */
    Arena *arena;
} Recomputer;

/* Marks the first and the second dot of each attention. */
static bool mark_dots(Recomputer *r, bool *is_second, const CompileOptions *options)
{
    bool has_attention = false;
    FOR_EACH_INSTR(dot, r->forward->called[1]) {
        Arena arena = {0};
        Match m;
        if (match_attention(&arena, dot, &m) && has_small_heads(&m) && suits_tensor_cores(dot, options) &&
            suits_tensor_cores(m.first.instr, options))
            has_attention = is_second[dot->id] = r->is_score[m.first.instr->id] = true;
        arena_release(&arena);
    }
    return has_attention;
}

/* Lists the updates that store scores. Fails if a score has a use that would keep it in memory even without them. */
static bool find_stored_scores(Recomputer *r, const bool *is_second, InstrList *updates)
{
    FOR_EACH_INSTR(instr, r->forward->called[1]) {
        bool reads_score = false;
        for (int i = 0; i < instr->operand_count; i++)
            reads_score |= r->is_score[instr->operands[i]->id];
        if (!reads_score || is_second[instr->id])
            continue;
        if (instr->op == OP_DYNAMIC_UPDATE_SLICE)
            VEC_PUSH(r->arena, updates, instr);
        else if (instr_is_elementwise(instr) || instr_is_view(instr) || instr->op == OP_REDUCE)
            r->is_score[instr->id] = true;
        else
            return false;
    }
    return updates->count;
}

static bool is_one_step(const Instr *piece, const Instr *stack)
{
    return instr_rank(stack) && piece->shape->dims.at[0] == 1 &&
           shape_size(piece->shape) * stack->shape->dims.at[0] == shape_size(stack->shape);
}

/* What the loop gives for a stack that `update` fills, one step at a time; or NULL. */
static Instr *finished_stack(const Instr *loop, const Instr *update)
{
    int element = update->op == OP_DYNAMIC_UPDATE_SLICE ? loop_element_read(update->operands[0]) : -1;
    bool is_stack = element >= 0 && loop->called[1]->root->operands[element] == update &&
                    is_one_step(update->operands[1], update) && loop_fills_element(loop, element);
    return is_stack ? instr_find_output(loop, element) : NULL;
}

/* The body's read of a value from before the loop, or NULL. */
static Instr *find_read(const Instr *loop, const Instr *value)
{
    FOR_EACH_USE(use, value)
        if (use->user == loop->operands[0] && loop_keeps_element(loop, use_position(use)))
            return loop->called[1]->root->operands[use_position(use)];
    return NULL;
}

/* The slice of one step that is all that the loop takes from a stack, or NULL. */
static Instr *find_slice(const Instr *loop, const Instr *stack)
{
    const Instr *read = stack ? find_read(loop, stack) : NULL;
    if (!read || read->use_count != 2)
        return NULL;
    const Use *use = read->first_use->user == read->parent->root ? read->first_use->next : read->first_use;
    return use->user->op == OP_DYNAMIC_SLICE && is_one_step(use->user, read) ? use->user : NULL;
}

/* The loop that alone reads a stack, or NULL. */
static Instr *only_reader(const Instr *stack)
{
    Instr *state = stack ? instr_only_user(stack) : NULL;
    Instr *reader = state && state->op == OP_TUPLE ? instr_only_user(state) : NULL;
    return reader && reader->op == OP_WHILE ? reader : NULL;
}

static bool find_backward(Recomputer *r, const Instr *update)
{
    const Instr *stack = finished_stack(r->forward, update);
    r->backward = only_reader(stack);
    const Instr *slice = r->backward ? find_slice(r->backward, stack) : NULL;
    if (!slice)
        return false;
    r->written_at = update->operands[2];
    r->read_at = slice->operands[1];
    return instr_type(r->written_at) == instr_type(r->read_at);
}

/* Finds the stacks that go from one loop to the other in step with the scores. */
static void find_saved_values(Recomputer *r)
{
    FOR_EACH_USE(use, r->written_at) {
        const Instr *update = use->user;
        Instr *slice = find_slice(r->backward, finished_stack(r->forward, update));
        if (!slice || use_position(use) != 2 || slice->operands[1] != r->read_at)
            continue;
        r->slices[update->id] = slice;
        for (const Instr *user = update, *x = update->operands[1]; !r->is_score[x->id]; user = x, x = x->operands[0]) {
            r->savers[x->id] = user;
            if (!instr_rearranges(x))
                break;
        }
    }
}

static bool is_given(const Recomputer *r, const Instr *instr)
{
    int element = loop_element_read(instr);
    return r->savers[instr->id] || instr == r->written_at || (element >= 0 && loop_keeps_element(r->forward, element));
}

/* Fails unless the scores can be computed from what the backward loop is given, with no other dot or reduction. */
static bool mark_wanted(Recomputer *r, InstrList updates)
{
    for (int i = 0; i < updates.count; i++) {
        if (!r->slices[updates.at[i]->id] || only_reader(finished_stack(r->forward, updates.at[i])) != r->backward)
            return false;
        r->is_wanted[updates.at[i]->operands[1]->id] = true;
    }
    FOR_EACH_INSTR_REVERSE(instr, r->forward->called[1]) {
        if (!r->is_wanted[instr->id] || is_given(r, instr))
            continue;
        bool fuses = instr_is_elementwise(instr) || is_cheap_to_repeat(instr) || instr->op == OP_CONSTANT;
        if (!fuses && !r->is_score[instr->id])
            return false;
        for (int i = 0; i < instr->operand_count; i++)
            r->is_wanted[instr->operands[i]->id] = true;
    }
    return true;
}

/* JAX computes a mask before the loop, as large as the scores. What is larger than its sources is computed inside
 * instead, where the kernels see what it hides. */
static Instr *import_value(const Importer *into, Instr *value, int depth)
{
    if (into->copies[value->id])
        return into->copies[value->id];
    Instr *read = find_read(into->loop, value), *copy = read;
    Builder b = builder_for(into->loop->called[1], value);
    bool grows = depth < DEEPEST_MASK && into->source_bytes[value->id] < shape_bytes(value->shape);
    if (grows || (value->op == OP_CONSTANT && shape_size(value->shape) == 1)) {
        for (int i = 0; i < value->operand_count; i++)
            import_value(into, value->operands[i], depth + 1);
        copy = build_copy(&b, value, into->copies);
        if (read)
            instr_replace_uses(read, copy);
    } else if (!read) {
        copy = value;
        pass_into_loop(into->loop, into->loop->called[1], (InstrList){.at = &copy, .count = 1}, into->arena);
    }
    return into->copies[value->id] = copy;
}

static Instr *build_saved(const Recomputer *r, Builder *b, const Instr *x)
{
    const Instr *user = r->savers[x->id];
    if (user->op == OP_DYNAMIC_UPDATE_SLICE)
        return r->slices[user->id];
    Instr *saved = build_saved(r, b, user);
    return user->op == OP_RESHAPE ? build_reshape(b, saved, x->shape->dims)
                                  : build_transpose(b, saved, dims_invert(user->attributes->dimensions));
}

/* As a slice takes it. */
static Instr *build_step(const Recomputer *r, Builder *b, int64_t steps)
{
    Instr *step = build_binary(b, OP_MAXIMUM, r->read_at, build_like(b, r->read_at, 0));
    return build_binary(b, OP_MINIMUM, step, build_like(b, step, (double)(steps - 1)));
}

static Importer importer_for(Instr *loop, const int64_t *source_bytes, Arena *arena)
{
    return (Importer){loop, source_bytes, ARENA_ARRAY(arena, Instr *, loop->parent->id_limit), arena};
}

static void recompute(Recomputer *r, InstrList updates)
{
    const int64_t *source_bytes = count_source_bytes(r->forward->parent, r->arena);
    Importer backward = importer_for(r->backward, source_bytes, r->arena);
    Importer forward = importer_for(r->forward, source_bytes, r->arena);
    InstrList fixed = {0};
    FOR_EACH_INSTR(instr, r->forward->called[1]) {
        Builder b = builder_for(r->backward->called[1], instr);
        if (!r->is_wanted[instr->id])
            continue;
        if (r->savers[instr->id]) {
            r->copies[instr->id] = build_saved(r, &b, instr);
        } else if (instr == r->written_at) {
            r->copies[instr->id] = build_step(r, &b, updates.at[0]->shape->dims.at[0]);
        } else if (is_given(r, instr)) {
            VEC_PUSH(r->arena, &fixed, r->forward->operands[0]->operands[loop_element_read(instr)]);
            r->copies[instr->id] = import_value(&backward, fixed.at[fixed.count - 1], 0);
        } else {
            r->copies[instr->id] = build_copy(&b, instr, r->copies);
        }
    }
    for (int i = 0; i < updates.count; i++)
        instr_replace_uses(r->slices[updates.at[i]->id], r->copies[updates.at[i]->operands[1]->id]);
    for (int i = 0; i < fixed.count; i++)
        import_value(&forward, fixed.at[i], 0);
    Computation *bodies[] = {r->forward->called[1], r->backward->called[1]};
    for (int i = 0; i < COUNT_OF(bodies); i++) {
        computation_sort(bodies[i]);
        computation_remove_dead(bodies[i]);
    }
}

static bool recompute_scores_of_loop(PassContext *context, Instr *loop)
{
    Arena *arena = context->scratch;
    int limit = loop->called[1]->id_limit;
    Recomputer r = {.forward = loop,
                    .is_score = ARENA_ARRAY(arena, bool, limit),
                    .is_wanted = ARENA_ARRAY(arena, bool, limit),
                    .slices = ARENA_ARRAY(arena, Instr *, limit),
                    .savers = ARENA_ARRAY(arena, const Instr *, limit),
                    .copies = ARENA_ARRAY(arena, Instr *, limit),
                    .arena = arena};
    bool *is_second = ARENA_ARRAY(arena, bool, limit);
    InstrList updates = {0};
    if (!mark_dots(&r, is_second, context->options) || !find_stored_scores(&r, is_second, &updates) ||
        !find_backward(&r, updates.at[0]))
        return false;
    find_saved_values(&r);
    if (!mark_wanted(&r, updates))
        return false;
    recompute(&r, updates);
    return true;
}

static bool run_recompute_scores(PassContext *context)
{
    if (!context->options->strict)
        rewrite_loops(context, recompute_scores_of_loop);
    return true;
}

const Pass pass_recompute_scores = {
    .name = "recompute-scores",
    .summary = "have a scan's gradient compute the scores of attention again, so that they are not stacked",
    .requires = IR_TUPLES_FLAT | IR_NO_EMPTY_ARRAYS | IR_LOWERED | IR_REDUCTIONS_NORMAL,
    .breaks = IR_FUSED_AND_LATER,
    .run = run_recompute_scores,
};
