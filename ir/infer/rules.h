/* What the shape rules share. A rule may rely on the arity and type classes in the op table, and on the number of
 * called computations. It ends in a `yield` or a `refuse`. */
#ifndef HLOC_IR_INFER_RULES_H
#define HLOC_IR_INFER_RULES_H

#include <inttypes.h>

#include "ir/ir.h"

typedef struct {
    const Instr *instr;
    const Attributes *attributes;
    Module *module;
    Arena *scratch;
    Diag *diag;
    const Shape *result;
} Inference;

#define X(id, name, arity, types, rule, traits) bool infer_##rule(Inference *in);
OPS(X)
#undef X

/* Records an error at the instruction, after the op's name. The macro is false, for `return refuse(...)`. */
void record_refusal(const Inference *in, const char *format, ...) PRINTF_LIKE(2);
#define refuse(...) (record_refusal(__VA_ARGS__), diag_failed())

bool yield_shape(Inference *in, const Shape *shape);
bool yield_array(Inference *in, ElementType type, Dims dims);
/* One shape as it is, or several as a tuple. */
bool yield_outputs(Inference *in, const Shape *const *shapes, int count);
/* An array of these sizes for the type of each of the first `count` operands. */
bool yield_arrays_like_operands(Inference *in, int count, Dims dims);

/* "'x' (f32[2])" */
const char *operand_text(const Inference *in, int position);
const char *list_text(const Inference *in, Dims list);
const Shape **operand_shapes(const Inference *in);

bool need_declared_array(const Inference *in);
bool need_same_type(const Inference *in, int first, int second);
bool need_same_sizes(const Inference *in, int first, int second);
bool need_same_shape(const Inference *in, int first, int second);
bool need_operand_shape(const Inference *in, int position, const char *role, ElementType type, Dims dims);
bool need_length(const Inference *in, const char *what, Dims list, int length);
/* Each entry is at least `least`, and small enough that sums of sizes cannot overflow. */
bool need_bounded(const Inference *in, const char *what, Dims list, int length, int64_t least);
/* Distinct dimension numbers below `rank`. */
bool need_dimensions(const Inference *in, const char *what, Dims list, int rank);
/* Two such lists that share no entry. */
bool need_disjoint(const Inference *in, const char *what, Dims first, Dims second, int rank);
/* `dimensions` holds one dimension number below `rank`. */
bool need_one_dimension(const Inference *in, int rank);
bool need_rank_fits(const Inference *in, int rank);
/* The size of a dimension with `dilation - 1` holes between its elements. */
bool dilate_size(const Inference *in, int64_t size, int64_t dilation, int64_t *dilated);

/* Checks a callee's parameters and, unless `result` is NULL, its result. */
bool need_signature(const Inference *in, int callee, const Shape *const *parameters, int count, const Shape *result);
/* A callee from two scalars of each of the first `count` operands' types to one of each. */
bool need_reducer(const Inference *in, int callee, int count);

static inline const Shape *operand_shape(const Inference *in, int position)
{
    return in->instr->operands[position]->shape;
}

static inline const Shape *scalar_shape(const Inference *in, ElementType type)
{
    return shape_array(in->module, type, NO_DIMS);
}

#endif
