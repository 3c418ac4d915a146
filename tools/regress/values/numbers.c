/* Arrays, their types and their arithmetic, by NumPy's rules. */
#include "tools/regress/values/calculator.h"

#include <math.h>
#include <string.h>

#include "support/arrays/element.h"
#include "support/integer.h"

/* What other things count for, against MOST_NUMBERS. */
enum { NUMBERS_IN_A_DATUM = sizeof(Datum) / sizeof(Number), PRODUCTS_IN_A_NUMBER = 8 };

__extension__ typedef __int128 Wide;

void calculator_spend(Calculator *c, int64_t numbers)
{
    if (numbers > MOST_NUMBERS - c->spent)
        calculator_fail(c,
                        "the report's values are too large; give large arrays to hlorun with --input and --expected");
    c->spent += numbers;
}

Datum *datum_create(Calculator *c, DatumKind kind)
{
    calculator_spend(c, NUMBERS_IN_A_DATUM);
    return arena_copy(c->arena, &(Datum){.kind = kind}, sizeof(Datum));
}

Datum *datum_zeros(Calculator *c, ElementType type, Dims dims)
{
    static const Dims no_dims;
    int64_t extent = 1;
    for (int i = 0; i < dims.count; i++) {
        if (dims.at[i] < 0)
            calculator_fail(c, "a size cannot be negative");
        extent = min_of(extent * min_of(max_of(dims.at[i], 1), MOST_NUMBERS), MOST_NUMBERS);
    }
    if (dims.count > MAX_INPUT_RANK)
        calculator_fail(c, "an array has at most %d dimensions", MAX_INPUT_RANK);
    calculator_spend(c, extent);
    Datum *array = datum_create(c, DATUM_ARRAY);
    array->type = type;
    array->dims = dims.count ? arena_copy(c->arena, &dims, sizeof dims) : &no_dims;
    array->at = arena_try_allocate(c->arena, sizeof(Number) * (size_t)extent);
    if (!array->at)
        calculator_fail(c, "there is not enough memory for this value");
    return array;
}

Datum *datum_number(Calculator *c, ElementType type, Number value)
{
    Datum *number = datum_zeros(c, type, NO_DIMS);
    number->is_weak = true;
    *number->at = value;
    return number;
}

static Wide whole_part(Calculator *c, Number value)
{
    if (!(fabsl(creall(value)) <= 0x1p64L))
        calculator_fail(c, "%Lg does not fit an integer", creall(value));
    return (Wide)creall(value);
}

static Number wrapped(ElementType type, uint64_t bits)
{
    int64_t value = element_load_integer(type, &bits, 0);
    return type_is(type, CLASS_SIGNED) ? (long double)value : (long double)(uint64_t)value;
}

static double rounded(ElementType type, long double value)
{
    uint64_t bits = 0;
    element_store_double(type, &bits, 0, (double)value);
    return element_load_double(type, &bits, 0);
}

Number number_in_type(Calculator *c, ElementType type, Number value)
{
    if (type == TYPE_PRED)
        return value != 0;
    if (type_is_integer(type))
        return wrapped(type, (uint64_t)whole_part(c, value));
    ElementType part = type_real_part(type);
    return CMPLXL(rounded(part, creall(value)), part == type ? 0 : rounded(part, cimagl(value)));
}

static int rank_of_class(ElementType type)
{
    return type == TYPE_PRED ? 0 : type_is_integer(type) ? 1 : type_is_float(type) ? 2 : 3;
}

/* The narrowest of the common types that holds both, or else the widest of its class. */
static ElementType common_type(ElementType a, ElementType b)
{
    static const ElementType ladder[] = {TYPE_S16, TYPE_S32, TYPE_S64, TYPE_F16, TYPE_F32};
    if (type_is(a, CLASS_COMPLEX) || type_is(b, CLASS_COMPLEX))
        return common_type(type_real_part(a), type_real_part(b)) == TYPE_F32 ? TYPE_C64 : TYPE_C128;
    if (b == TYPE_PRED || type_holds(a, b))
        return a;
    if (a == TYPE_PRED || type_holds(b, a))
        return b;
    for (int i = 0; i < COUNT_OF(ladder); i++)
        if (type_holds(ladder[i], a) && type_holds(ladder[i], b))
            return ladder[i];
    return TYPE_F64;
}

