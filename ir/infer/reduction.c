/* Shape rules of ops that combine many elements: reductions, windows, sorts, products and linear algebra. */
#include "ir/infer/rules.h"

/* The operands are inputs of one size, each with its own type, and then an init value for each. */
static bool check_reduction_operands(const Inference *in)
{
    int count = in->instr->operand_count / 2;
    if (in->instr->operand_count % 2)
        return refuse(in, "needs an init value for each input, but has %d operands", in->instr->operand_count);
    for (int i = 0; i < count; i++)
        if (!need_same_sizes(in, 0, i) ||
            !need_operand_shape(in, count + i, "init value", operand_shape(in, i)->type, NO_DIMS))
            return false;
    return need_reducer(in, 0, count);
}

bool infer_reduce(Inference *in)
{
    Dims dims = operand_shape(in, 0)->dims, reduced = in->attributes->dimensions;
    return check_reduction_operands(in) && need_dimensions(in, "dimensions", reduced, dims.count) &&
           yield_arrays_like_operands(in, in->instr->operand_count / 2,
                                      dims_select(dims, dims_complement(reduced, dims.count)));
}

/* Turns the sizes of an array into the number of places that the window takes along each. */
static bool count_windows(const Inference *in, Dims *dims)
{
    const Window *w = &in->attributes->window;
    int rank = dims->count;
    if (!need_bounded(in, "window sizes", w->sizes, rank, 1) || !need_bounded(in, "strides", w->strides, rank, 1) ||
        !need_bounded(in, "low padding", w->padding_low, rank, -MAX_ARRAY_BYTES) ||
        !need_bounded(in, "high padding", w->padding_high, rank, -MAX_ARRAY_BYTES) ||
        !need_bounded(in, "base dilations", w->base_dilations, rank, 1) ||
        !need_bounded(in, "window dilations", w->window_dilations, rank, 1) ||
        !need_bounded(in, "window reversals", w->reversals, rank, 0))
        return false;
    if (!shape_size_is_legal(TYPE_PRED, w->sizes))
        return refuse(in, "a window of sizes %s is too large", list_text(in, w->sizes));
    for (int i = 0; i < rank; i++) {
        int64_t base, span;
        if (!dilate_size(in, dims->at[i], w->base_dilations.at[i], &base) ||
            !dilate_size(in, w->sizes.at[i], w->window_dilations.at[i], &span))
            return false;
        base += w->padding_low.at[i] + w->padding_high.at[i];
        dims->at[i] = span > base ? 0 : (base - span) / w->strides.at[i] + 1;
    }
    return true;
}

bool infer_reduce_window(Inference *in)
{
    Dims dims = operand_shape(in, 0)->dims;
    return check_reduction_operands(in) && count_windows(in, &dims) &&
           yield_arrays_like_operands(in, in->instr->operand_count / 2, dims);
}

bool infer_select_scatter(Inference *in)
{
    ElementType type = operand_shape(in, 0)->type;
    Dims windows = operand_shape(in, 0)->dims;
    const Shape *pair[] = {scalar_shape(in, type), scalar_shape(in, type)};
    return count_windows(in, &windows) && need_operand_shape(in, 1, "source", type, windows) &&
           need_operand_shape(in, 2, "init value", type, NO_DIMS) &&
           need_signature(in, 0, pair, 2, scalar_shape(in, TYPE_PRED)) && need_reducer(in, 1, 1) && infer_same(in);
}

bool infer_sort(Inference *in)
{
    int count = in->instr->operand_count;
    const Shape **pairs = ARENA_ARRAY(in->scratch, const Shape *, 2 * count);
    for (int i = 0; i < 2 * count; i++) {
        if (!need_same_sizes(in, 0, i / 2))
            return false;
        pairs[i] = scalar_shape(in, operand_shape(in, i / 2)->type);
    }
    return need_one_dimension(in, operand_shape(in, 0)->dims.count) &&
           need_signature(in, 0, pairs, 2 * count, scalar_shape(in, TYPE_PRED)) &&
           yield_outputs(in, operand_shapes(in), count);
}

static bool need_rank_at_least(const Inference *in, int rank)
{
    return operand_shape(in, 0)->dims.count >= rank ||
           refuse(in, "operand %s must have rank %d or more", operand_text(in, 0), rank);
}

