#include "ir/index/index.h"

/* The outermost coordinate takes no remainder, so a position past the end stays past the end. */
static void split_linear(Algebra *algebra, const Expr *linear, const int64_t *sizes, int count,
                         const Expr **coordinates)
{
    int outermost = 0;
    while (outermost < count && sizes[outermost] == 1)
        outermost++;
    int64_t stride = 1;
    for (int i = count - 1; i >= 0; i--) {
        const Expr *quotient = expr_divide(algebra, linear, stride);
        coordinates[i] = i == outermost ? quotient : expr_remainder(algebra, quotient, sizes[i]);
        stride *= sizes[i];
    }
}

static const Expr *join_coordinates(Algebra *algebra, const Expr *const *coordinates, const int64_t *sizes, int count)
{
    const Expr *linear = expr_constant(algebra, 0);
    int64_t stride = 1;
    for (int i = count - 1; i >= 0; i--) {
        linear = expr_add_scaled(algebra, linear, sizes[i] == 1 ? 0 : stride, coordinates[i]);
        stride *= sizes[i];
    }
    return linear;
}

Index index_from_linear(Algebra *algebra, const Expr *linear, Dims sizes)
{
    Index index = {.rank = sizes.count, .linear = dims_product(sizes) == 1 ? expr_constant(algebra, 0) : linear};
    split_linear(algebra, linear, sizes.at, sizes.count, index.at);
    return index;
}

Index index_from_coordinates(Algebra *algebra, const Expr *const *coordinates, Dims sizes)
{
    Index index = {.rank = sizes.count, .linear = join_coordinates(algebra, coordinates, sizes.at, sizes.count)};
    for (int i = 0; i < sizes.count; i++)
        index.at[i] = sizes.at[i] == 1 ? expr_constant(algebra, 0) : coordinates[i];
    return index;
}

Index index_reshape(Algebra *algebra, const Index *index, Dims from, Dims to)
{
    /* Runs of dimensions with equal products map onto each other, independently of the rest. */
    Index result = {.rank = to.count, .linear = index->linear};
    for (int i = 0, j = 0; j < to.count;) {
        int from_start = i, to_start = j;
        int64_t from_size = 1, to_size = to.at[j++];
        while (from_size != to_size)
            if (from_size < to_size)
                from_size *= from.at[i++];
            else
                to_size *= to.at[j++];
        const Expr *linear = join_coordinates(algebra, index->at + from_start, from.at + from_start, i - from_start);
        split_linear(algebra, linear, to.at + to_start, j - to_start, result.at + to_start);
    }
    return result;
}

static int64_t concatenated_offset(const Instr *concatenate, int operand)
{
    int64_t offset = 0;
    for (int i = 0; i < operand; i++)
        offset += concatenate->operands[i]->shape->dims.at[concatenate->attributes->dimensions.at[0]];
    return offset;
}

static const Expr *operand_coordinate(Algebra *algebra, const Instr *instr, int operand, const Index *index, int d)
{
    const Attributes *attributes = instr->attributes;
    switch (instr->op) {
    case OP_BROADCAST: return index->at[attributes->dimensions.at[d]];
    case OP_TRANSPOSE: return index->at[dims_find(attributes->dimensions, d)];
    case OP_SLICE:
        return expr_affine(algebra, index->at[d], instr->shape->dims.at[d] == 1 ? 1 : attributes->strides.at[d],
                           attributes->starts.at[d]);
    case OP_REVERSE:
        if (!dims_contain(attributes->dimensions, d))
            return index->at[d];
        return expr_affine(algebra, index->at[d], -1, instr->shape->dims.at[d] - 1);
    case OP_CONCATENATE:
        if (d != attributes->dimensions.at[0])
            return index->at[d];
        return expr_affine(algebra, index->at[d], 1, -concatenated_offset(instr, operand));
    case OP_PAD:
        return expr_divide(algebra, expr_affine(algebra, index->at[d], 1, -attributes->padding_low.at[d]),
                           attributes->padding_interior.at[d] + 1);
    default: return NULL;
    }
}

bool index_of_operand(Algebra *algebra, const Instr *instr, int operand, const Index *index, Index *result)
{
    Dims sizes = instr->operands[operand]->shape->dims;
    if (dims_product(sizes) == 1) {
        *result = index_from_linear(algebra, expr_constant(algebra, 0), sizes);
    } else if (op_has(instr->op, OP_ELEMENTWISE) || instr->op == OP_COPY ||
               (instr->op == OP_BITCAST_CONVERT && sizes.count == instr_rank(instr))) {
        *result = *index;
    } else if (instr->op == OP_RESHAPE) {
        *result = index_reshape(algebra, index, instr->shape->dims, sizes);
    } else {
        const Expr *coordinates[MAX_RANK] = {0};
        for (int d = 0; d < sizes.count; d++)
            if (!(coordinates[d] = operand_coordinate(algebra, instr, operand, index, d)))
                return false;
        *result = index_from_coordinates(algebra, coordinates, sizes);
    }
    return true;
}