ElementType promoted_type(const Datum *a, const Datum *b)
{
    if (a->is_weak == b->is_weak)
        return common_type(a->type, b->type);
    ElementType weak = a->is_weak ? a->type : b->type, strong = a->is_weak ? b->type : a->type;
    if (rank_of_class(weak) <= rank_of_class(strong))
        return strong;
    return type_is_float(strong) ? common_type(strong, TYPE_C64) : weak;
}

/* The numbers stay as they were given, so that a cast rounds them only once. */
static Datum *assemble(Calculator *c, Datum *datum, int depth)
{
    if (datum->kind == DATUM_ARRAY)
        return datum;
    if (!datum_is_sequence(datum) || depth == MAX_INPUT_RANK)
        calculator_fail(c, "expected a number, an array or a list of them");
    Datum *array = datum->items.count ? NULL : datum_zeros(c, TYPE_F64, DIMS(0));
    for (int i = 0; i < datum->items.count; i++) {
        const Datum *row = assemble(c, datum->items.at[i], depth + 1);
        Dims dims = dims_join(DIMS(datum->items.count), *row->dims);
        array = array ? array : datum_zeros(c, row->type, dims);
        if (!dims_equal(dims, *array->dims))
            calculator_fail(c, "the rows of this list differ in shape");
        array->type = common_type(array->type, row->type);
        memcpy(array->at + i * datum_size(row), row->at, sizeof(Number) * (size_t)datum_size(row));
    }
    return array;
}

Datum *datum_cast(Calculator *c, Datum *datum, ElementType type)
{
    const Datum *given = assemble(c, datum, 0);
    Datum *array = datum_zeros(c, type, *given->dims);
    for (int64_t i = 0, count = datum_size(array); i < count; i++)
        array->at[i] = number_in_type(c, type, given->at[i]);
    return array;
}

Datum *datum_array(Calculator *c, Datum *datum)
{
    Datum *array = assemble(c, datum, 0);
    return array == datum ? datum : datum_cast(c, array, array->type);
}

int64_t datum_integer(Calculator *c, Datum *datum)
{
    bool is_integer = datum->kind == DATUM_ARRAY && !datum->dims->count && rank_of_class(datum->type) <= 1;
    if (!is_integer || fabsl(creall(*datum->at)) > INT32_MAX)
        calculator_fail(c, "expected an integer of at most 32 bits");
    return integer_at(datum, 0);
}

static uint64_t wrapping_power(Calculator *c, uint64_t base, Wide exponent)
{
    if (exponent < 0)
        calculator_fail(c, "an array of integers has no negative powers");
    uint64_t power = 1;
    for (; exponent; exponent /= 2, base *= base)
        power *= exponent % 2 ? base : 1;
    return power;
}

/* Only the low 64 bits. A division by zero gives 0. */
static uint64_t combine_integers(Calculator *c, Arithmetic op, Wide a, Wide b)
{
    Wide rest = b ? a % b : 0, modulus = rest && (rest < 0) != (b < 0) ? rest + b : rest;
    bool shifts_out = b < 0 || b >= 64;
    switch (op) {
    case DO_OR: return (uint64_t)(a | b);
    case DO_XOR: return (uint64_t)(a ^ b);
    case DO_AND: return (uint64_t)(a & b);
    case DO_SHIFT_LEFT: return shifts_out ? 0 : (uint64_t)a << b;
    case DO_SHIFT_RIGHT: return (uint64_t)(a >> (shifts_out ? 64 : b));
    case DO_ADD: return (uint64_t)(a + b);
    case DO_SUBTRACT: return (uint64_t)(a - b);
    case DO_MULTIPLY: return (uint64_t)a * (uint64_t)b;
    case DO_POWER: return wrapping_power(c, (uint64_t)a, b);
    case DO_FLOOR_DIVIDE: return b ? (uint64_t)((a - modulus) / b) : 0;
    case DO_MODULO: return (uint64_t)modulus;
    default: return (uint64_t)rest;
    }
}

