/* Functions that compute. */
#include "tools/regress/values/function.h"

#include <math.h>
#include <stdlib.h>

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
    const Datum *condition = datum_filled(c, dims, call->given[0], TYPE_PRED);
    yes = datum_filled(c, dims, yes, type), no = datum_filled(c, dims, no, type);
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
    Dims dims = *a->dims,
         axes = call->given[1] ? argument_axes(c, call->given[1], dims.count) : dims_range(0, dims.count);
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
    int rank = a->dims->count, axis = argument_axis(c, call->given[1], -1, rank);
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

/* clang-format off */
const Function computing_functions[] = {
    {"abs", "a", change_sign, DO_MAXIMUM, .is_bare = true},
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
    {0},
};
/* clang-format on */
