/* One emitter for each shape of kernel. `hero` is the fusion's first instruction of that shape. */
#ifndef HLOC_BACKEND_CUDA_SHAPES_SHAPES_H
#define HLOC_BACKEND_CUDA_SHAPES_SHAPES_H

#include "backend_cuda/emit/emitter.h"
#include "passes/fusion/kernel_shape.h"

void emit_loop_kernel(Emitter *e, const Instr *hero);
void emit_row_kernel(Emitter *e, const Instr *hero);
void emit_column_kernel(Emitter *e, const Instr *hero);
/* Finishes the column reductions from `rows` rows of their states in scratch memory. */
void emit_partial_columns_kernel(Emitter *e, int64_t rows, int64_t columns);
void emit_transpose_kernel(Emitter *e, const Instr *hero);
void emit_scatter_kernel(Emitter *e, const Instr *scatter);
void emit_sort_kernels(Emitter *e, const Instr *sort);
void emit_scan_kernel(Emitter *e, const Instr *scan);
void emit_dot_kernel(Emitter *e, const Instr *dot);
/* For a FUSION_OUTPUT, which has no hero. */
void emit_attention_kernel(Emitter *e);
void emit_lanes_kernel(Emitter *e, const Instr *loop);

/* Runs the fusions inside the body in one launch. `overwrites_scalar`: an output of one element has taken an
 * operand's buffer. */
void emit_side_by_side(Emitter *e, bool overwrites_scalar);
/* Any other fusion. */
void emit_kernels(Emitter *e, const Instr *fusion);

/* A launch with a thread for each of `count` things, and this thread's number among them. Spare threads leave. */
const Expr *emit_flat_grid(Emitter *e, int64_t count, Launch *launch);
/* The instructions of the fusion that have one shape. */
InstrList find_heroes(Emitter *e, KernelShape shape);
/* The most lanes, up to `lanes`, that divide `size`. */
static inline int lanes_dividing(int lanes, int64_t size)
{
    return (int)greatest_common_divisor(lanes, size);
}

#endif
