/* The names that a report's values may use. */
#include "tools/regress/values/calculator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/integer.h"

enum { MOST_PARAMETERS = 4 };

typedef struct Function Function;

/* An argument that was left out, or is None, is NULL. */
typedef struct {
    Calculator *c;
    const Function *function;
    Datum *given[MOST_PARAMETERS];
} Call;

struct Function {
    const char *name;
    /* Their names. One after ? may be left out, and one after * takes all that is left. `a` is made an array. */
    const char *parameters;
    Datum *(*run)(Call *call);
    Arithmetic op;
    double (*of_real)(double);
    bool is_bare; /* it needs no `np.` */
};

/* "f32", NumPy's "float32", or its code "f4". TYPE_COUNT if it is none. */
static ElementType type_called(const char *name)
{
    static const struct {
        const char *word, *code;
        TypeClass type_class;
    } spellings[] = {{"int", "i", CLASS_SIGNED},
                     {"uint", "u", CLASS_UNSIGNED},
                     {"float", "f", CLASS_FLOAT},
                     {"complex", "c", CLASS_COMPLEX}};
    if (strcmp(name, "bool") == 0 || strcmp(name, "bool_") == 0)
        return TYPE_PRED;
    size_t stem = strcspn(name, "0123456789");
    long size = strlen(name + stem) <= 3 ? strtol(name + stem, NULL, 10) : 0;
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        bool is_code = cursor_equals((Cursor){name, name + stem}, spellings[i].code);
        int bits = (int)(is_code ? 8 * size : size);
        if ((is_code || cursor_equals((Cursor){name, name + stem}, spellings[i].word)) && bits >= 8)
            return type_of_width(spellings[i].type_class, bits);
    }
    return TYPE_COUNT;
}

static ElementType type_of(Calculator *c, const Datum *datum, ElementType otherwise)
{
    ElementType type = !datum                                          ? otherwise
                       : datum->kind == DATUM_STRING                   ? type_called(datum->text)
                       : datum->kind == DATUM_FUNCTION && !datum->text ? datum->type
                                                                       : TYPE_COUNT;
    if (type == TYPE_COUNT)
        calculator_fail(c, "expected a type, such as f32");
    return type;
}

/* From an integer, a list of them, or a list of one such list. */
static Dims integers_of(Calculator *c, Datum *datum)
{
    if (datum_is_sequence(datum) && datum->items.count == 1 && datum_is_sequence(datum->items.at[0]))
        datum = datum->items.at[0];
    Data items = datum_is_sequence(datum) ? datum->items : (Data){&datum, 1, 1};
    if (items.count > MAX_INPUT_RANK)
        calculator_fail(c, "an array has at most %d dimensions", MAX_INPUT_RANK);
    Dims integers = {0};
    for (int i = 0; i < items.count; i++)
        dims_push(&integers, datum_integer(c, items.at[i]));
    return integers;
}

static Dims axes_of(Calculator *c, Datum *datum, int rank)
{
    Dims axes = integers_of(c, datum);
    for (int i = 0; i < axes.count; i++)
        if (dims_find(axes, axes.at[i] = checked_position(c, axes.at[i], rank)) < i)
            calculator_fail(c, "each axis must be named once");
    return axes;
}

static int axis_of(Calculator *c, Datum *datum, int otherwise, int rank)
{
    return (int)checked_position(c, datum ? datum_integer(c, datum) : otherwise, rank);
}

static Datum *flattened(Calculator *c, const Datum *array)
{
    return datum_reshape(c, array, DIMS(datum_size(array)));
}

static Datum *convert(Call *call)
{
    Datum *value = call->given[0];
    return datum_cast(
        call->c, value,
        type_of(call->c, call->given[1], call->given[1] ? TYPE_COUNT : datum_array(call->c, value)->type));
}

static Datum *view(Call *call)
{
    const Datum *a = call->given[0];
    ElementType type = type_of(call->c, call->given[1], TYPE_COUNT);
    Dims dims = *a->dims;
    int64_t *last = dims.count ? &dims.at[dims.count - 1] : &(int64_t){1}, bytes = *last * type_bytes(a->type);
    *last = bytes / type_bytes(type);
    if (bytes % type_bytes(type) || (!dims.count && *last != 1))
        calculator_fail(call->c, "the last axis does not make whole elements of %s", type_name(type));
    return datum_from_bytes(call->c, type, dims, datum_bytes(call->c, a));
}

