/* Recognises the gradient of an attention. It is any elementwise formula of the forward values and the slopes, which
 * ends in dots with the queries, the keys or the result's gradient. The kernels compute the program's own formula, so
 * only its sums over the keys have to be understood. */
#include <math.h>

#include "passes/fusion/attention/match.h"

enum { MOST_SEARCHED = 512, MOST_VIEWS = 8 };

typedef struct {
    Match *m;
    Algebra *algebra;
    Map visited;
    int budget;
    bool failed;
} Search;

static bool is_first_visit(Search *s, const Instr *instr)
{
    void **slot = map_slot(&s->visited, &instr->id, sizeof instr->id);
    bool is_first = !*slot;
    *slot = (void *)instr;
    return is_first && s->budget-- > 0;
}

/* Lists the dots that read what is computed from x element by element. */
static void find_dots(Search *s, Element x)
{
    FOR_EACH_USE(use, x.instr) {
        Instr *user = use->user;
        if (user->op == OP_DOT && use != s->m->forward.use)
            VEC_PUSH(s->m->arena, &s->m->gradients, (Weighing){.use = use, .weights = x});
        else if ((instr_is_elementwise(user) || instr_rearranges(user)) && is_first_visit(s, user))
            find_dots(s, element_of_user(s->algebra, x, user));
    }
}

/* Whether two elements hold the same number, though one may be widened. */
static bool hold_same_number(Algebra *algebra, Element x, Element y)
{
    Element both[] = {x, y};
    for (int i = 0; i < COUNT_OF(both); i++)
        while (instr_is_view(both[i].instr) || (keeps_value(both[i].instr) && instr_type(both[i].instr) == TYPE_F32))
            both[i] = element_operand(algebra, both[i], 0);
    return elements_equal(both[0], both[1]);
}

static bool are_slopes(Match *m, Element x)
{
    Panel rows, keys;
    if (x.instr->op != OP_DOT || m->slopes.instr || !is_wide_float(x.instr) || dot_sizes(x.instr).k == 1)
        return false;
    bool is_lone = !m->forward.use;
    const Expr *width = is_lone ? expr_variable(&m->algebra, "slope", dot_sizes(x.instr).k, false) : m->values.feature;
    if (dot_sizes(x.instr).k != width->greatest + 1 || !split_into_panels(m, x, width, &rows, &keys) ||
        !(is_lone || hold_same_number(&m->algebra, keys.element, m->values.element)))
        return false;
    m->values = is_lone ? keys : m->values;
    m->slopes = x;
    m->result_gradient = rows;
    m->slope_values = keys;
    return true;
}

static void find_slopes(Search *s, Element x)
{
    bool passes = !is_member(s->m, x.instr) && is_first_visit(s, x.instr) && !are_slopes(s->m, x) &&
                  (instr_is_elementwise(x.instr) || keeps_value(x.instr));
    for (int i = 0; passes && i < x.instr->operand_count; i++)
        find_slopes(s, element_operand(s->algebra, x, i));
}

/* Whether x is computed from the second dot, short of the division that follows it, which makes it a member. */
static bool joins_undivided(Search *s, Element x)
{
    Match *m = s->m;
    bool depends = x.instr == m->undivided.instr;
    bool passes = x.instr != m->forward.result.instr && is_product(x.instr) && s->budget-- > 0;
    for (int i = 0; passes && i < x.instr->operand_count; i++)
        depends |= joins_undivided(s, element_operand(s->algebra, x, i));
    s->failed |= depends && !add_member(m, x);
    return depends;
}

/* Whether x is computed from members or slopes, which makes it a member. */
static bool joins(Search *s, Element x)
{
    Match *m = s->m;
    bool is_new = !is_member(m, x.instr) && is_first_visit(s, x.instr);
    bool depends = is_member(m, x.instr) || x.instr == m->slopes.instr;
    bool passes = is_new && (instr_is_elementwise(x.instr) || keeps_value(x.instr));
    for (int i = 0; passes && i < x.instr->operand_count; i++)
        depends |= joins(s, element_operand(s->algebra, x, i));
    Element summed = is_new && m->forward.use ? reduced_over_keys(m, x, OP_ADD) : (Element){0};
    RowSum sum;
    if (is_new && find_feature_sum(m, x, &sum))
        depends = joins_undivided(s, reduced_over(m, x, OP_ADD, m->values.feature));
    else if (summed.instr && shape_size(summed.instr->shape) == shape_size(m->scores.instr->shape))
        depends = joins(s, summed);
    s->failed |= depends && !add_member(m, x);
    return depends;
}

