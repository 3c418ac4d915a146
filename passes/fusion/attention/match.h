/* Attention as the program writes it: a dot, elementwise ops, a softmax, and a dot over the softmax's dimension; and
 * what autodiff makes of that. */
#ifndef HLOC_PASSES_FUSION_ATTENTION_MATCH_H
#define HLOC_PASSES_FUSION_ATTENTION_MATCH_H

#include "passes/fusion/attention/attention.h"
#include "passes/fusion/attention/elements.h"
#include "passes/pass.h"

/* An operand of a dot, whose lines are rows or keys. */
typedef struct {
    Element element;
    Axis axis;
    const Expr *feature;
} Panel;

typedef enum { TIMES, OVER, ONLY_WHERE } Effect;

typedef struct {
    Element element;
    Effect effect;
} Factor;

typedef struct {
    double constant;
    VEC(Factor) list;
} Factors;

/* A dot that weighs the lines of a panel. */
typedef struct {
    const Use *use; /* of the weights by the dot */
    Element weights, result;
    const Panel *panel;
} Weighing;

/* A sum over a row in a gradient: a constant, times a power of the total, times the row's alignment, which is the
 * sum over the features of the result times its gradient. */
typedef struct {
    double constant;
    int power;
} RowSum;

typedef struct {
    Arena *arena;
    Algebra algebra;
    Axes axes; /* of the scores */
    Panel queries, keys, values;
    Element first, scores, exponential;
    Element unrounded_scores; /* below their last conversions and views */
    Element peak, total;      /* the reduces. With no second dot, the peak is any array that is given for each row. */
    bool shows_statistics;    /* others read one of those two */
    Weighing forward;  /* its result is the division, if that follows the dot; with no `use` if there is no dot */
    Element undivided; /* the second dot in that case */
    bool empty_rows_are_zero;
    double least_peak;
    int score_steps;
    Factors dropout;

    /* What is computed from the first dot and stays on chip. The first `forward_count` lead to the second dot. */
    VEC(Element) members;
    int forward_count;
    Map places; /* by instruction id: the offset of a member's element */

    /* Of a gradient. The slopes are the dot of the result's gradient and the values. */
    VEC(Weighing) gradients;
    Element slopes;
    Panel result_gradient, slope_values;

    Element stored; /* the one member that others read as well, if there is one */
} Match;

/* Fails unless `dot` is the second dot. What lies between the two may have other users. */
bool match_attention(Arena *arena, Instr *dot, Match *match);
/* The same for a gradient that is given its rows' statistics, as FlashAttention's is. `dot` gives the queries' part. */
bool match_lone_gradient(Arena *arena, Instr *dot, Match *match);
/* Adds the gradient, if there is one. Fails if the members have users that cannot be fused. */
bool match_gradient(Match *match);
/* For the dot that gives the values' gradient: tries each second dot that the program could have had, though nothing
 * needs its result, until `fuse` takes one. */
void try_missing_forward(Instr *dot, bool (*fuse)(void *user, Instr *second), void *user);

bool suits_tensor_cores(const Instr *dot, const CompileOptions *options);
/* Whether the features of a line are few enough for a kernel's registers. */
bool has_small_heads(const Match *m);

/* Fails unless x is such a sum (row_sums.c). */
bool find_row_sum(Match *m, Element x, RowSum *sum);
/* The same for a sum over the features of `undivided`, which is how a gradient gets to a total that divides late. */
bool find_feature_sum(Match *m, Element x, RowSum *sum);
/* Whether one of the factors of x is a sum over the keys whose terms cancel, as in the gradient of the peak. */
bool cancels(Match *m, Element x);

static inline bool is_member(const Match *m, const Instr *instr)
{
    return map_get(&m->places, &instr->id, sizeof instr->id);
}

static inline bool varies_with(const Match *m, Element x, Axis axis)
{
    return expr_mentions(x.index.linear, m->axes.at[axis]);
}

static inline bool is_wide_float(const Instr *instr)
{
    return instr_type(instr) == TYPE_F32 || instr_type(instr) == TYPE_BF16 || instr_type(instr) == TYPE_F16;
}

/* In a kernel that holds every float in f32. */
static inline bool keeps_value(const Instr *instr)
{
    return instr_rearranges(instr) || instr->op == OP_BROADCAST ||
           (instr->op == OP_CONVERT && is_wide_float(instr) && is_wide_float(instr->operands[0]));
}

static inline bool is_product(const Instr *instr)
{
    return keeps_value(instr) || instr->op == OP_MULTIPLY || instr->op == OP_DIVIDE || instr->op == OP_NEGATE;
}

static inline bool is_gate(const Instr *instr)
{
    return instr->op == OP_SELECT && uniform_value(instr->operands[2]) == 0;
}

/* Fails if it is a member at another position already. */
bool add_member(Match *m, Element x);

/* Whether the scores are -inf wherever the condition fails, so that a gate on it changes nothing. */
bool repeats_mask(Match *m, Element condition);
/* If x is a row's reduction with `op` of as many elements as `step` counts, its input; else one with no instruction. */
Element reduced_over(Match *m, Element x, Op op, const Expr *step);

static inline Element reduced_over_keys(Match *m, Element x, Op op)
{
    return reduced_over(m, x, op, m->axes.at[AXIS_KEY]);
}

/* Whether an exponential is one of its factors. */
bool weighs_by_exponential(const Instr *instr);
/* Finds which operand of a dot in the shape of the scores goes with the rows, and which with the keys. */
bool split_into_panels(Match *m, Element dot, const Expr *feature, Panel *rows, Panel *keys);

#endif