static Datum *near(Call *call)
{
    Datum *pair = datum_create(call->c, DATUM_NEAR);
    VEC_PUSH(call->c->arena, &pair->items, call->given[0]);
    VEC_PUSH(call->c->arena, &pair->items, datum_cast(call->c, call->given[1], TYPE_F64));
    const Datum *tolerance = pair->items.at[1];
    if (tolerance->dims->count || !(creall(*tolerance->at) >= 0) || isinf(creall(*tolerance->at)))
        calculator_fail(call->c, "a tolerance is one finite number that is not negative");
    return pair;
}

static Datum *make_complex(Call *call)
{
    Datum *real = datum_cast(call->c, call->given[0], TYPE_F64),
          *imaginary = datum_cast(call->c, call->given[1], TYPE_F64);
    if (real->dims->count || imaginary->dims->count)
        calculator_fail(call->c, "complex takes two numbers");
    return datum_number(call->c, TYPE_C128, CMPLXL(creall(*real->at), creall(*imaginary->at)));
}

static Datum *ramp(Call *call)
{
    Dims dims = *datum_zeros(call->c, TYPE_S64, integers_of(call->c, call->given[0]))->dims;
    return strided_places(call->c, dims, dims_row_major_strides(dims), 0);
}

/* The Mersenne Twister MT19937 from the seed 0, which is the stream of NumPy's RandomState(0). */
static uint32_t draw(Calculator *c)
{
    enum { LAG = 397 };
    uint32_t *state = c->twister;
    for (uint32_t i = 1; !c->draws && i < TWISTER_WORDS; i++)
        state[i] = 1812433253U * (state[i - 1] ^ state[i - 1] >> 30) + i;
    int64_t at = c->draws++ % TWISTER_WORDS;
    uint32_t joined = (state[at] & 0x80000000U) | (state[(at + 1) % TWISTER_WORDS] & 0x7fffffffU);
    uint32_t word = state[at] = state[(at + LAG) % TWISTER_WORDS] ^ joined >> 1 ^ (joined & 1 ? 0x9908b0dfU : 0);
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680U;
    word ^= word << 15 & 0xefc60000U;
    return word ^ word >> 18;
}

/* As its randint(-9, 10): five bits, drawn again until they are in range. */
static Datum *noise(Call *call)
{
    enum { LARGEST = 9, BITS = 31 };
    Datum *array = datum_zeros(call->c, TYPE_S64, integers_of(call->c, call->given[0]));
    for (int64_t i = 0, count = datum_size(array); i < count;) {
        int value = (int)(draw(call->c) & BITS) - LARGEST;
        if (value <= LARGEST)
            array->at[i++] = value;
    }
    return array;
}

static Datum *range(Call *call)
{
    Calculator *c = call->c;
    Datum *const *given = call->given;
    int64_t start = given[1] ? datum_integer(c, given[0]) : 0, stop = datum_integer(c, given[given[1] != NULL]);
    int64_t step = given[2] ? datum_integer(c, given[2]) : 1;
    if (!step)
        calculator_fail(c, "a step cannot be zero");
    int64_t count = ceiling_divide(max_of(step < 0 ? start - stop : stop - start, 0), llabs(step));
    return datum_cast(c, strided_places(c, DIMS(count), DIMS(step), start), type_of(c, given[3], TYPE_S64));
}

static Datum *filled(Calculator *c, Dims dims, Datum *value, ElementType type)
{
    return datum_broadcast(c, datum_cast(c, value, type), dims);
}

static Datum *full(Call *call)
{
    Calculator *c = call->c;
    return filled(c, integers_of(c, call->given[0]), call->given[1],
                  type_of(c, call->given[2], datum_array(c, call->given[1])->type));
}