static double combine_reals(Calculator *c, Arithmetic op, double a, double b)
{
    double rest = op >= DO_FLOOR_DIVIDE ? fmod(a, b) : 0;
    double modulus = rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    switch (op) {
    case DO_ADD: return a + b;
    case DO_SUBTRACT: return a - b;
    case DO_MULTIPLY: return a * b;
    case DO_DIVIDE: return a / b;
    case DO_POWER: return pow(a, b);
    case DO_FLOOR_DIVIDE: return b == 0 ? a / b : copysign(nearbyint((a - modulus) / b), a / b);
    case DO_MODULO: return modulus;
    case DO_REMAINDER: return rest;
    default: calculator_fail(c, "this needs integers");
    }
}

static Number combine_complex(Calculator *c, Arithmetic op, Number a, Number b)
{
    switch (op) {
    case DO_ADD: return a + b;
    case DO_SUBTRACT: return a - b;
    case DO_MULTIPLY: return a * b;
    case DO_DIVIDE: return a / b;
    case DO_POWER: return cpowl(a, b);
    default: calculator_fail(c, "this needs real numbers");
    }
}

Number number_combine(Calculator *c, Arithmetic op, ElementType type, Number a, Number b)
{
    long double x = creall(a), y = creall(b);
    switch (op) {
    case DO_EQUAL: return a == b;
    case DO_DIFFER: return a != b;
    case DO_LESS: return x < y;
    case DO_AT_MOST: return x <= y;
    case DO_GREATER: return x > y;
    case DO_AT_LEAST: return x >= y;
    case DO_MAXIMUM: return isnan(x) || x > y ? a : b;
    case DO_MINIMUM: return isnan(x) || x < y ? a : b;
    default: break;
    }
    if (rank_of_class(type) > 1)
        return number_in_type(
            c, type, type_is_float(type) ? combine_reals(c, op, (double)x, (double)y) : combine_complex(c, op, a, b));
    uint64_t bits = combine_integers(c, op, whole_part(c, a), whole_part(c, b));
    return type == TYPE_PRED ? bits != 0 : wrapped(type, bits);
}

/* Python's integers do not wrap. These are exact up to 2^64, and beyond that keep their leading 64 bits. */
static Datum *combine_python_integers(Calculator *c, Arithmetic op, long double a, long double b)
{
    switch (op) {
    case DO_ADD: return datum_number(c, TYPE_S64, a + b);
    case DO_SUBTRACT: return datum_number(c, TYPE_S64, a - b);
    case DO_MULTIPLY: return datum_number(c, TYPE_S64, a * b + 0);
    case DO_SHIFT_LEFT: return datum_number(c, TYPE_S64, a * exp2l(b));
    case DO_POWER: return datum_number(c, b < 0 ? TYPE_F64 : TYPE_S64, powl(a, b));
    default: break;
    }
    bool is_signed = a < 0 || b < 0;
    return datum_number(c, op <= DO_AT_LEAST ? TYPE_PRED : TYPE_S64,
                        number_combine(c, op, is_signed ? TYPE_S64 : TYPE_U64, a, b));
}

