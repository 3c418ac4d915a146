/* Recognises attention by following one symbolic element from the second dot back to the first. */
#include "passes/fusion/attention/match.h"

#include <math.h>

#include "passes/libraries/matmul.h"
#include "support/integer.h"

/* A free dimension this long fills the tiles alone. Shorter ones, such as grouped heads when decoding, share them. */
enum { LEAST_OWN_ROWS = 64, MOST_SEARCHED = 96, LONGEST_PRODUCT = 12 };
/* Fewer would not pay for the tiles of a block that has one query. */
enum { LEAST_KEYS_FOR_ONE_QUERY = 128 };

typedef struct {
    Match *m;
    Algebra *algebra;
    VEC(Element) gates; /* that have to repeat the mask */
    Map visited;
    int budget;
} Matcher;

bool add_member(Match *m, Element x)
{
    void **place = map_slot(&m->places, &x.instr->id, sizeof x.instr->id);
    if (!*place) {
        *place = (void *)x.index.linear;
        VEC_PUSH(m->arena, &m->members, x);
    }
    return *place == x.index.linear;
}

static void add_dropout(Match *m, Element x, Effect effect)
{
    Factors *factors = &m->dropout;
    double value = uniform_value(x.instr);
    if (isnormal(value))
        factors->constant *= effect == OVER ? 1 / value : value;
    else
        VEC_PUSH(m->arena, &factors->list, (Factor){x, effect});
}

/* Meeting a member at a second position spends the budget. */
static Element descend(Matcher *t, Element x, int operand)
{
    t->budget = add_member(t->m, x) ? t->budget - 1 : 0;
    return element_operand(t->algebra, x, operand);
}

static Element peel(Matcher *t, Element x)
{
    while (keeps_value(x.instr) && t->budget > 0)
        x = descend(t, x, 0);
    return x;
}

static Element peel_gates(Matcher *t, Element x)
{
    for (x = peel(t, x); is_gate(x.instr) && t->budget > 0; x = peel(t, descend(t, x, 1)))
        VEC_PUSH(t->m->arena, &t->gates, element_operand(t->algebra, x, 0));
    return x;
}

Element reduced_over(Match *m, Element x, Op op, const Expr *step)
{
    const Instr *reduce = x.instr;
    if (reduce->op != OP_REDUCE || sole_operation(reduce->called[0]) != op || varies_with(m, x, AXIS_KEY) ||
        shape_size(reduce->operands[0]->shape) != shape_size(reduce->shape) * (step->greatest + 1) ||
        (op == OP_ADD && uniform_value(reduce->operands[1]) != 0))
        return (Element){0};
    return (Element){reduce->operands[0], index_of_reduced(&m->algebra, reduce, &x.index, step)};
}

static bool reduces_keys(Matcher *t, Element x, Op op, Element input)
{
    Element reduced = reduced_over_keys(t->m, x, op);
    return reduced.instr && add_member(t->m, x) &&
           elements_equal(op == OP_ADD ? peel_gates(t, reduced) : peel(t, reduced), input);
}

static bool is_peak(Matcher *t, Element x)
{
    x = peel(t, x);
    double initial = -INFINITY;
    if (x.instr->op == OP_MAXIMUM) {
        int side = isnan(uniform_value(x.instr->operands[0])) ? 1 : 0;
        initial = uniform_value(x.instr->operands[side]);
        x = peel(t, descend(t, x, !side));
    }
    if (!reduces_keys(t, x, OP_MAXIMUM, t->m->unrounded_scores))
        return false;
    t->m->peak = x;
    t->m->least_peak = fmax(initial, uniform_value(x.instr->operands[1]));
    return initial < INFINITY && uniform_value(x.instr->operands[1]) < INFINITY;
}

static const Instr *below_copies(const Instr *instr)
{
    while (keeps_value(instr))
        instr = instr->operands[0];
    return instr;
}