/* zeros and ones, of a shape or like an array. */
static Datum *uniform(Call *call)
{
    Calculator *c = call->c;
    Datum *model = call->given[0], *value = datum_number(c, TYPE_S64, call->function->name[0] == 'o');
    bool is_like = strchr(call->function->name, '_');
    return filled(c, is_like ? *model->dims : integers_of(c, model), value,
                  type_of(c, call->given[1], is_like ? model->type : TYPE_F64));
}

static Datum *combine(Call *call)
{
    return datum_combine(call->c, call->function->op, call->given[0], call->given[1]);
}

/* A function of each element, in the narrowest float that holds it. */
static Datum *map_real(Call *call)
{
    Datum *a = call->given[0];
    if (type_is(a->type, CLASS_COMPLEX))
        calculator_fail(call->c, "%s needs real numbers", call->function->name);
    Datum *result = datum_cast(
        call->c, a,
        type_is_float(a->type) ? a->type : promoted_type(a, &(Datum){.type = TYPE_F16, .is_weak = a->is_weak}));
    for (int64_t i = 0, count = datum_size(a); i < count; i++)
        result->at[i] = number_in_type(call->c, result->type, call->function->of_real((double)creall(a->at[i])));
    return result;
}

static Datum *round_off(Call *call)
{
    return type_is_integer(call->given[0]->type) ? call->given[0] : map_real(call);
}

/* negative and abs, which keep the bits of a NaN. */
static Datum *change_sign(Call *call)
{
    const Datum *a = call->given[0];
    bool negates = call->function->op == DO_SUBTRACT, is_complex = type_is(a->type, CLASS_COMPLEX);
    Datum *result = datum_zeros(call->c, negates ? a->type : type_real_part(a->type), *a->dims);
    for (int64_t i = 0, count = datum_size(a); i < count; i++) {
        Number value = negates ? -a->at[i] : is_complex ? cabsl(a->at[i]) : fabsl(creall(a->at[i]));
        result->at[i] =
            a->is_weak && type_is_integer(a->type) ? creall(value) + 0 : number_in_type(call->c, result->type, value);
    }
    return result;
}

static Datum *invert(Call *call)
{
    Datum *a = call->given[0];
    return datum_combine(
        call->c, DO_XOR, a,
        datum_number(call->c, a->type == TYPE_PRED ? TYPE_PRED : TYPE_S64, a->type == TYPE_PRED ? 1 : -1));
}

static Datum *is_nan(Call *call)
{
    return datum_combine(call->c, DO_DIFFER, call->given[0], call->given[0]);
}

static Datum *where(Call *call)
{
    Calculator *c = call->c;
    Datum *yes = datum_array(c, call->given[1]), *no = datum_array(c, call->given[2]);
    ElementType type = promoted_type(yes, no);
    Dims dims = common_dims(c, *call->given[0]->dims, common_dims(c, *yes->dims, *no->dims));
    const Datum *condition = filled(c, dims, call->given[0], TYPE_PRED);
    yes = filled(c, dims, yes, type), no = filled(c, dims, no, type);
    for (int64_t i = 0, count = datum_size(yes); i < count; i++)
        yes->at[i] = integer_at(condition, i) ? yes->at[i] : no->at[i];
    return yes;
}

/* Sums and products are taken in the widest type of their class, and rounded once. */
static Datum *reduce(Call *call)
{
    Calculator *c = call->c;
    Arithmetic op = call->function->op;
    Datum *a = call->given[0];
    Dims dims = *a->dims, axes = call->given[1] ? axes_of(c, call->given[1], dims.count) : dims_range(0, dims.count);
    Dims kept = dims_complement(axes, dims.count);
    int64_t length = dims_product(dims_select(dims, axes));
    bool picks = op == DO_MAXIMUM || op == DO_MINIMUM,
         is_whole = type_is(a->type, CLASS_PRED | CLASS_SIGNED | CLASS_UNSIGNED);
    ElementType wide = type_is(a->type, CLASS_UNSIGNED) ? TYPE_U64
                       : is_whole                       ? TYPE_S64
                       : type_is_float(a->type)         ? TYPE_F64
                                                        : TYPE_C128;
    if (picks && !length)
        calculator_fail(c, "there is no %s of nothing", call->function->name);
    for (int i = 0; i < axes.count; i++)
        dims.at[axes.at[i]] = 1;
    bool keeps_dims = call->given[2] && datum_integer(c, call->given[2]);
    Datum *rows = datum_transpose(c, a, dims_join(kept, axes)),
          *totals = datum_zeros(c, wide, keeps_dims ? dims : dims_select(dims, kept));
    for (int64_t i = 0, count = datum_size(totals); i < count; i++) {
        totals->at[i] = picks ? rows->at[i * length] : op == DO_MULTIPLY;
        for (int64_t k = 0; k < length; k++)
            totals->at[i] = number_combine(c, op, wide, totals->at[i], rows->at[i * length + k]);
    }
    return datum_cast(c, totals, is_whole && !picks ? wide : a->type);
}