/* Products and sums are taken in the widest type of their class, and each result is rounded once. */
static Datum *multiply_matrices(Calculator *c, Datum *a, Datum *b)
{
    Dims left = *a->dims, right = *b->dims;
    if (!left.count || !right.count)
        calculator_fail(c, "@ needs arrays of at least one dimension");
    Dims rows = left.count > 1 ? DIMS(left.at[left.count - 2]) : NO_DIMS;
    Dims columns = right.count > 1 ? DIMS(right.at[right.count - 1]) : NO_DIMS;
    int64_t depth = left.at[left.count - 1], height = dims_product(rows), width = dims_product(columns);
    left.count -= 1 + rows.count, right.count -= 1 + columns.count;
    if (right.at[right.count] != depth)
        calculator_fail(c, "the inner sizes of @ differ");
    Dims batch = common_dims(c, left, right);
    a = datum_broadcast(c, a, dims_join(batch, DIMS(height, depth)));
    b = datum_broadcast(c, columns.count ? b : datum_reshape(c, b, DIMS(depth, 1)),
                        dims_join(batch, DIMS(depth, width)));
    Datum *product = datum_zeros(c, promoted_type(a, b), dims_join(batch, dims_join(rows, columns)));
    calculator_spend(c, datum_size(product) * depth / PRODUCTS_IN_A_NUMBER);
    ElementType wide = rank_of_class(product->type) > 1 ? common_type(product->type, TYPE_F64) : product->type;
    for (int64_t i = 0, count = datum_size(product); i < count; i++) {
        const Number *row = a->at + i / width * depth, *column = b->at + i / width / height * depth * width + i % width;
        for (int64_t k = 0; k < depth; k++)
            product->at[i] = number_combine(c, DO_ADD, wide, product->at[i],
                                            number_combine(c, DO_MULTIPLY, wide, row[k], column[k * width]));
    }
    return datum_cast(c, product, product->type);
}

Datum *datum_combine(Calculator *c, Arithmetic op, Datum *a, Datum *b)
{
    a = datum_array(c, a), b = datum_array(c, b);
    if (op == DO_MATMUL)
        return multiply_matrices(c, a, b);
    ElementType type = promoted_type(a, b);
    bool is_weak = a->is_weak && b->is_weak, is_comparison = op <= DO_AT_LEAST, is_whole = rank_of_class(type) <= 1;
    if (is_whole && op == DO_DIVIDE)
        type = TYPE_F64;
    else if (is_whole && is_weak)
        return combine_python_integers(c, op, creall(*a->at), creall(*b->at));
    Dims dims = common_dims(c, *a->dims, *b->dims);
    bool compares_as_given = is_comparison && is_whole;
    a = datum_broadcast(c, a->type == type || compares_as_given ? a : datum_cast(c, a, type), dims);
    b = datum_broadcast(c, b->type == type || compares_as_given ? b : datum_cast(c, b, type), dims);
    Datum *result = datum_zeros(c, is_comparison ? TYPE_PRED : type, dims);
    result->is_weak = is_weak;
    for (int64_t i = 0, count = datum_size(result); i < count; i++)
        result->at[i] = number_combine(c, op, type, a->at[i], b->at[i]);
    return result;
}

void *datum_bytes(Calculator *c, const Datum *array)
{
    ElementType part = type_real_part(array->type);
    int64_t parts = part == array->type ? 1 : 2, count = datum_size(array) * parts;
    void *bytes = arena_allocate(c->arena, (size_t)(count * type_bytes(part)));
    for (int64_t i = 0; i < count; i++) {
        Number value = array->at[i / parts];
        if (type_is_float(part))
            element_store_double(part, bytes, i, (double)(i % parts ? cimagl(value) : creall(value)));
        else
            element_store_bits(part, bytes, i, (uint64_t)whole_part(c, value));
    }
    return bytes;
}

Datum *datum_from_bytes(Calculator *c, ElementType type, Dims dims, const void *bytes)
{
    Datum *array = datum_zeros(c, type, dims);
    ElementType part = type_real_part(type);
    for (int64_t i = 0, count = datum_size(array); i < count; i++)
        if (part != type)
            array->at[i] = CMPLXL(element_load_double(part, bytes, 2 * i), element_load_double(part, bytes, 2 * i + 1));
        else if (type_is_float(type))
            array->at[i] = element_load_double(type, bytes, i);
        else
            array->at[i] = wrapped(type, element_load_bits(type, bytes, i));
    return array;
}