/* The operand that is a reduce by which an op divides, or the reciprocal of one in a product; else -1. */
static int divisor_side(const Instr *instr)
{
    for (int side = 0; instr->op == OP_MULTIPLY && side < 2; side++) {
        const Instr *factor = below_copies(instr->operands[side]);
        if (factor->op == OP_DIVIDE && uniform_value(factor->operands[0]) == 1 && divisor_side(factor) == 1)
            return side;
    }
    return instr->op == OP_DIVIDE && below_copies(instr->operands[1])->op == OP_REDUCE ? 1 : -1;
}

static bool divides_by_sum(Matcher *t, Element division)
{
    Element sum = peel(t, descend(t, division, divisor_side(division.instr)));
    t->m->total = division.instr->op == OP_MULTIPLY ? peel(t, descend(t, sum, 1)) : sum;
    return reduces_keys(t, t->m->total, OP_ADD, t->m->exponential);
}

bool repeats_mask(Match *m, Element condition)
{
    const Instr *mask = m->unrounded_scores.instr;
    return mask->op == OP_SELECT && uniform_value(mask->operands[2]) == -INFINITY &&
           elements_equal(element_source(&m->algebra, condition),
                          element_source(&m->algebra, element_operand(&m->algebra, m->unrounded_scores, 0)));
}

/* The operand of a product or a gate that has an exponential among its factors, or -1. */
static int exponential_side(const Instr *instr, int depth)
{
    int first = is_gate(instr), last = first || instr->op == OP_MULTIPLY;
    bool passes = last || instr->op == OP_DIVIDE || keeps_value(instr);
    for (int side = first; passes && depth && side <= last; side++)
        if (instr->operands[side]->op == OP_EXPONENTIAL || exponential_side(instr->operands[side], depth - 1) >= 0)
            return side;
    return -1;
}

bool weighs_by_exponential(const Instr *instr)
{
    return instr->op == OP_EXPONENTIAL || exponential_side(instr, LONGEST_PRODUCT) >= 0;
}

/* Goes from the weights down to the exponential, and returns the division by the sum if it is on the way. */
static Element split_weights(Matcher *t)
{
    Match *m = t->m;
    Element x = m->forward.weights, division = {0};
    for (int side; (side = exponential_side(x.instr, LONGEST_PRODUCT)) >= 0; x = descend(t, x, side)) {
        if (keeps_value(x.instr))
            continue;
        Element other = element_operand(t->algebra, x, !side);
        if (!division.instr && divisor_side(x.instr) == !side)
            division = x;
        else if (!is_gate(x.instr))
            add_dropout(m, other, x.instr->op == OP_DIVIDE ? OVER : TIMES);
        else if (division.instr)
            VEC_PUSH(m->arena, &t->gates, other);
        else
            add_dropout(m, other, ONLY_WHERE);
    }
    m->exponential = x;
    return division;
}

static Element find_late_division(Matcher *t, Element x)
{
    FOR_EACH_USE(use, x.instr) {
        int side = divisor_side(use->user);
        bool passes = side < 0 ? keeps_value(use->user) && use->user->op != OP_BROADCAST : side != use_position(use);
        if (!passes || t->budget-- <= 0)
            continue;
        Element next = element_of_user(t->algebra, x, use->user);
        Element division = side < 0 ? find_late_division(t, next) : next;
        if (division.instr)
            return division;
    }
    return (Element){0};
}

/* A gate that comes before the division has to repeat the mask. One after it that does so only empties rows. */
static bool sort_gates(Matcher *t)
{
    Match *m = t->m;
    int kept = 0;
    for (int i = 0; i < m->dropout.list.count; i++) {
        Factor factor = m->dropout.list.at[i];
        if (factor.effect == ONLY_WHERE && m->undivided.instr)
            VEC_PUSH(m->arena, &t->gates, factor.element);
        else if (factor.effect == ONLY_WHERE && repeats_mask(m, factor.element))
            m->empty_rows_are_zero = true;
        else
            m->dropout.list.at[kept++] = factor;
    }
    m->dropout.list.count = kept;
    for (int i = 0; i < t->gates.count; i++)
        if (!repeats_mask(m, t->gates.at[i]))
            return false;
    return true;
}

