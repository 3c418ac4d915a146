/* Functions that move elements. */
#include "tools/regress/values/function.h"

#include <string.h>

#include "support/integer.h"

static Datum *flattened(Calculator *c, const Datum *array)
{
    return datum_reshape(c, array, DIMS(datum_size(array)));
}

static Datum *reshape(Call *call)
{
    Dims dims = argument_integers(call->c, call->given[1]);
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
    Dims order = call->given[1] ? argument_axes(call->c, call->given[1], rank) : NO_DIMS;
    for (int i = order.count ? -1 : rank - 1; i >= 0; i--)
        dims_push(&order, i);
    return datum_transpose(call->c, call->given[0], order);
}

static Datum *broadcast_to(Call *call)
{
    return datum_filled(call->c, argument_integers(call->c, call->given[1]), call->given[0], call->given[0]->type);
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
    if (!pieces.count)
        calculator_fail(call->c, "there is nothing to concatenate");
    return join(call->c, pieces, argument_axis(call->c, call->given[1], 0, pieces.at[0]->dims->count));
}

static Datum *stack(Call *call)
{
    int rank = call->given[0]->dims->count, axis = argument_axis(call->c, call->given[1], 0, rank);
    Dims order = dims_join(dims_join(dims_range(1, axis), DIMS(0)), dims_range(axis + 1, rank - axis - 1));
    return datum_transpose(call->c, call->given[0], order);
}

static Datum *pad(Call *call)
{
    Calculator *c = call->c;
    Datum *a = call->given[0];
    Dims dims = *a->dims;
    const Datum *widths = datum_filled(c, DIMS(dims.count, 2), call->given[1], TYPE_U32);
    if (call->given[2] && (call->given[2]->kind != DATUM_STRING || strcmp(call->given[2]->text, "constant") != 0))
        calculator_fail(c, "pad has only the mode \"constant\"");
    for (int64_t i = 0; i < dims.count; i++)
        dims.at[i] += integer_at(widths, 2 * i) + integer_at(widths, 2 * i + 1);
    Datum *value = call->given[3] ? datum_filled(c, NO_DIMS, call->given[3], a->type) : datum_number(c, TYPE_S64, 0);
    Datum *whole = datum_filled(c, dims, value, a->type);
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
                      argument_axis(call->c, call->given[2], -1, call->given[0]->dims->count));
}

static Datum *roll(Call *call)
{
    Calculator *c = call->c;
    Datum *a = call->given[2] ? call->given[0] : flattened(c, call->given[0]);
    int axis = argument_axis(c, call->given[2], 0, a->dims->count);
    Dims dims = dims_filled(a->dims->count, 1);
    dims.at[axis] = a->dims->at[axis];
    Datum *moved = strided_places(c, dims, dims_filled(dims.count, 1), -datum_integer(c, call->given[1]));
    moved = datum_combine(c, DO_MODULO, moved, datum_number(c, TYPE_S64, (long double)dims.at[axis]));
    return datum_reshape(c, pick_along(c, a, moved, axis), *call->given[0]->dims);
}

/* clang-format off */
const Function moving_functions[] = {
    {"reshape", "a *shape", .run = reshape},
    {"ravel", "a", .run = ravel},
    {"transpose", "a *axes", .run = transpose},
    {"broadcast_to", "a shape", .run = broadcast_to},
    {"concatenate", "arrays ?axis", .run = concatenate},
    {"stack", "a ?axis", .run = stack},
    {"pad", "a pad_width ?mode ?constant_values", .run = pad},
    {"roll", "a shift ?axis", .run = roll},
    {"take_along_axis", "a indices ?axis", .run = take_along_axis},
    {0},
};
/* clang-format on */
