/* Rules about broadcasts, reshapes and transposes. They lead to one form:
 * - a broadcast has ascending `dimensions`, an operand with no dimension of size 1, and either a scalar operand or
 *   more elements than its operand;
 * - a transpose moves data, and no op of these three follows one of its own kind;
 * - elementwise work happens before broadcasts and transposes, on the smallest arrays. */
#include "ir/index/index.h"
#include "passes/simplify/rewrite.h"

enum { MAX_ELEMENTWISE_OPERANDS = 3 };

/* The positions of the sizes that are not 1. */
static Dims real_dimensions(Dims sizes)
{
    Dims positions = {0};
    for (int i = 0; i < sizes.count; i++)
        if (sizes.at[i] != 1)
            dims_push(&positions, i);
    return positions;
}

/* Sees a broadcast, an iota, or a reshape that only adds sizes of 1, as an array that varies along `dimensions`. */
static bool match_broadcast(const Instr *x, Dims *dimensions)
{
    *dimensions = x->op == OP_IOTA ? DIMS(x->attributes->index) : x->attributes->dimensions;
    if (x->op != OP_RESHAPE)
        return x->op == OP_BROADCAST || x->op == OP_IOTA;
    const Dims *from = &x->operands[0]->shape->dims;
    for (int i = 0; i < instr_rank(x) && dimensions->count < from->count; i++)
        if (x->shape->dims.at[i] == from->at[dimensions->count])
            dims_push(dimensions, i);
    return dimensions->count == from->count;
}

/* What match_broadcast saw in x, spread over other sizes along other dimensions. */
static Instr *rebroadcast(Builder *b, Instr *x, Dims sizes, Dims dimensions)
{
    if (x->op == OP_IOTA)
        return build_iota(b, instr_type(x), sizes, (int)dimensions.at[0]);
    return build_broadcast(b, x->operands[0], sizes, dimensions);
}

static Instr *zero_unit_iota(Builder *b, Instr *iota)
{
    return iota->shape->dims.at[iota->attributes->index] == 1 ? build_like(b, iota, 0) : NULL;
}

/* broadcast(broadcast(x)) => broadcast(x), and broadcast(iota) => iota */
static Instr *merge_broadcasts(Builder *b, Instr *outer)
{
    Instr *inner = outer->operands[0];
    Dims dimensions;
    if (inner->op == OP_RESHAPE || !match_broadcast(inner, &dimensions))
        return NULL;
    return rebroadcast(b, inner, outer->shape->dims, dims_select(outer->attributes->dimensions, dimensions));
}

/* broadcast(x) => broadcast(transpose(reshape(x))), with the sizes of 1 dropped and the rest put in order. */
static Instr *normalise_broadcast(Builder *b, Instr *broadcast)
{
    Instr *x = broadcast->operands[0];
    Dims real = real_dimensions(x->shape->dims), targets = dims_select(broadcast->attributes->dimensions, real);
    Dims sizes = broadcast->shape->dims, sorted = dims_sorted(targets), permutation = {0};
    if (dims_are_ascending(targets)) {
        bool is_plain_scalar = instr_rank(x) == 0 && x->op != OP_RESHAPE && sizes.count > 0;
        if (shape_size(x->shape) == dims_product(sizes) && !is_plain_scalar)
            return build_reshape(b, x, sizes);
        if (real.count == instr_rank(x))
            return NULL;
    }
    for (int i = 0; i < sorted.count; i++)
        dims_push(&permutation, dims_find(targets, sorted.at[i]));
    x = build_transpose(b, build_reshape(b, x, dims_select(x->shape->dims, real)), permutation);
    return build_broadcast(b, x, sizes, sorted);
}

/* reshape(reshape(x)) => reshape(x), and reshape(scalar) => broadcast(scalar) */
static Instr *merge_reshapes(Builder *b, Instr *reshape)
{
    Instr *x = reshape->operands[0];
    if (x->op == OP_RESHAPE)
        return build_reshape(b, x->operands[0], reshape->shape->dims);
    if (instr_rank(x) == 0)
        return build_fill(b, x, reshape->shape);
    return shape_matches(x->shape, reshape->shape) ? x : NULL;
}

