/* fft, cholesky and triangular-solve, in double precision. */
#include <math.h>

#include "reference/step.h"

typedef double complex Number;

static Number *load_all(Step *step, const Value *array)
{
    int64_t size = shape_size(array->shape);
    Number *numbers = step_allocate(step, size, sizeof(Number));
    for (int64_t i = 0; numbers && i < size; i++)
        numbers[i] = load_number(array->shape->type, array->data, i);
    return numbers;
}

static bool store_all(Step *step, const Number *numbers)
{
    for (int64_t i = 0, size = shape_size(step->result->shape); i < size; i++)
        store_number(step->result->shape->type, step->result->data, i, numbers[i]);
    return true;
}

typedef struct {
    int64_t length;
    Number *roots, *spare; /* roots[k] is the kth power of the root of unity for `length` */
} Transform;

/* The transform of `count` numbers, from those of its interleaved parts, one for each unit of its least factor. */
static void transform(const Transform *t, const Number *from, int64_t stride, int64_t count, Number *to)
{
    if (count == 1) {
        *to = *from;
        return;
    }
    int64_t parts = 2;
    while (count % parts)
        parts++;
    int64_t each = count / parts;
    for (int64_t part = 0; part < parts; part++)
        transform(t, from + part * stride, stride * parts, each, to + part * each);
    for (int64_t k = 0; k < count; k++) {
        t->spare[k] = to[k % each];
        for (int64_t part = 1, power = k; part < parts; part++, power = (power + k) % count)
            t->spare[k] += complex_product(to[part * each + k % each], t->roots[power * (t->length / count)]);
    }
    for (int64_t k = 0; k < count; k++)
        to[k] = t->spare[k];
}

/* Transforms along one dimension, whose size becomes `kept`. Lines shorter than `length` are the first halves of
 * spectra of real signals, and the rest is their mirror image. Returns a new array, or NULL with an error. */
static Number *transform_along(Step *step, const Number *numbers, Dims *sizes, int along, int64_t length, int64_t kept)
{
    bool inverse = step->attributes->fft_type == FFT_INVERSE || step->attributes->fft_type == FFT_INVERSE_REAL;
    int64_t given = sizes->at[along], stride = dims_row_major_strides(*sizes).at[along];
    sizes->at[along] = kept;
    int64_t size = dims_product(*sizes);
    Number *results = step_allocate(step, size + 4 * length, sizeof(Number));
    if (!results)
        return NULL;
    Number *line = results + size, *spectrum = line + length;
    Transform t = {length, spectrum + length, spectrum + 2 * length};
    for (int64_t k = 0; k < length; k++)
        t.roots[k] = cexp(CMPLX(0, (inverse ? 2 : -2) * M_PI * (double)k / (double)length));
    for (int64_t n = 0; n < size / kept; n++) {
        const Number *from = numbers + n / stride * given * stride + n % stride;
        Number *to = results + n / stride * kept * stride + n % stride;
        for (int64_t k = 0; k < length; k++)
            line[k] = k < given ? from[k * stride] : conj(from[(length - k) * stride]);
        transform(&t, line, 1, length, spectrum);
        for (int64_t k = 0; k < kept; k++)
            to[k * stride] = inverse ? spectrum[k] / (double)length : spectrum[k];
    }
    return results;
}

bool evaluate_fft(Step *step)
{
    Dims sizes = step->operands[0]->shape->dims, lengths = step->attributes->fft_length;
    if (!shape_size(step->result->shape))
        return true;
    Number *numbers = load_all(step, step->operands[0]);
    for (int i = 0, along = sizes.count - lengths.count; numbers && i < lengths.count; i++, along++)
        numbers = transform_along(step, numbers, &sizes, along, lengths.at[i], step->result->shape->dims.at[along]);
    return numbers && store_all(step, numbers);
}

/* A square matrix, or with its steps exchanged its transpose. */
typedef struct {
    Number *at;
    int64_t row_step, column_step;
} Matrix;

static Number *entry(Matrix matrix, int64_t row, int64_t column)
{
    return &matrix.at[row * matrix.row_step + column * matrix.column_step];
}

static Matrix matrix_of(Number *numbers, int64_t columns, bool transposed)
{
    return transposed ? (Matrix){numbers, 1, columns} : (Matrix){numbers, columns, 1};
}

/* Turns the lower triangle into its factor, and zeroes the rest. Fails if the matrix is not positive definite. */
static bool factor(Matrix m, int64_t order)
{
    for (int64_t row = 0; row < order; row++)
        for (int64_t column = 0; column < order; column++) {
            Number rest = column <= row ? *entry(m, row, column) : 0;
            for (int64_t k = 0; column <= row && k < column; k++)
                rest -= complex_product(*entry(m, row, k), conj(*entry(m, column, k)));
            if (column == row && !(creal(rest) > 0))
                return false;
            *entry(m, row, column) = column == row  ? sqrt(creal(rest))
                                     : column < row ? rest / creal(*entry(m, column, column))
                                                    : 0;
        }
    return true;
}

bool evaluate_cholesky(Step *step)
{
    const Shape *shape = step->result->shape;
    int64_t order = shape->dims.at[shape->dims.count - 1];
    Number *numbers = load_all(step, step->operands[0]);
    for (int64_t start = 0; numbers && start < shape_size(shape); start += order * order)
        if (!factor(matrix_of(numbers + start, order, !step->attributes->lower), order))
            for (int64_t i = 0; i < order * order; i++)
                numbers[start + i] = CMPLX(NAN, NAN);
    return numbers && store_all(step, numbers);
}

/* Turns each column of `b` into the x for which a x = b. */
static void substitute(const Step *step, Matrix a, bool lower, int64_t order, Matrix b, int64_t columns)
{
    bool is_complex = type_is(step->result->shape->type, CLASS_COMPLEX);
    for (int64_t column = 0; column < columns; column++)
        for (int64_t solved = 0; solved < order; solved++) {
            int64_t row = lower ? solved : order - 1 - solved, first = lower ? 0 : row + 1;
            Number *x = entry(b, row, column);
            for (int64_t k = first; k < first + solved; k++)
                *x -= is_complex ? complex_product(*entry(a, row, k), *entry(b, k, column))
                                 : creal(*entry(a, row, k)) * creal(*entry(b, k, column));
            if (!step->attributes->unit_diagonal)
                *x = is_complex ? *x / *entry(a, row, row) : creal(*x) / creal(*entry(a, row, row));
        }
}

/* x a = b is solved as its transpose. */
bool evaluate_triangular_solve(Step *step)
{
    const Attributes *attributes = step->attributes;
    Dims sizes = step->result->shape->dims;
    int64_t rows = sizes.at[sizes.count - 2], columns = sizes.at[sizes.count - 1];
    int64_t order = attributes->left_side ? rows : columns, systems = attributes->left_side ? columns : rows;
    bool transposed = (attributes->transpose_a != TRANSPOSE_NONE) == attributes->left_side;
    Number *a = load_all(step, step->operands[0]), *b = load_all(step, step->operands[1]);
    if (!a || !b)
        return false;
    for (int64_t i = 0; attributes->transpose_a == TRANSPOSE_ADJOINT && i < shape_size(step->operands[0]->shape); i++)
        a[i] = conj(a[i]);
    for (int64_t start = 0; start < dims_product(sizes); start += rows * columns, a += order * order)
        substitute(step, matrix_of(a, order, transposed), attributes->lower != transposed, order,
                   matrix_of(b + start, columns, !attributes->left_side), systems);
    return store_all(step, b);
}
