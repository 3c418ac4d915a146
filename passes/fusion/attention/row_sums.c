/* A gradient's sums over the keys, in closed form. The exponentials sum to the total. The weights times the slopes sum
 * to the alignment, so no kernel has to pass over the scores to find either. */
#include <math.h>

#include "passes/fusion/attention/match.h"
#include <string.h>

enum { MOST_TERMS = 4, MOST_DROPOUT_FACTORS = 4, MOST_SEARCHED = 256, LONGEST_PRODUCT = 16 };
enum { TOTAL, ALIGNMENT, EXPONENTIAL, SLOPE, DROPOUT, SYMBOL_COUNT = DROPOUT + MOST_DROPOUT_FACTORS };

/* Constants that differ by less than this share come from the same numbers. */
static const double ROUNDING = 1e-12;

typedef struct {
    double constant;
    int powers[SYMBOL_COUNT];
} Monomial;

typedef struct {
    int count;
    Monomial terms[MOST_TERMS];
} Polynomial;

typedef struct {
    Match *m;
    int budget; /* whatever has no such form spends it */
} Expander;

static Polynomial fail(Expander *e)
{
    e->budget = 0;
    return (Polynomial){0};
}

static Polynomial symbol(int which, int power)
{
    Polynomial p = {1, {{.constant = 1}}};
    p.terms[0].powers[which] = power;
    return p;
}

static void add_term(Expander *e, Polynomial *p, Monomial term)
{
    for (Monomial *like = p->terms; like < p->terms + p->count; like++)
        if (!memcmp(like->powers, term.powers, sizeof term.powers)) {
            like->constant += term.constant;
            if (fabs(like->constant) <= ROUNDING * fabs(term.constant))
                *like = p->terms[--p->count];
            return;
        }
    if (p->count == MOST_TERMS)
        fail(e);
    else if (term.constant != 0)
        p->terms[p->count++] = term;
}

static Polynomial plus(Expander *e, Polynomial p, double factor, Polynomial q)
{
    for (int i = 0; i < q.count; i++) {
        q.terms[i].constant *= factor;
        add_term(e, &p, q.terms[i]);
    }
    return p;
}

/* p times q to the power 1 or -1. */
static Polynomial times(Expander *e, Polynomial p, Polynomial q, int power)
{
    Polynomial product = {0};
    for (int i = 0; i < p.count * q.count; i++) {
        Monomial term = p.terms[i / q.count], other = q.terms[i % q.count];
        term.constant *= pow(other.constant, power);
        for (int which = 0; which < SYMBOL_COUNT; which++)
            term.powers[which] += power * other.powers[which];
        add_term(e, &product, term);
    }
    return power < 0 && q.count != 1 ? fail(e) : product;
}

static Polynomial dropout_symbol(Expander *e, Element x, bool is_condition)
{
    Match *m = e->m;
    for (int i = 0; i < m->dropout.list.count && i < MOST_DROPOUT_FACTORS; i++) {
        Factor factor = m->dropout.list.at[i];
        if ((factor.effect == ONLY_WHERE) == is_condition &&
            elements_equal(element_source(&m->algebra, factor.element), element_source(&m->algebra, x)))
            return symbol(DROPOUT + i, factor.effect == OVER ? -1 : 1);
    }
    return fail(e);
}

static Polynomial sum_over_keys(Expander *e, Polynomial p)
{
    Factors dropout = e->m->dropout;
    Polynomial sum = {0};
    for (int i = 0; i < p.count; i++) {
        const int *powers = p.terms[i].powers;
        int slopes = powers[SLOPE];
        bool is_known =
            powers[EXPONENTIAL] == 1 && (slopes == 0 || slopes == 1) && dropout.list.count <= MOST_DROPOUT_FACTORS;
        for (int factor = 0; is_known && factor < dropout.list.count; factor++)
            is_known = powers[DROPOUT + factor] == slopes;
        if (!is_known)
            return fail(e);
        double constant = p.terms[i].constant / (slopes ? dropout.constant : 1);
        add_term(e, &sum,
                 (Monomial){constant, {[TOTAL] = powers[TOTAL] + 1, [ALIGNMENT] = powers[ALIGNMENT] + slopes}});
    }
    return sum;
}

typedef struct {
    Element element;
    int power;
} Power;

/* A constant times powers of elements. */
typedef struct {
    double constant;
    VEC(Power) powers;
    int budget;
} Quotient;

static int *power_of(Match *m, Quotient *q, Element x)
{
    for (int i = 0; i < q->powers.count; i++)
        if (elements_equal(q->powers.at[i].element, x))
            return &q->powers.at[i].power;
    VEC_PUSH(m->arena, &q->powers, (Power){x, 0});
    return &q->powers.at[q->powers.count - 1].power;
}