Index index_of_reduced(Algebra *algebra, const Instr *reduce, const Index *index, const Expr *step)
{
    Dims sizes = reduce->operands[0]->shape->dims, reduced = reduce->attributes->dimensions;
    Index within = index_from_linear(algebra, step, dims_select(sizes, reduced));
    const Expr *coordinates[MAX_RANK] = {0};
    for (int d = 0, kept = 0; d < sizes.count; d++)
        coordinates[d] = dims_contain(reduced, d) ? within.at[dims_find(reduced, d)] : index->at[kept++];
    return index_from_coordinates(algebra, coordinates, sizes);
}

Dims dot_free_dims(const Instr *dot, int side)
{
    return dims_complement(dims_join(dot->attributes->batch_dims[side], dot->attributes->contracting_dims[side]),
                           instr_rank(dot->operands[side]));
}

DotSizes dot_sizes(const Instr *dot)
{
    Dims left = dot->operands[0]->shape->dims, right = dot->operands[1]->shape->dims;
    return (DotSizes){.batch = dims_product(dims_select(left, dot->attributes->batch_dims[0])),
                      .m = dims_product(dims_select(left, dot_free_dims(dot, 0))),
                      .n = dims_product(dims_select(right, dot_free_dims(dot, 1))),
                      .k = dims_product(dims_select(left, dot->attributes->contracting_dims[0]))};
}

Index index_of_factor(Algebra *algebra, const Instr *dot, int side, const Expr *batch, const Expr *free,
                      const Expr *step)
{
    Dims sizes = dot->operands[side]->shape->dims;
    Dims groups[] = {dot->attributes->batch_dims[side], dot_free_dims(dot, side),
                     dot->attributes->contracting_dims[side]};
    const Expr *positions[] = {batch, free, step}, *coordinates[MAX_RANK] = {0};
    for (int i = 0; i < COUNT_OF(groups); i++) {
        Index within = index_from_linear(algebra, positions[i], dims_select(sizes, groups[i]));
        for (int d = 0; d < groups[i].count; d++)
            coordinates[groups[i].at[d]] = within.at[d];
    }
    return index_from_coordinates(algebra, coordinates, sizes);
}

/* The coordinate of `index` that runs along a dimension of the indices. */
static const Expr *indices_coordinate(const Attributes *attributes, const Index *index, int64_t dimension)
{
    Dims batch = dims_complement(attributes->window_dims, index->rank);
    return index->at[batch.at[dimension - (dimension > attributes->index_vector_dim)]];
}

Index index_of_start(Algebra *algebra, const Instr *instr, const Index *index, int component)
{
    Dims sizes = instr_indices(instr)->shape->dims;
    const Expr *coordinates[MAX_RANK] = {0};
    for (int d = 0; d < sizes.count; d++)
        coordinates[d] = d == instr->attributes->index_vector_dim ? expr_constant(algebra, component)
                                                                  : indices_coordinate(instr->attributes, index, d);
    return index_from_coordinates(algebra, coordinates, sizes);
}

/* The dimensions of the operand that the window dimensions run along, in order. */
static Dims windowed_dims(const Instr *instr)
{
    return dims_complement(dims_join(instr->attributes->collapsed_dims, instr->attributes->operand_batch_dims),
                           instr_rank(instr->operands[0]));
}

Index index_in_window(Algebra *algebra, const Instr *instr, const Index *index, const Expr *const *starts)
{
    const Attributes *attributes = instr->attributes;
    Dims sizes = instr->operands[0]->shape->dims, windowed = windowed_dims(instr);
    const Expr *coordinates[MAX_RANK] = {0};
    for (int d = 0; d < sizes.count; d++) {
        int batch = dims_find(attributes->operand_batch_dims, d), offset = dims_find(windowed, d);
        int component = dims_find(attributes->index_map, d);
        coordinates[d] = batch >= 0    ? indices_coordinate(attributes, index, attributes->indices_batch_dims.at[batch])
                         : offset >= 0 ? index->at[attributes->window_dims.at[offset]]
                                       : expr_constant(algebra, 0);
        if (component >= 0)
            coordinates[d] = expr_add(algebra, coordinates[d], starts[component]);
    }
    return index_from_coordinates(algebra, coordinates, sizes);
}

Dims window_sizes(const Instr *instr)
{
    const Instr *paired = instr->op == OP_GATHER ? instr : instr->operands[instr->operand_count - 1];
    Dims windowed = windowed_dims(instr), sizes = dims_filled(instr_rank(instr->operands[0]), 1);
    for (int i = 0; i < windowed.count; i++)
        sizes.at[windowed.at[i]] = paired->shape->dims.at[instr->attributes->window_dims.at[i]];
    return sizes;
}
