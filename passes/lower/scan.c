/* A cumulative reduction with too few rows or columns to fill the GPU is cut into pieces that are scanned side by
 * side. The scanned totals of the earlier pieces are then combined into each. */
#include "passes/fusion/kernel_shape.h"
#include "passes/lower/lower.h"
#include "support/integer.h"

enum { ROW_PIECE = 2048, COLUMN_PIECE = 32, ENOUGH_ROWS = 128, ENOUGH_COLUMNS = 32768 };

void build_combine(Builder *b, Computation *reducer, Instr *const *first, Instr **second, int count)
{
    if (reducer_op(reducer) != OP_COUNT) {
        second[0] = build_binary(b, reducer_op(reducer), first[0], second[0]);
        return;
    }
    Instr **operands = ARENA_ARRAY(&builder_module(b)->arena, Instr *, 2 * count);
    for (int i = 0; i < count; i++) {
        operands[i] = first[i];
        operands[count + i] = second[i];
    }
    for (int i = 0; i < count; i++) {
        Computation *one = computation_clone(reducer);
        Builder inner = builder_for(one, NULL);
        one->root = build_output(&inner, one->root, i);
        computation_remove_dead(one);
        second[i] = build_map(b, operands, 2 * count, one);
    }
}

static bool leaves_gpu_idle(Extents extents)
{
    if (extents.inner == 1)
        return extents.outer < ENOUGH_ROWS && extents.length > 4 * ROW_PIECE;
    return extents.outer * extents.inner < ENOUGH_COLUMNS && extents.length > 8 * COLUMN_PIECE;
}

/* Replaces each of `arrays` by its scan along `dimension`, as `like` does its own. */
static void build_scan(const PassContext *context, Builder *b, const Instr *like, Instr **arrays, Scan scan)
{
    int count = like->operand_count / 2, rank = instr_rank(arrays[0]);
    Dims ones = dims_filled(rank, 1), zeros = dims_filled(rank, 0);
    Attributes attributes = {.window = {ones, ones, zeros, zeros, ones, ones, zeros}};
    Window *window = &attributes.window;
    window->sizes.at[scan.dimension] = arrays[0]->shape->dims.at[scan.dimension];
    (scan.backward ? &window->padding_high : &window->padding_low)->at[scan.dimension] =
        window->sizes.at[scan.dimension] - 1;
    Instr *instr = build_clone(b, like, like->operands);
    instr->attributes = attributes_intern(context->module, &attributes);
    instr->shape = shape_of_outputs(context->module, arrays, count);
    for (int i = 0; i < count; i++)
        instr_set_operand(instr, i, arrays[i]);
    Instr *lowered = lower_scan(context, b, instr);
    for (int i = 0; i < count; i++)
        arrays[i] = build_output(b, lowered ? lowered : instr, i);
}

Instr *lower_scan(const PassContext *context, Builder *b, Instr *reduce_window)
{
    Scan scan;
    if (!match_scan(reduce_window, &scan) || !leaves_gpu_idle(instr_extents(reduce_window)))
        return NULL;
    Extents extents = instr_extents(reduce_window);
    int count = reduce_window->operand_count / 2;
    int64_t piece = extents.inner == 1 ? ROW_PIECE : COLUMN_PIECE, pieces = ceiling_divide(extents.length, piece);
    Dims whole = DIMS(extents.outer, extents.length, extents.inner), none = DIMS(0, 0, 0);
    Dims cut = DIMS(extents.outer, pieces, piece, extents.inner);
    Instr *const *inits = reduce_window->operands + count;
    Instr **arrays = ARENA_ARRAY(context->scratch, Instr *, 2 * count), **carries = arrays + count;

    for (int i = 0; i < count; i++) {
        Instr *input = build_reshape(b, reduce_window->operands[i], whole);
        arrays[i] = build_reshape(
            b, build_pad(b, input, inits[i], none, DIMS(0, pieces * piece - extents.length, 0), none), cut);
    }
    build_scan(context, b, reduce_window, arrays, (Scan){2, scan.backward});
    int64_t total = scan.backward ? 0 : piece - 1, shift = scan.backward ? -1 : 1;
    for (int i = 0; i < count; i++)
        carries[i] = build_reshape(b, build_slice_in(b, arrays[i], 2, total, total + 1),
                                   DIMS(extents.outer, pieces, extents.inner));
    build_scan(context, b, reduce_window, carries, (Scan){1, scan.backward});
    for (int i = 0; i < count; i++)
        carries[i] = build_broadcast(b, build_pad(b, carries[i], inits[i], DIMS(0, shift, 0), DIMS(0, -shift, 0), none),
                                     cut, DIMS(0, 1, 3));
    build_combine(b, reduce_window->called[0], carries, arrays, count);
    for (int i = 0; i < count; i++) {
        Instr *padded = build_reshape(b, arrays[i], DIMS(extents.outer, pieces * piece, extents.inner));
        arrays[i] =
            build_reshape(b, build_slice_in(b, padded, 1, 0, extents.length), reduce_window->operands[0]->shape->dims);
    }
    return build_outputs(b, arrays, count);
}