bool infer_topk(Inference *in)
{
    if (!need_rank_at_least(in, 1))
        return false;
    Dims dims = operand_shape(in, 0)->dims;
    int64_t k = in->attributes->index, *last = &dims.at[dims.count - 1];
    if (k < 0 || k > *last)
        return refuse(in, "k is %" PRId64 " but must be between 0 and the last size of %s", k, operand_text(in, 0));
    if (*last > INT32_MAX)
        return refuse(in, "positions in %s do not fit in s32", operand_text(in, 0));
    *last = k;
    const Shape *values = shape_array(in->module, operand_shape(in, 0)->type, dims);
    return yield_outputs(in, (const Shape *[]){values, shape_array(in->module, TYPE_S32, dims)}, 2);
}

bool infer_batch_norm(Inference *in)
{
    const Shape *operand = operand_shape(in, 0);
    Op op = in->instr->op;
    if (!need_dimensions(in, "feature_index", DIMS(in->attributes->index), operand->dims.count))
        return false;
    Dims features = DIMS(operand->dims.at[in->attributes->index]);
    for (int i = 1; i < in->instr->operand_count; i++) {
        bool is_gradient = op == OP_BATCH_NORM_GRAD && i == 4;
        if (!need_operand_shape(in, i, "operand", operand->type, is_gradient ? operand->dims : features))
            return false;
    }
    const Shape *outputs[] = {operand, operand_shape(in, 1), operand_shape(in, 1)};
    return yield_outputs(in, outputs, op == OP_BATCH_NORM_INFERENCE ? 1 : 3);
}

/* Each kind of number holds those before it: pred, integer, float, complex. */
static int number_kind(ElementType type)
{
    return type_is(type, TYPES_NUMBER) + type_is(type, TYPES_INEXACT) + type_is(type, CLASS_COMPLEX);
}

/* A sum of products has the declared type, whatever the widths of its operands. */
static bool yield_product(Inference *in, Dims dims)
{
    if (!need_declared_array(in))
        return false;
    ElementType type = instr_type(in->instr);
    for (int side = 0; side < 2; side++)
        if (number_kind(operand_shape(in, side)->type) > number_kind(type))
            return refuse(in, "a result of type %s cannot hold products of %s", type_name(type),
                          operand_text(in, side));
    return yield_array(in, type, dims);
}

static bool need_paired_sizes(const Inference *in, const char *what, const Dims dimensions[2])
{
    Dims left = dims_select(operand_shape(in, 0)->dims, dimensions[0]);
    Dims right = dims_select(operand_shape(in, 1)->dims, dimensions[1]);
    return dims_equal(left, right) ||
           refuse(in, "%s dimensions differ: sizes %s in %s but %s in %s", what, list_text(in, left),
                  operand_text(in, 0), list_text(in, right), operand_text(in, 1));
}

bool infer_dot(Inference *in)
{
    const Attributes *a = in->attributes;
    Dims kept[2];
    for (int side = 0; side < 2; side++) {
        Dims dims = operand_shape(in, side)->dims;
        if (!need_disjoint(in, "batch and contracting dimensions", a->batch_dims[side], a->contracting_dims[side],
                           dims.count))
            return false;
        Dims taken = dims_join(a->batch_dims[side], a->contracting_dims[side]);
        kept[side] = dims_select(dims, dims_complement(taken, dims.count));
    }
    Dims batch = dims_select(operand_shape(in, 0)->dims, a->batch_dims[0]);
    return need_paired_sizes(in, "batch", a->batch_dims) && need_paired_sizes(in, "contracting", a->contracting_dims) &&
           need_rank_fits(in, batch.count + kept[0].count + kept[1].count) &&
           yield_product(in, dims_join(batch, dims_join(kept[0], kept[1])));
}

static bool need_labels(const Inference *in, const char *what, const ConvolutionDims *labels, int rank)
{
    if (labels->spatial.count + 2 != rank)
        return refuse(in, "%s name %d dimensions but must name %d", what, labels->spatial.count + 2, rank);
    return need_dimensions(in, what, dims_join(DIMS(labels->batch, labels->feature), labels->spatial), rank);
}

static bool need_multiple(const Inference *in, const char *what, int64_t size, const char *of, int64_t groups)
{
    return size % groups == 0 ||
           refuse(in, "%s, %" PRId64 ", must be a multiple of %s, %" PRId64, what, size, of, groups);
}

