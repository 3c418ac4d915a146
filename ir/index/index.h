/* Positions in arrays, and the maps from an element of an op's result to the elements of its operands. */
#ifndef HLOC_IR_INDEX_INDEX_H
#define HLOC_IR_INDEX_INDEX_H

#include "ir/index/expr.h"
#include "ir/ir.h"

/* One position in two forms, so that neither has to be recovered from the other. */
typedef struct {
    int rank;
    const Expr *at[MAX_RANK];
    const Expr *linear; /* the row-major offset */
} Index;

Index index_from_linear(Algebra *algebra, const Expr *linear, Dims sizes);
Index index_from_coordinates(Algebra *algebra, const Expr *const *coordinates, Dims sizes);
/* The same row-major position in an array of other sizes. */
Index index_reshape(Algebra *algebra, const Index *index, Dims from, Dims to);

/* Where `instr` reads an operand for its element at `index`, for the ops that read one place that is known at compile
 * time. For a pad or a concatenate the place may lie outside the operand, and the element then comes from elsewhere.
 * Returns false for any other op. */
bool index_of_operand(Algebra *algebra, const Instr *instr, int operand, const Index *index, Index *result);
/* A reduce's input at `step`, counted over the reduced dimensions. */
Index index_of_reduced(Algebra *algebra, const Instr *reduce, const Index *index, const Expr *step);

/* One operand of a dot, at positions counted over its batch, free and contracting dimensions. */
Index index_of_factor(Algebra *algebra, const Instr *dot, int side, const Expr *batch, const Expr *free,
                      const Expr *step);
/* The dimensions of that operand that are neither batch nor contracting. */
Dims dot_free_dims(const Instr *dot, int side);

/* A dot as `batch` products of an m by k and a k by n matrix. */
typedef struct {
    int64_t batch, m, n, k;
} DotSizes;

DotSizes dot_sizes(const Instr *dot);

/* A gather's result and a scatter's updates pair an operand's windows with index vectors. `index` is a position in
 * that array. These give where one component of its index vector is, and its position in the operand given the
 * vector's components. */
Index index_of_start(Algebra *algebra, const Instr *instr, const Index *index, int component);
Index index_in_window(Algebra *algebra, const Instr *instr, const Index *index, const Expr *const *starts);
/* The size of the window along each dimension of the operand. */
Dims window_sizes(const Instr *instr);

static inline Instr *instr_indices(const Instr *gather_or_scatter)
{
    return gather_or_scatter->operands[gather_or_scatter->operand_count / 2];
}

#endif