/* reshape(broadcast(x)) => broadcast(reshape(x)), unless the reshape mixes a dimension of x with a repeated one. */
static Instr *reshape_before_broadcast(Builder *b, Instr *reshape)
{
    Instr *x = reshape->operands[0];
    Dims from = x->shape->dims, to = reshape->shape->dims, varying, kept = {0};
    if (!match_broadcast(x, &varying))
        return NULL;
    /* Take the shortest runs of dimensions that hold as many elements on both sides. */
    for (int i = 0, j = 0; j < to.count;) {
        int first = j;
        bool varies = false, repeats = false;
        for (int64_t taken = 1, given = to.at[j++]; taken != given;) {
            if (taken > given) {
                given *= to.at[j++];
                continue;
            }
            *(dims_contain(varying, i) ? &varies : &repeats) |= from.at[i] != 1;
            taken *= from.at[i++];
        }
        if (varies && repeats)
            return NULL;
        for (; varies && first < j; first++)
            if (to.at[first] != 1)
                dims_push(&kept, first);
    }
    if (x->op == OP_IOTA)
        return kept.count == 1 ? rebroadcast(b, x, to, kept) : NULL;
    return build_broadcast(b, build_reshape(b, x->operands[0], dims_select(to, kept)), to, kept);
}

/* transpose(transpose(x, p), q) => transpose(x, r), where r[i] = p[q[i]] */
static Instr *merge_transposes(Builder *b, Instr *outer)
{
    Instr *inner = outer->operands[0];
    if (inner->op != OP_TRANSPOSE)
        return NULL;
    return build_transpose(b, inner->operands[0],
                           dims_select(inner->attributes->dimensions, outer->attributes->dimensions));
}

/* A transpose that moves only dimensions of size 1 => reshape */
static Instr *reshape_for_transpose(Builder *b, Instr *transpose)
{
    Dims sizes = transpose->shape->dims;
    if (!dims_are_ascending(dims_select(transpose->attributes->dimensions, real_dimensions(sizes))))
        return NULL;
    return build_reshape(b, transpose->operands[0], sizes);
}

/* transpose(broadcast(x)) => broadcast(x), and transpose(iota) => iota */
static Instr *transpose_before_broadcast(Builder *b, Instr *transpose)
{
    Instr *x = transpose->operands[0];
    Dims dimensions;
    if (x->op == OP_RESHAPE || !match_broadcast(x, &dimensions))
        return NULL;
    return rebroadcast(b, x, transpose->shape->dims,
                       dims_select(dims_invert(transpose->attributes->dimensions), dimensions));
}

/* dot(transpose(x), y) => dot(x, y) with other dimension numbers, if the free dimensions keep their order. */
static Instr *fold_transpose_into_dot(Builder *b, Instr *dot)
{
    for (int side = 0; side < 2; side++) {
        const Instr *transpose = dot->operands[side];
        if (transpose->op != OP_TRANSPOSE)
            continue;
        Attributes attributes = *dot->attributes;
        Dims *batch = &attributes.batch_dims[side], *contracting = &attributes.contracting_dims[side];
        Dims permutation = transpose->attributes->dimensions;
        if (!dims_are_ascending(
                dims_select(permutation, dims_complement(dims_join(*batch, *contracting), permutation.count))))
            continue;
        *batch = dims_select(permutation, *batch);
        *contracting = dims_select(permutation, *contracting);
        Instr *operands[] = {dot->operands[0], dot->operands[1]};
        operands[side] = transpose->operands[0];
        return build(b, OP_DOT, dot->shape, operands, 2, &attributes);
    }
    return NULL;
}

/* transpose(dot(x, y)) => dot(y, x), if the transpose only exchanges the free dimensions of the two. */
static Instr *swap_dot_operands(Builder *b, Instr *transpose)
{
    const Instr *dot = transpose->operands[0];
    if (dot->op != OP_DOT || dot->use_count != 1)
        return NULL;
    int batch = dot->attributes->batch_dims[0].count, left = dot_free_dims(dot, 0).count;
    Dims right = dims_range(batch + left, instr_rank(dot) - batch - left);
    if (!dims_equal(transpose->attributes->dimensions,
                    dims_join(dims_join(dims_range(0, batch), right), dims_range(batch, left))))
        return NULL;
    Attributes attributes = *dot->attributes;
    for (int side = 0; side < 2; side++) {
        attributes.batch_dims[side] = dot->attributes->batch_dims[!side];
        attributes.contracting_dims[side] = dot->attributes->contracting_dims[!side];
        attributes.precision[side] = dot->attributes->precision[!side];
    }
    return build_dot(b, dot->operands[1], dot->operands[0], instr_type(dot), &attributes);
}

