/* dot and convolution: sums of products in 64-bit arithmetic. */
#include <string.h>

#include "reference/step.h"

typedef struct {
    Value *result;
    ElementType wide;      /* s64, f64 or c128 */
    void *factors[2];      /* the operands in that type */
    int64_t *positions[2]; /* of each term's factors, from a start in each operand */
    int64_t count;
} Terms;

/* A dot's algorithm may ask for operands in a narrower type. Those that end in _xN make up for the loss. */
static ElementType factor_type(const char *algorithm, ElementType type)
{
    if (!algorithm || strstr(algorithm, "_x") || !type_is_float(type))
        return type;
    return strstr(algorithm, "dot_bf16_") ? TYPE_BF16 : strstr(algorithm, "dot_f16_") ? TYPE_F16 : type;
}

static bool widen_operands(Step *step, Terms *terms)
{
    ElementType type = step->result->shape->type;
    terms->result = step->result;
    terms->wide = type_is(type, CLASS_COMPLEX) ? TYPE_C128 : type_is_float(type) ? TYPE_F64 : TYPE_S64;
    for (int side = 0; side < 2; side++) {
        const Value *operand = step->operands[side];
        ElementType narrow = factor_type(step->attributes->algorithm, operand->shape->type);
        int64_t size = shape_size(operand->shape);
        char *factors = terms->factors[side] = step_allocate(step, size, (size_t)type_bytes(terms->wide));
        if (!factors)
            return false;
        for (int64_t i = 0; i < size; i++) {
            Cell factor;
            scalar_convert(operand->shape->type, element_at(operand, i), narrow, &factor);
            scalar_convert(narrow, &factor, terms->wide, factors + i * type_bytes(terms->wide));
        }
    }
    return true;
}

static double rounded(double value, bool to_single)
{
    return to_single ? (float)value : value;
}

static void store_sum(const Terms *terms, int64_t left_start, int64_t right_start, int64_t position)
{
    const int64_t *left = terms->positions[0], *right = terms->positions[1];
    void *result = element_at(terms->result, position);
    ElementType type = terms->result->shape->type;
    bool single = sum_rounds_each_step(type, terms->count);
    if (terms->wide == TYPE_S64) {
        const uint64_t *x = terms->factors[0], *y = terms->factors[1];
        uint64_t sum = 0;
        for (int64_t i = 0; i < terms->count; i++)
            sum += x[left_start + left[i]] * y[right_start + right[i]];
        scalar_convert(TYPE_S64, &sum, type, result);
    } else if (terms->wide == TYPE_F64) {
        const double *x = terms->factors[0], *y = terms->factors[1];
        double sum = 0;
        for (int64_t i = 0; i < terms->count; i++)
            sum = rounded(sum + rounded(x[left_start + left[i]] * y[right_start + right[i]], single), single);
        store_number(type, result, 0, sum);
    } else {
        const double complex *x = terms->factors[0], *y = terms->factors[1];
        double complex sum = 0;
        for (int64_t i = 0; i < terms->count; i++) {
            double complex term = complex_product(x[left_start + left[i]], y[right_start + right[i]]);
            sum = single ? (float complex)sum + (float complex)term : sum + term;
        }
        store_number(type, result, 0, sum);
    }
}

bool evaluate_dot(Step *step)
{
    const Attributes *a = step->attributes;
    Terms terms;
    int64_t *batches[2], *kept[2], batch_count, kept_count[2], position = 0;
    if (!widen_operands(step, &terms))
        return false;
    for (int side = 0; side < 2; side++) {
        const Value *operand = step->operands[side];
        Dims others =
            dims_complement(dims_join(a->batch_dims[side], a->contracting_dims[side]), operand->shape->dims.count);
        batches[side] = step_positions(step, operand, a->batch_dims[side], &batch_count);
        kept[side] = step_positions(step, operand, others, &kept_count[side]);
        terms.positions[side] = step_positions(step, operand, a->contracting_dims[side], &terms.count);
        if (!batches[side] || !kept[side] || !terms.positions[side])
            return false;
    }
    for (int64_t batch = 0; batch < batch_count; batch++)
        for (int64_t row = 0; row < kept_count[0]; row++)
            for (int64_t column = 0; column < kept_count[1]; column++)
                store_sum(&terms, batches[0][batch] + kept[0][row], batches[1][batch] + kept[1][column], position++);
    return true;
}

/* A convolution's operand or result, taken apart by its labels. */
typedef struct {
    int64_t batches, features, batch_step, feature_step;
    Dims sizes;
    Walk spatial;
} Image;

static Image describe_image(const Value *array, const ConvolutionDims *labels)
{
    Dims sizes = array->shape->dims, steps = walk_all(array).steps;
    return (Image){sizes.at[labels->batch],   sizes.at[labels->feature],           steps.at[labels->batch],
                   steps.at[labels->feature], dims_select(sizes, labels->spatial), walk_along(array, labels->spatial)};
}

/* Lists the terms of the window at `place`. Padding and the holes of a dilation give none. */
static void list_terms(Terms *terms, const Window *window, const Dims *place, const Image *input, const Image *kernel)
{
    terms->count = 0;
    FOR_EACH_INDEX(tap, kernel->sizes) {
        Dims offset = tap;
        for (int i = 0; i < tap.count; i++)
            if (window->reversals.at[i])
                offset.at[i] = kernel->sizes.at[i] - 1 - tap.at[i];
        int64_t pixel = window_position(window, place, &offset, &input->sizes, &input->spatial);
        int64_t weight = walk_position(&kernel->spatial, &tap);
        for (int64_t feature = 0; pixel >= 0 && feature < kernel->features; feature++, terms->count++) {
            terms->positions[0][terms->count] = pixel + feature * input->feature_step;
            terms->positions[1][terms->count] = weight + feature * kernel->feature_step;
        }
    }
}

/* Each group of output features reads its own share of the input's features, or of its batch. */
bool evaluate_convolution(Step *step)
{
    const Attributes *a = step->attributes;
    Image input = describe_image(step->operands[0], &a->input_dims);
    Image kernel = describe_image(step->operands[1], &a->kernel_dims);
    Image output = describe_image(step->result, &a->output_dims);
    Terms terms;
    for (int side = 0; side < 2; side++)
        if (!(terms.positions[side] =
                  step_allocate(step, dims_product(kernel.sizes) * kernel.features, sizeof(int64_t))))
            return false;
    if (!widen_operands(step, &terms))
        return false;
    int64_t group_features = output.features / (a->feature_groups * a->batch_groups);
    int64_t group_step = a->batch_groups > 1 ? output.batches * input.batch_step : kernel.features * input.feature_step;
    FOR_EACH_INDEX(place, output.sizes) {
        list_terms(&terms, &a->window, &place, &input, &kernel);
        int64_t pixel = walk_position(&output.spatial, &place);
        for (int64_t batch = 0; batch < output.batches; batch++)
            for (int64_t feature = 0; feature < output.features; feature++)
                store_sum(&terms, batch * input.batch_step + feature / group_features * group_step,
                          feature * kernel.batch_step,
                          pixel + batch * output.batch_step + feature * output.feature_step);
    }
    return true;
}