static bool match_softmax(Matcher *t)
{
    Match *m = t->m;
    Element division = split_weights(t);
    if (!division.instr) {
        m->undivided = m->forward.result;
        m->forward.result = division = find_late_division(t, m->undivided);
    }
    if (!division.instr)
        return false;
    Element difference = peel(t, descend(t, m->exponential, 0));
    if (difference.instr->op != OP_SUBTRACT)
        return false;
    m->scores = descend(t, difference, 0);
    m->unrounded_scores = peel(t, m->scores);
    return is_peak(t, element_operand(t->algebra, difference, 1)) && divides_by_sum(t, division) && sort_gates(t);
}

bool split_into_panels(Match *m, Element dot, const Expr *feature, Panel *rows, Panel *keys)
{
    for (int side = 0; side < 2; side++) {
        *rows = (Panel){factor_of_product(&m->algebra, dot, side, feature), AXIS_ROW, feature};
        *keys = (Panel){factor_of_product(&m->algebra, dot, !side, feature), AXIS_KEY, feature};
        if (!varies_with(m, rows->element, AXIS_KEY) && !varies_with(m, keys->element, AXIS_ROW))
            return true;
    }
    return false;
}

static bool is_first_dot(Match *m, Element x)
{
    if (x.instr->op != OP_DOT || m->first.instr || !is_wide_float(x.instr) || dot_sizes(x.instr).k == 1)
        return false;
    const Expr *depth = expr_variable(&m->algebra, "depth", dot_sizes(x.instr).k, false);
    if (split_into_panels(m, x, depth, &m->queries, &m->keys))
        m->first = x;
    return m->first.instr;
}

/* Whether x is computed from the first dot, which is the first that suits. Using the dot at two positions spends the
 * budget. */
static bool find_first_dot(Matcher *t, Element x)
{
    Match *m = t->m;
    void **visited = map_slot(&t->visited, &x.instr->id, sizeof x.instr->id);
    bool is_new = !*visited, uses_dot = is_new ? is_first_dot(m, x) : is_member(m, x.instr);
    *visited = x.instr;
    bool passes = is_new && (instr_is_elementwise(x.instr) || instr_rearranges(x.instr)) && t->budget-- > 0;
    int steps = passes && op_has(x.instr->op, OP_COSTLY) && x.instr->op != OP_DIVIDE;
    for (int i = 0; passes && i < x.instr->operand_count; i++)
        if (find_first_dot(t, element_operand(t->algebra, x, i)))
            uses_dot = true;
        else
            steps += isnan(uniform_value(x.instr->operands[i])) != 0;
    if (uses_dot && !add_member(m, x))
        t->budget = 0;
    m->score_steps += uses_dot ? steps : 0;
    return uses_dot;
}

static Dims choose_row_dims(const Instr *dot, int side)
{
    Dims sizes = dot->operands[side]->shape->dims, free = dot_free_dims(dot, side), rows = free;
    int64_t longest = LEAST_OWN_ROWS;
    for (int i = 0; i < free.count; i++)
        if (sizes.at[free.at[i]] >= longest) {
            longest = sizes.at[free.at[i]];
            rows = DIMS(free.at[i]);
        }
    return rows;
}

static void place_second_dot(Match *m, Instr *dot, int side)
{
    static const char *const names[] = {"batch", "group", "row", "key"};
    Algebra *algebra = &m->algebra;
    Element weights = {.instr = dot->operands[side]};
    Dims batch = dot->attributes->batch_dims[side], rows = choose_row_dims(dot, side);
    Dims keys = dot->attributes->contracting_dims[side];
    Dims dims[] = {batch, dims_complement(dims_join(dims_join(batch, rows), keys), instr_rank(weights.instr)), rows,
                   keys};
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        int64_t size = dims_product(dims_select(weights.instr->shape->dims, dims[axis]));
        m->axes.at[m->axes.count++] = expr_variable(algebra, names[axis], size, false);
        element_spread(algebra, &weights, dims[axis], m->axes.at[axis]);
    }
    weights = element_completed(algebra, weights);
    const Use *use = &dot->operand_uses[side];
    const Expr *width = expr_variable(algebra, "width", side ? dot_sizes(dot).m : dot_sizes(dot).n, false);
    m->values = (Panel){partner_of_factor(algebra, weights, use, width), AXIS_KEY, width};
    m->forward = (Weighing){use, weights, product_of_factor(algebra, weights, use, width), &m->values};
}