static bool check_groups(const Inference *in)
{
    const Attributes *a = in->attributes;
    const int64_t *input = operand_shape(in, 0)->dims.at, *kernel = operand_shape(in, 1)->dims.at;
    int64_t features = input[a->input_dims.feature], outputs = kernel[a->kernel_dims.batch];
    if (!need_bounded(in, "feature_group_count and batch_group_count", DIMS(a->feature_groups, a->batch_groups), 2, 1))
        return false;
    if (a->feature_groups > 1 && a->batch_groups > 1)
        return refuse(in, "feature_group_count and batch_group_count cannot both be over 1");
    if (features % a->feature_groups || features / a->feature_groups != kernel[a->kernel_dims.feature])
        return refuse(
            in,
            "%s has %" PRId64 " features but the kernel %s takes %" PRId64 " for each of %" PRId64 " feature groups",
            operand_text(in, 0), features, operand_text(in, 1), kernel[a->kernel_dims.feature], a->feature_groups);
    return need_multiple(in, "the batch size", input[a->input_dims.batch], "batch_group_count", a->batch_groups) &&
           need_multiple(in, "the number of output features", outputs, "the number of groups",
                         a->feature_groups * a->batch_groups);
}

bool infer_convolution(Inference *in)
{
    const Attributes *a = in->attributes;
    Dims input = operand_shape(in, 0)->dims, kernel = operand_shape(in, 1)->dims;
    if (input.count != kernel.count)
        return refuse(in, "operands %s and %s must have the same rank", operand_text(in, 0), operand_text(in, 1));
    if (!need_labels(in, "the input's labels", &a->input_dims, input.count) ||
        !need_labels(in, "the kernel's labels", &a->kernel_dims, input.count) ||
        !need_labels(in, "the output's labels", &a->output_dims, input.count) || !check_groups(in))
        return false;
    if (!dims_equal(a->window.sizes, dims_select(kernel, a->kernel_dims.spatial)))
        return refuse(in, "window sizes %s must be the spatial sizes of the kernel %s", list_text(in, a->window.sizes),
                      operand_text(in, 1));
    Dims spatial = dims_select(input, a->input_dims.spatial), dims = dims_filled(input.count, 0);
    if (!count_windows(in, &spatial))
        return false;
    dims.at[a->output_dims.batch] = input.at[a->input_dims.batch] / a->batch_groups;
    dims.at[a->output_dims.feature] = kernel.at[a->kernel_dims.batch];
    for (int i = 0; i < spatial.count; i++)
        dims.at[a->output_dims.spatial.at[i]] = spatial.at[i];
    return yield_product(in, dims);
}

bool infer_fft(Inference *in)
{
    FftType kind = in->attributes->fft_type;
    ElementType type = operand_shape(in, 0)->type;
    Dims dims = operand_shape(in, 0)->dims, lengths = in->attributes->fft_length, halved = lengths;
    if (lengths.count < 1 || lengths.count > 3)
        return refuse(in, "fft_length %s must have 1 to 3 entries", list_text(in, lengths));
    if (!need_bounded(in, "fft_length", lengths, lengths.count, 0) || !need_rank_at_least(in, lengths.count))
        return false;
    if (kind == FFT_REAL ? type != TYPE_F32 && type != TYPE_F64 : !type_is(type, CLASS_COMPLEX))
        return refuse(in, "operand %s must have type %s", operand_text(in, 0),
                      kind == FFT_REAL ? "f32 or f64" : "c64 or c128");
    int last = lengths.count - 1;
    halved.at[last] = lengths.at[last] ? lengths.at[last] / 2 + 1 : 0;
    Dims needed = kind == FFT_INVERSE_REAL ? halved : lengths;
    if (!dims_equal(dims_select(dims, dims_range(dims.count - lengths.count, lengths.count)), needed))
        return refuse(in, "the last sizes of %s must be %s for fft_length %s", operand_text(in, 0),
                      list_text(in, needed), list_text(in, lengths));
    dims.at[dims.count - 1] = kind == FFT_REAL ? halved.at[last] : lengths.at[last];
    if (kind == FFT_REAL)
        type = type_of_class(CLASS_COMPLEX, 2 * type_bytes(type));
    return yield_array(in, kind == FFT_INVERSE_REAL ? type_real_part(type) : type, dims);
}

bool infer_cholesky(Inference *in)
{
    Dims dims = operand_shape(in, 0)->dims;
    if (!need_rank_at_least(in, 2))
        return false;
    if (dims.at[dims.count - 1] != dims.at[dims.count - 2])
        return refuse(in, "the matrices in %s must be square", operand_text(in, 0));
    return infer_same(in);
}

bool infer_triangular_solve(Inference *in)
{
    if (!infer_cholesky(in))
        return false;
    Dims dims = operand_shape(in, 0)->dims;
    int free_dimension = dims.count - (in->attributes->left_side ? 1 : 2);
    if (operand_shape(in, 1)->dims.count == dims.count)
        dims.at[free_dimension] = operand_shape(in, 1)->dims.at[free_dimension];
    return need_operand_shape(in, 1, "right-hand side", operand_shape(in, 0)->type, dims) &&
           yield_shape(in, operand_shape(in, 1));
}