/* Finds the panel that a dot weighs among those that the kernels hold anyway. */
static bool find_panel(Match *m, Weighing *w)
{
    const Panel *panels[] = {&m->queries, &m->keys, &m->result_gradient, &m->slope_values};
    const Instr *dot = w->use->user;
    for (int i = 0; i < COUNT_OF(panels); i++) {
        const Expr *feature = panels[i]->feature;
        if ((use_position(w->use) ? dot_sizes(dot).m : dot_sizes(dot).n) != feature->greatest + 1)
            continue;
        Element partner = partner_of_factor(&m->algebra, w->weights, w->use, feature);
        bool is_as_wide =
            instr_type(partner.instr) == instr_type(panels[i]->element.instr) || instr_type(partner.instr) == TYPE_F32;
        w->result = product_of_factor(&m->algebra, w->weights, w->use, feature);
        w->panel = panels[i];
        if (is_as_wide && hold_same_number(&m->algebra, partner, panels[i]->element) &&
            !varies_with(m, w->result, panels[i]->axis))
            return is_wide_float(dot);
    }
    return false;
}

static bool find_gradient(Match *m)
{
    const Search fresh = {.m = m, .algebra = &m->algebra, .visited.arena = m->arena, .budget = MOST_SEARCHED};
    Search s = fresh;
    find_dots(&s, m->exponential);
    s = fresh;
    for (int i = 0; i < m->gradients.count; i++)
        find_slopes(&s, m->gradients.at[i].weights);
    s = fresh;
    for (int i = 0; m->undivided.instr && i < m->forward.result.instr->operand_count; i++)
        joins_undivided(&s, element_operand(&m->algebra, m->forward.result, i));
    for (int i = 0; i < m->gradients.count; i++)
        joins(&s, m->gradients.at[i].weights);
    bool matches = m->slopes.instr && !s.failed && m->least_peak == -INFINITY;
    for (int i = 0; matches && i < m->gradients.count; i++)
        matches = find_panel(m, &m->gradients.at[i]);

    return matches || (!m->gradients.count && m->forward.use && !s.failed);
}

static bool has_other_users(const Match *m, const Instr *member)
{
    FOR_EACH_USE(use, member) {
        bool is_fused = is_member(m, use->user) || use == m->forward.use;
        for (int i = 0; i < m->gradients.count; i++)
            is_fused |= use == m->gradients.at[i].use;
        if (!is_fused)
            return true;
    }
    return member == member->parent->root;
}

bool match_gradient(Match *m)
{
    if (!find_gradient(m))
        return false;
    for (int i = 0; i < m->members.count; i++) {
        Element x = m->members.at[i];
        bool is_late_division = m->undivided.instr && x.instr == m->forward.result.instr;
        if (is_late_division || !has_other_users(m, x.instr))
            continue;
        bool is_statistic = i < m->forward_count && !varies_with(m, x, AXIS_KEY) && m->least_peak == -INFINITY;
        m->shows_statistics |= is_statistic;
        if (is_statistic)
            continue;
        if (i < m->forward_count || m->stored.instr || !varies_with(m, x, AXIS_KEY))
            return false;
        m->stored = x;
    }
    return true;
}

typedef struct {
    const Use *weights;
    bool (*fuse)(void *user, Instr *second);
    void *user;
} Guess;

/* Supposes that `values` is a use of the values by the dot that gives the slopes. */
static bool try_values(const Guess *guess, const Use *values)
{
    Attributes numbers = *guess->weights->user->attributes;
    const Use *uses[] = {guess->weights, values};
    Instr *operands[2];
    Dims sizes[2];
    for (int i = 0; i < 2; i++) {
        int side = use_position(uses[i]);
        operands[i] = uses[i]->user->operands[side];
        numbers.batch_dims[i] = uses[i]->user->attributes->batch_dims[side];
        numbers.contracting_dims[i] = dot_free_dims(uses[i]->user, side);
        sizes[i] = dims_select(operands[i]->shape->dims, dims_join(numbers.batch_dims[i], numbers.contracting_dims[i]));
    }
    if (numbers.batch_dims[0].count != numbers.batch_dims[1].count || !dims_equal(sizes[0], sizes[1]) ||
        instr_type(operands[0]) != instr_type(operands[1]))
        return false;
    Builder b = builder_for(operands[0]->parent, guess->weights->user);
    Instr *second = build_dot(&b, operands[0], operands[1], instr_type(operands[0]), &numbers);
    bool is_fused = guess->fuse(guess->user, second);
    instr_remove(second);
    return is_fused;
}

static bool try_readers(const Guess *guess, const Instr *gradient, int depth)
{
    FOR_EACH_USE(use, gradient) {
        const Instr *user = use->user;
        bool is_other_dot = user->op == OP_DOT && user != guess->weights->user;
        if (is_other_dot ? try_values(guess, &user->operand_uses[!use_position(use)])
                         : depth && keeps_value(user) && try_readers(guess, user, depth - 1))
            return true;
    }
    return false;
}

void try_missing_forward(Instr *dot, bool (*fuse)(void *user, Instr *second), void *user)
{
    int side = weighs_by_exponential(dot->operands[1]);
    const Instr *gradient = dot->operands[!side];
    while (keeps_value(gradient))
        gradient = gradient->operands[0];
    if (weighs_by_exponential(dot->operands[side]))
        try_readers(&(Guess){&dot->operand_uses[side], fuse, user}, gradient, MOST_VIEWS);
}