/* NaN goes last, and equal keys keep their order, which is in the imaginary part. */
static int compare_keys(const void *first, const void *second)
{
    Number a = *(const Number *)first, b = *(const Number *)second;
    int order = (creall(a) > creall(b)) - (creall(a) < creall(b)) + !isnan(creall(b)) - !isnan(creall(a));
    return order ? order : (cimagl(a) > cimagl(b)) - (cimagl(a) < cimagl(b));
}

static Datum *sort(Call *call)
{
    Calculator *c = call->c;
    Datum *a = call->given[0];
    int rank = a->dims->count, axis = axis_of(c, call->given[1], -1, rank);
    if (type_is(a->type, CLASS_COMPLEX))
        calculator_fail(c, "%s needs real numbers", call->function->name);
    Dims order = dims_join(dims_complement(DIMS(axis), rank), DIMS(axis));
    Datum *rows = datum_transpose(c, a, order);
    int64_t length = a->dims->at[axis], count = datum_size(a);
    bool gives_places = call->function->name[0] == 'a';
    for (int64_t i = 0; i < count; i++)
        rows->at[i] = CMPLXL(creall(rows->at[i]), (long double)(i % length));
    for (int64_t i = 0; i < count; i += length)
        qsort(rows->at + i, (size_t)length, sizeof(Number), compare_keys);
    for (int64_t i = 0; i < count; i++)
        rows->at[i] = gives_places ? cimagl(rows->at[i]) : creall(rows->at[i]);
    rows->type = gives_places ? TYPE_S64 : a->type;
    return datum_transpose(c, rows, dims_invert(order));
}

static Datum *convolve(Call *call)
{
    Calculator *c = call->c;
    Datum *a = call->given[0], *v = datum_array(c, call->given[1]);
    if (a->dims->count != 1 || v->dims->count != 1 || !datum_size(v))
        calculator_fail(c, "convolve takes two lists");
    int64_t length = datum_size(a), width = datum_size(v), count = length + width - 1;
    Datum *shifted = datum_zeros(c, v->type, DIMS(length, count));
    datum_put(c, shifted, strided_places(c, DIMS(length, width), DIMS(count + 1, 1), 0), v);
    return datum_combine(c, DO_MATMUL, a, shifted);
}

static Datum *reshape(Call *call)
{
    Dims dims = integers_of(call->c, call->given[1]);
    int open = dims_find(dims, -1);
    if (open >= 0) {
        dims.at[open] = 1;
        dims.at[open] = datum_size(call->given[0]) / max_of(datum_size(datum_zeros(call->c, TYPE_PRED, dims)), 1);
    }
    return datum_reshape(call->c, call->given[0], dims);
}

static Datum *ravel(Call *call)
{
    return flattened(call->c, call->given[0]);
}

static Datum *transpose(Call *call)
{
    int rank = call->given[0]->dims->count;
    Dims order = call->given[1] ? axes_of(call->c, call->given[1], rank) : NO_DIMS;
    for (int i = order.count ? -1 : rank - 1; i >= 0; i--)
        dims_push(&order, i);
    return datum_transpose(call->c, call->given[0], order);
}

static Datum *broadcast_to(Call *call)
{
    return filled(call->c, integers_of(call->c, call->given[1]), call->given[0], call->given[0]->type);
}