static bool match_given_peak(Matcher *t)
{
    Match *m = t->m;
    Element x = m->forward.weights;
    for (int side; (side = exponential_side(x.instr, LONGEST_PRODUCT)) >= 0;)
        x = element_operand(t->algebra, x, side);
    m->exponential = x;
    m->forward.use = NULL;
    m->least_peak = -INFINITY;
    Element difference = peel(t, descend(t, x, 0));
    if (difference.instr->op != OP_SUBTRACT || instr_type(difference.instr) != TYPE_F32)
        return false;
    m->scores = descend(t, difference, 0);
    m->unrounded_scores = peel(t, m->scores);
    m->peak = element_source(t->algebra, element_operand(t->algebra, difference, 1));
    return !varies_with(m, m->peak, AXIS_KEY);
}

static bool match_side(Arena *arena, Instr *dot, int side, bool (*match_weights)(Matcher *t), Match *m)
{
    if (!weighs_by_exponential(dot->operands[side]))
        return false;
    *m = (Match){.arena = arena, .algebra = algebra_in(arena), .places.arena = arena, .dropout.constant = 1};
    place_second_dot(m, dot, side);
    Matcher t = {.m = m, .algebra = &m->algebra, .visited.arena = arena, .budget = MOST_SEARCHED};
    bool matches = m->axes.at[AXIS_KEY]->count && m->values.feature->count && match_weights(&t) &&
                   is_wide_float(m->scores.instr) && find_first_dot(&t, m->unrounded_scores) && m->first.instr &&
                   t.budget > 0;
    m->forward_count = m->members.count;
    return matches;
}

bool match_attention(Arena *arena, Instr *dot, Match *match)
{
    return dot->op == OP_DOT && is_wide_float(dot) &&
           (match_side(arena, dot, 0, match_softmax, match) || match_side(arena, dot, 1, match_softmax, match));
}

bool match_lone_gradient(Arena *arena, Instr *dot, Match *match)
{
    return dot->op == OP_DOT && is_wide_float(dot) &&
           (match_side(arena, dot, 0, match_given_peak, match) || match_side(arena, dot, 1, match_given_peak, match));
}

bool suits_tensor_cores(const Instr *dot, const CompileOptions *options)
{
    ElementType type = instr_type(dot->operands[0]);
    return type == TYPE_BF16 || type == TYPE_F16 || (type == TYPE_F32 && uses_tf32(dot, options));
}

bool has_small_heads(const Match *m)
{
    return max_of(m->keys.feature->greatest, m->values.feature->greatest) < LARGEST_HEAD;
}

/* A reduction would keep more of an f32 than the tensor cores do. */
static bool is_narrow(const Panel *panel)
{
    const Instr *source = below_copies(panel->element.instr);
    return type_bytes(instr_type(source)) == 2 || type_bytes(instr_type(panel->element.instr)) == 2;
}

void reserve_single_queries(Computation *computation)
{
    FOR_EACH_INSTR(dot, computation) {
        if (dot->op != OP_DOT || (dot_sizes(dot).m > 1 && dot_sizes(dot).n > 1) ||
            dot_sizes(dot).k < LEAST_KEYS_FOR_ONE_QUERY)
            continue;
        Arena arena = {0};
        Match m;
        if (match_attention(&arena, dot, &m) && match_gradient(&m) && !m.gradients.count && is_narrow(&m.queries) &&
            is_narrow(&m.keys) && is_narrow(&m.values) && has_small_heads(&m))
            dot->hero_of = m.first.instr->hero_of = KERNEL_ATTENTION;
        arena_release(&arena);
    }
}