/* Multiplies by x to the power 1 or -1. */
static void multiply_by(Match *m, Quotient *q, Element x, int power)
{
    if (!isnan(uniform_value(x.instr))) {
        q->constant *= pow(uniform_value(x.instr), power);
    } else if (!is_product(x.instr) || x.instr == m->forward.result.instr || q->budget-- <= 0) {
        *power_of(m, q, x) += power;
    } else {
        q->constant *= x.instr->op == OP_NEGATE ? -1 : 1;
        for (int i = 0; i < x.instr->operand_count; i++)
            multiply_by(m, q, element_operand(&m->algebra, x, i), i && x.instr->op == OP_DIVIDE ? -power : power);
    }
}

/* The undivided result is the total times the result. */
bool find_feature_sum(Match *m, Element x, RowSum *sum)
{
    Element term = m->undivided.instr && m->slopes.instr ? reduced_over(m, x, OP_ADD, m->values.feature) : (Element){0};
    if (!term.instr)
        return false;
    Quotient q = {.constant = 1, .budget = MOST_SEARCHED};
    multiply_by(m, &q, term, 1);
    multiply_by(m, &q, m->result_gradient.element, -1);
    multiply_by(m, &q, m->undivided, -1);
    *sum = (RowSum){q.constant, *power_of(m, &q, m->total) + 1};
    *power_of(m, &q, m->total) = 0;
    for (int i = 0; i < q.powers.count; i++)
        if (q.powers.at[i].power)
            return false;
    return isnormal(q.constant);
}

static Polynomial expand(Expander *e, Element x);

static Polynomial expand_operand(Expander *e, Element x, int operand)
{
    return expand(e, element_operand(&e->m->algebra, x, operand));
}

/* Every term of a sum has the exponential, so a gate that repeats the mask changes nothing. */
static Polynomial expand_gate(Expander *e, Element x)
{
    Element condition = element_operand(&e->m->algebra, x, 0);
    Polynomial kept = expand_operand(e, x, 1);
    return repeats_mask(e->m, condition) ? kept : times(e, kept, dropout_symbol(e, condition, true), 1);
}

static Polynomial expand(Expander *e, Element x)
{
    Match *m = e->m;
    const Instr *symbols[] = {
        [TOTAL] = m->total.instr, [EXPONENTIAL] = m->exponential.instr, [SLOPE] = m->slopes.instr};
    if (e->budget-- <= 0)
        return fail(e);
    if (isfinite(uniform_value(x.instr)))
        return plus(e, (Polynomial){0}, uniform_value(x.instr), symbol(TOTAL, 0));
    if (!is_member(m, x.instr))
        return dropout_symbol(e, x, false);
    for (int which = 0; which < COUNT_OF(symbols); which++)
        if (x.instr == symbols[which])
            return symbol(which, 1);
    RowSum sum;
    if (find_feature_sum(m, x, &sum))
        return (Polynomial){1, {{sum.constant, {[TOTAL] = sum.power, [ALIGNMENT] = 1}}}};
    Element summed = reduced_over_keys(m, x, OP_ADD);
    switch (x.instr->op) {
    case OP_NEGATE: return plus(e, (Polynomial){0}, -1, expand_operand(e, x, 0));
    case OP_ADD: return plus(e, expand_operand(e, x, 0), 1, expand_operand(e, x, 1));
    case OP_SUBTRACT: return plus(e, expand_operand(e, x, 0), -1, expand_operand(e, x, 1));
    case OP_MULTIPLY: return times(e, expand_operand(e, x, 0), expand_operand(e, x, 1), 1);
    case OP_DIVIDE: return times(e, expand_operand(e, x, 0), expand_operand(e, x, 1), -1);
    case OP_SELECT: return is_gate(x.instr) ? expand_gate(e, x) : fail(e);
    case OP_REDUCE: return summed.instr ? sum_over_keys(e, expand(e, summed)) : fail(e);
    default: return keeps_value(x.instr) ? expand_operand(e, x, 0) : fail(e);
    }
}

bool find_row_sum(Match *m, Element x, RowSum *sum)
{
    Expander e = {m, MOST_SEARCHED};
    Polynomial p = x.instr->op == OP_REDUCE ? expand(&e, x) : fail(&e);
    *sum = p.count ? (RowSum){p.terms[0].constant, p.terms[0].powers[TOTAL]} : (RowSum){0};
    return e.budget > 0 && (!p.count || (p.count == 1 && p.terms[0].powers[ALIGNMENT] == 1));
}

static bool cancels_within(Match *m, Element x, int depth)
{
    Op op = x.instr->op;
    RowSum sum;
    if (!is_member(m, x.instr) || !depth || op == OP_REDUCE)
        return is_member(m, x.instr) && find_row_sum(m, x, &sum) && sum.constant == 0;
    bool adds_zero = op == OP_ADD && uniform_value(x.instr->operands[1]) == 0;
    int factors = op == OP_MULTIPLY ? 2 : op == OP_DIVIDE || op == OP_NEGATE || adds_zero || keeps_value(x.instr);
    for (int i = 0; i < factors; i++)
        if (cancels_within(m, element_operand(&m->algebra, x, i), depth - 1))
            return true;
    return false;
}

bool cancels(Match *m, Element x)
{
    return cancels_within(m, x, LONGEST_PRODUCT);
}