static Datum *join(Calculator *c, Data pieces, int axis)
{
    Dims dims = *pieces.at[0]->dims;
    Datum common = {.type = pieces.at[0]->type};
    dims.at[axis] = 0;
    for (int i = 0; i < pieces.count; i++) {
        Dims own = *pieces.at[i]->dims;
        own.at[axis] = dims.at[axis] += own.at[axis];
        if (!dims_equal(own, dims))
            calculator_fail(c, "these arrays differ in shape");
        common.type = promoted_type(&common, pieces.at[i]);
    }
    Datum *whole = datum_zeros(c, common.type, dims);
    Dims strides = dims_row_major_strides(dims);
    for (int64_t i = 0, start = 0; i < pieces.count; start += pieces.at[i++]->dims->at[axis])
        datum_put(c, whole, strided_places(c, *pieces.at[i]->dims, strides, start * strides.at[axis]), pieces.at[i]);
    return whole;
}

static Datum *concatenate(Call *call)
{
    Data given = datum_items(call->c, call->given[0]), pieces = {0};
    for (int i = 0; i < given.count; i++)
        VEC_PUSH(call->c->arena, &pieces, datum_array(call->c, given.at[i]));
    return join(call->c, pieces, axis_of(call->c, call->given[1], 0, pieces.count ? pieces.at[0]->dims->count : 0));
}

static Datum *stack(Call *call)
{
    int rank = call->given[0]->dims->count, axis = axis_of(call->c, call->given[1], 0, rank);
    Dims order = dims_join(dims_join(dims_range(1, axis), DIMS(0)), dims_range(axis + 1, rank - axis - 1));
    return datum_transpose(call->c, call->given[0], order);
}

static Datum *pad(Call *call)
{
    Calculator *c = call->c;
    Datum *a = call->given[0];
    Dims dims = *a->dims;
    const Datum *widths = filled(c, DIMS(dims.count, 2), call->given[1], TYPE_U32);
    if (call->given[2] && (call->given[2]->kind != DATUM_STRING || strcmp(call->given[2]->text, "constant") != 0))
        calculator_fail(c, "pad has only the mode \"constant\"");
    for (int64_t i = 0; i < dims.count; i++)
        dims.at[i] += integer_at(widths, 2 * i) + integer_at(widths, 2 * i + 1);
    Datum *value = call->given[3] ? filled(c, NO_DIMS, call->given[3], a->type) : datum_number(c, TYPE_S64, 0);
    Datum *whole = filled(c, dims, value, a->type);
    Dims strides = dims_row_major_strides(dims);
    int64_t start = 0;
    for (int64_t i = 0; i < dims.count; i++)
        start += integer_at(widths, 2 * i) * strides.at[i];
    datum_put(c, whole, strided_places(c, *a->dims, strides, start), a);
    return whole;
}

/* `positions` along one axis, which broadcast against the array's others. */
static Datum *pick_along(Calculator *c, const Datum *a, Datum *positions, int axis)
{
    Dims dims = *a->dims, strides = dims_row_major_strides(dims);
    Datum *offsets = datum_cast(c, positions, TYPE_S64);
    if (offsets->dims->count != dims.count)
        calculator_fail(c, "the indices need as many axes as the array");
    for (int64_t i = 0, count = datum_size(offsets); i < count; i++)
        offsets->at[i] = (long double)(checked_position(c, integer_at(offsets, i), dims.at[axis]) * strides.at[axis]);
    dims.at[axis] = 1;
    return datum_pick(c, a, datum_combine(c, DO_ADD, strided_places(c, dims, strides, 0), offsets));
}

static Datum *take_along_axis(Call *call)
{
    return pick_along(call->c, call->given[0], call->given[1],
                      axis_of(call->c, call->given[2], -1, call->given[0]->dims->count));
}

static Datum *roll(Call *call)
{
    Calculator *c = call->c;
    Datum *a = call->given[2] ? call->given[0] : flattened(c, call->given[0]);
    int axis = axis_of(c, call->given[2], 0, a->dims->count);
    Dims dims = dims_filled(a->dims->count, 1);
    dims.at[axis] = a->dims->at[axis];
    Datum *moved = strided_places(c, dims, dims_filled(dims.count, 1), -datum_integer(c, call->given[1]));
    moved = datum_combine(c, DO_MODULO, moved, datum_number(c, TYPE_S64, (long double)dims.at[axis]));
    return datum_reshape(c, pick_along(c, a, moved, axis), *call->given[0]->dims);
}