static Instr *rebuild_elementwise(Builder *b, const Instr *instr, Instr *const *operands, Dims sizes)
{
    const Shape *shape = shape_array(builder_module(b), instr_type(instr), sizes);
    return build(b, instr->op, shape, operands, instr->operand_count, instr->attributes);
}

/* op(broadcast(x), broadcast(y)) => broadcast(op(x, y)), if there is a dimension along which neither varies. */
static Instr *compute_before_broadcast(Builder *b, Instr *instr)
{
    Dims varying[MAX_ELEMENTWISE_OPERANDS], kept = {0};
    for (int i = 0; i < instr->operand_count; i++) {
        if (!match_broadcast(instr->operands[i], &varying[i]))
            return NULL;
        for (int j = 0; j < varying[i].count; j++)
            if (!dims_contain(kept, varying[i].at[j]))
                dims_push(&kept, varying[i].at[j]);
    }
    if (kept.count == instr_rank(instr))
        return NULL;
    kept = dims_sorted(kept);
    Dims sizes = dims_select(instr->shape->dims, kept);
    Instr *operands[MAX_ELEMENTWISE_OPERANDS] = {0};
    for (int i = 0; i < instr->operand_count; i++) {
        for (int j = 0; j < varying[i].count; j++)
            varying[i].at[j] = dims_find(kept, varying[i].at[j]);
        operands[i] = rebroadcast(b, instr->operands[i], sizes, varying[i]);
    }
    return build_broadcast(b, rebuild_elementwise(b, instr, operands, sizes), instr->shape->dims, kept);
}

static bool is_only_user(const Instr *user, const Instr *x)
{
    int uses = 0;
    for (int i = 0; i < user->operand_count; i++)
        uses += user->operands[i] == x;
    return uses == x->use_count;
}

/* op(transpose(x), transpose(y) or broadcast(y)) => transpose(op(x, y)), if that ends at least one transpose. */
static Instr *compute_before_transpose(Builder *b, Instr *instr)
{
    const Instr *ended = NULL;
    for (int i = 0; i < instr->operand_count; i++)
        if (instr->operands[i]->op == OP_TRANSPOSE && is_only_user(instr, instr->operands[i]))
            ended = instr->operands[i];
    if (!ended)
        return NULL;
    Dims permutation = ended->attributes->dimensions, sizes = ended->operands[0]->shape->dims;
    Dims varying[MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < instr->operand_count; i++) {
        const Instr *x = instr->operands[i];
        if (x->op == OP_TRANSPOSE && x->attributes == ended->attributes)
            continue;
        if (!match_broadcast(x, &varying[i]) || !dims_are_ascending(varying[i] = dims_select(permutation, varying[i])))
            return NULL;
    }
    Instr *operands[MAX_ELEMENTWISE_OPERANDS] = {0};
    for (int i = 0; i < instr->operand_count; i++) {
        Instr *x = instr->operands[i];
        operands[i] = x->op == OP_TRANSPOSE ? x->operands[0] : rebroadcast(b, x, sizes, varying[i]);
    }
    return build_transpose(b, rebuild_elementwise(b, instr, operands, sizes), permutation);
}

const Rule movement_rules[] = {
    {OP_IOTA, zero_unit_iota},
    {OP_BROADCAST, merge_broadcasts},
    {OP_BROADCAST, normalise_broadcast},
    {OP_RESHAPE, merge_reshapes},
    {OP_RESHAPE, reshape_before_broadcast},
    {OP_TRANSPOSE, merge_transposes},
    {OP_TRANSPOSE, reshape_for_transpose},
    {OP_TRANSPOSE, transpose_before_broadcast},
    {OP_TRANSPOSE, swap_dot_operands},
    {OP_DOT, fold_transpose_into_dot},
    {ANY_ELEMENTWISE_OP, compute_before_broadcast},
    {ANY_ELEMENTWISE_OP, compute_before_transpose},
    {0},
};
