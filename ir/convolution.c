#include "ir/convolution.h"

Instr *build_spatial_pad(Builder *b, Instr *x, Dims spatial, const Window *window)
{
    Dims low = dims_filled(instr_rank(x), 0), high = low, interior = low;
    for (int d = 0; d < spatial.count; d++) {
        low.at[spatial.at[d]] = window->padding_low.at[d];
        high.at[spatial.at[d]] = window->padding_high.at[d];
        interior.at[spatial.at[d]] = window->base_dilations.at[d] - 1;
    }
    return build_pad(b, x, build_scalar(b, instr_type(x), 0), low, high, interior);
}

Instr *build_spatial_reverse(Builder *b, Instr *x, Dims spatial, const Window *window, bool reversal)
{
    Attributes reverse = {0};
    for (int d = 0; d < spatial.count; d++)
        if ((window->reversals.at[d] != 0) == reversal)
            dims_push(&reverse.dimensions, spatial.at[d]);
    return reverse.dimensions.count ? build(b, OP_REVERSE, x->shape, &x, 1, &reverse) : x;
}

Instr *build_regrouped_kernel(Builder *b, Instr *kernel, ConvolutionDims labels, int64_t groups)
{
    if (groups == 1)
        return kernel;
    Dims order = label_order(labels);
    Dims spatial = dims_select(kernel->shape->dims, labels.spatial);
    int64_t outputs = kernel->shape->dims.at[labels.batch] / groups, inputs = kernel->shape->dims.at[labels.feature];
    Instr *x = build_reshape(b, build_transpose(b, kernel, order), dims_join(DIMS(groups, outputs, inputs), spatial));
    x = build_transpose(b, x, dims_join(DIMS(1, 0), dims_range(2, 1 + spatial.count)));
    return build_transpose(b, build_reshape(b, x, dims_join(DIMS(outputs, groups * inputs), spatial)),
                           dims_invert(order));
}