/* clang-format off */
static const Function functions[] = {
    {"near", "a tolerance", near, .is_bare = true},
    {"ramp", "*shape", ramp, .is_bare = true},
    {"noise", "*shape", noise, .is_bare = true},
    {"complex", "real imag", make_complex, .is_bare = true},
    {"range", "start ?stop ?step", range, .is_bare = true},
    {"abs", "a", change_sign, DO_MAXIMUM, .is_bare = true},
    {"arange", "start ?stop ?step ?dtype", .run = range},
    {"array", "object ?dtype", .run = convert},
    {"asarray", "object ?dtype", .run = convert},
    {"astype", "object dtype", .run = convert},
    {"copy", "a", .run = convert},
    {"view", "a dtype", .run = view},
    {"full", "shape fill_value ?dtype", .run = full},
    {"zeros", "shape ?dtype", .run = uniform},
    {"ones", "shape ?dtype", .run = uniform},
    {"zeros_like", "a ?dtype", .run = uniform},
    {"ones_like", "a ?dtype", .run = uniform},
    {"negative", "a", change_sign, .op = DO_SUBTRACT},
    {"invert", "a", .run = invert},
    {"isnan", "a", .run = is_nan},
    {"where", "a x y", .run = where},
    {"maximum", "x y", combine, .op = DO_MAXIMUM},
    {"minimum", "x y", combine, .op = DO_MINIMUM},
    {"fmod", "x y", combine, .op = DO_REMAINDER},
    {"matmul", "x y", combine, .op = DO_MATMUL},
    {"convolve", "a v", .run = convolve},
    {"sqrt", "a", map_real, .of_real = sqrt},
    {"exp", "a", map_real, .of_real = exp},
    {"log", "a", map_real, .of_real = log},
    {"sin", "a", map_real, .of_real = sin},
    {"cos", "a", map_real, .of_real = cos},
    {"tanh", "a", map_real, .of_real = tanh},
    {"floor", "a", round_off, .of_real = floor},
    {"ceil", "a", round_off, .of_real = ceil},
    {"trunc", "a", round_off, .of_real = trunc},
    {"round", "a", round_off, .of_real = nearbyint},
    {"sum", "a ?axis ?keepdims", reduce, .op = DO_ADD},
    {"prod", "a ?axis ?keepdims", reduce, .op = DO_MULTIPLY},
    {"max", "a ?axis ?keepdims", reduce, .op = DO_MAXIMUM},
    {"min", "a ?axis ?keepdims", reduce, .op = DO_MINIMUM},
    {"sort", "a ?axis ?kind", .run = sort},
    {"argsort", "a ?axis ?kind", .run = sort},
    {"reshape", "a *shape", .run = reshape},
    {"ravel", "a", .run = ravel},
    {"transpose", "a *axes", .run = transpose},
    {"broadcast_to", "a shape", .run = broadcast_to},
    {"concatenate", "arrays ?axis", .run = concatenate},
    {"stack", "a ?axis", .run = stack},
    {"pad", "a pad_width ?mode ?constant_values", .run = pad},
    {"roll", "a shift ?axis", .run = roll},
    {"take_along_axis", "a indices ?axis", .run = take_along_axis},
};
/* clang-format on */

static const Function *find_function(const char *name)
{
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

/* A type is a function with no name. */
static Datum *function_datum(Calculator *c, const char *name, ElementType type)
{
    Datum *function = datum_create(c, DATUM_FUNCTION);
    function->text = name;
    function->type = type;
    return function;
}

Datum *datum_named(Calculator *c, const char *name, bool is_in_numpy)
{
    static const struct {
        const char *name;
        ElementType type;
        double value;
    } constants[] = {{"inf", TYPE_F64, INFINITY},
                     {"nan", TYPE_F64, NAN},
                     {"pi", TYPE_F64, M_PI},
                     {"True", TYPE_PRED, 1},
                     {"False", TYPE_PRED, 0}};
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (strcmp(constants[i].name, name) == 0)
            return datum_number(c, constants[i].type, constants[i].value);
    if (strcmp(name, is_in_numpy ? "newaxis" : "None") == 0)
        return datum_create(c, DATUM_NONE);
    const Function *function = find_function(name);
    if (function ? is_in_numpy || function->is_bare : strcmp(name, "np") == 0)
        return function_datum(c, name, TYPE_COUNT);
    ElementType type = type_called(name);
    bool is_type =
        is_in_numpy ? type != TYPE_COUNT : type_from_name(name, strlen(name), &type) && !type_is(type, CLASS_OTHER);
    return is_type ? function_datum(c, NULL, type) : NULL;
}

Datum *datum_attribute(Calculator *c, Datum *owner, const char *name)
{
    if (owner->kind == DATUM_FUNCTION && owner->text && strcmp(owner->text, "np") == 0)
        return datum_named(c, name, true);
    if (owner->kind != DATUM_ARRAY)
        return NULL;
    if (strcmp(name, "T") == 0)
        return transpose(&(Call){c, .given = {owner}});
    if (strcmp(name, "dtype") == 0)
        return function_datum(c, NULL, owner->type);
    Datum *result = find_function(name) ? function_datum(c, name, TYPE_COUNT) : NULL;
    if (result)
        VEC_PUSH(c->arena, &result->items, owner);
    else if (strcmp(name, "shape") == 0 && (result = datum_create(c, DATUM_TUPLE)))
        for (int i = 0; i < owner->dims->count; i++)
            VEC_PUSH(c->arena, &result->items, datum_number(c, TYPE_S64, (long double)owner->dims->at[i]));
    return result;
}

/* Takes the next argument that has no keyword, or else the one with this. The rest close up. */
static Datum *take_argument(Data *arguments, Cursor keyword)
{
    for (int i = 0; i < arguments->count; i++) {
        Datum *argument = arguments->at[i];
        if (argument->keyword && !cursor_equals(keyword, argument->keyword))
            continue;
        memmove(arguments->at + i, arguments->at + i + 1, sizeof(Datum *) * (size_t)(--arguments->count - i));
        return argument;
    }
    return NULL;
}

static void bind_arguments(Call *call, Data arguments)
{
    Calculator *c = call->c;
    Cursor parameters = cursor_of(call->function->parameters);
    for (Datum **given = call->given; cursor_peek(&parameters); given++) {
        bool is_optional = cursor_take(&parameters, "?"), takes_rest = cursor_take(&parameters, "*");
        Cursor name = cursor_word(&parameters, "_");
        *given = takes_rest ? datum_create(c, DATUM_TUPLE) : take_argument(&arguments, name);
        for (Datum *next; takes_rest && (next = take_argument(&arguments, name));)
            VEC_PUSH(c->arena, &(*given)->items, next);
        if (*given && (*given)->kind == DATUM_NONE)
            *given = NULL;
        if (!*given && !is_optional)
            calculator_fail(c, "%s takes: %s", call->function->name, call->function->parameters);
        if (*given && cursor_equals(name, "a"))
            *given = datum_array(c, *given);
    }
    if (arguments.count)
        calculator_fail(c, "%s takes only: %s", call->function->name, call->function->parameters);
}

Datum *datum_call(Calculator *c, const Datum *function, Data arguments)
{
    bool is_function = function->kind == DATUM_FUNCTION;
    if (is_function && !function->text && arguments.count == 1)
        return datum_cast(c, arguments.at[0], function->type);
    Call call = {c, is_function && function->text ? find_function(function->text) : NULL, .given = {NULL}};
    if (!call.function)
        calculator_fail(c, "this cannot be called with %d arguments", arguments.count);
    Data all = {0};
    for (int i = 0; i < function->items.count + arguments.count; i++)
        VEC_PUSH(c->arena, &all,
                 i < function->items.count ? function->items.at[i] : arguments.at[i - function->items.count]);
    bind_arguments(&call, all);
    return call.function->run(&call);
}
