/* Moving elements: subscripts, broadcasts and transposes. */
#include "tools/regress/values/calculator.h"

#include <inttypes.h>
#include <string.h>

#include "support/integer.h"

Datum *strided_places(Calculator *c, Dims dims, Dims strides, int64_t start)
{
    Datum *places = datum_zeros(c, TYPE_S64, dims);
    for (int64_t i = 0, count = datum_size(places); i < count; i++) {
        int64_t place = start, rest = i;
        for (int d = dims.count - 1; d >= 0; rest /= dims.at[d--])
            place += rest % dims.at[d] * strides.at[d];
        places->at[i] = (long double)place;
    }
    return places;
}

Datum *datum_pick(Calculator *c, const Datum *array, const Datum *places)
{
    Datum *picked = datum_zeros(c, array->type, *places->dims);
    for (int64_t i = 0, count = datum_size(places); i < count; i++)
        picked->at[i] = array->at[integer_at(places, i)];
    return picked;
}

void datum_put(Calculator *c, Datum *array, const Datum *places, Datum *values)
{
    values = datum_broadcast(c, datum_cast(c, values, array->type), *places->dims);
    for (int64_t i = 0, count = datum_size(places); i < count; i++)
        array->at[integer_at(places, i)] = values->at[i];
}

Datum *datum_reshape(Calculator *c, const Datum *array, Dims dims)
{
    Datum *result = datum_zeros(c, array->type, dims);
    if (datum_size(result) != datum_size(array))
        calculator_fail(c, "%" PRId64 " elements do not make the shape [%s]", datum_size(array),
                        dims_text(c->arena, dims));
    memcpy(result->at, array->at, sizeof(Number) * (size_t)datum_size(array));
    return result;
}

Datum *datum_transpose(Calculator *c, const Datum *array, Dims order)
{
    if (!dims_equal(dims_sorted(order), dims_range(0, array->dims->count)))
        calculator_fail(c, "each axis must be named once");
    Dims strides = dims_select(dims_row_major_strides(*array->dims), order);
    return datum_pick(c, array, strided_places(c, dims_select(*array->dims, order), strides, 0));
}

Dims common_dims(Calculator *c, Dims a, Dims b)
{
    if (a.count < b.count)
        return common_dims(c, b, a);
    Dims dims = a;
    for (int i = 0; i < b.count; i++) {
        int64_t *size = &dims.at[a.count - b.count + i];
        if (*size != b.at[i] && *size != 1 && b.at[i] != 1)
            calculator_fail(c, "the shapes [%s] and [%s] do not broadcast", dims_text(c->arena, a),
                            dims_text(c->arena, b));
        *size = *size == 1 ? b.at[i] : *size;
    }
    return dims;
}

Datum *datum_broadcast(Calculator *c, Datum *array, Dims dims)
{
    Dims own = *array->dims, strides = dims_row_major_strides(own);
    if (dims_equal(own, dims))
        return array;
    if (!dims_equal(common_dims(c, dims, own), dims))
        calculator_fail(c, "the shape [%s] does not fit [%s]", dims_text(c->arena, own), dims_text(c->arena, dims));
    for (int i = 0; i < own.count; i++)
        strides.at[i] *= own.at[i] != 1;
    return datum_pick(c, array, strided_places(c, dims, dims_join(dims_filled(dims.count - own.count, 0), strides), 0));
}

int64_t checked_position(Calculator *c, int64_t position, int64_t size)
{
    if (position < -size || position >= size)
        calculator_fail(c, "%" PRId64 " is out of range for a size of %" PRId64, position, size);
    return position < 0 ? position + size : position;
}

/* The places of a subscript, as its parts are read. */
typedef struct {
    Dims dims, strides;
    int64_t start;
    Datum *offsets; /* of the integers and arrays among the parts, broadcast together; or NULL */
    int before;     /* how many of `dims` come before theirs */
} Selection;

static void add_axis(Calculator *c, Selection *s, int64_t size, int64_t stride)
{
    if (s->dims.count == MAX_INPUT_RANK)
        calculator_fail(c, "an array has at most %d dimensions", MAX_INPUT_RANK);
    dims_push(&s->dims, size);
    dims_push(&s->strides, stride);
}

static int64_t slice_end(Calculator *c, Datum *given, int64_t size, int64_t step, int64_t otherwise)
{
    if (given->kind == DATUM_NONE)
        return otherwise;
    int64_t end = datum_integer(c, given);
    return min_of(max_of(end < 0 ? end + size : end, -(step < 0)), size - (step < 0));
}

static void select_slice(Calculator *c, Selection *s, Datum *const *ends, int64_t size, int64_t stride)
{
    int64_t step = ends[2]->kind == DATUM_NONE ? 1 : datum_integer(c, ends[2]);
    if (!step)
        calculator_fail(c, "a step cannot be zero");
    int64_t start = slice_end(c, ends[0], size, step, step < 0 ? size - 1 : 0);
    int64_t stop = slice_end(c, ends[1], size, step, step < 0 ? -1 : size);
    add_axis(c, s, ceiling_divide(max_of(step < 0 ? start - stop : stop - start, 0), step < 0 ? -step : step),
             step * stride);
    s->start += start * stride;
}

static Datum *true_places(Calculator *c, const Datum *mask)
{
    int64_t count = 0, size = datum_size(mask);
    for (int64_t i = 0; i < size; i++)
        count += integer_at(mask, i);
    Datum *places = datum_zeros(c, TYPE_S64, DIMS(count));
    for (int64_t i = size - 1; i >= 0; i--)
        if (integer_at(mask, i))
            places->at[--count] = (long double)i;
    return places;
}

/* As in NumPy, the axes of index arrays go first if a slice parts them. */
static void select_positions(Calculator *c, Selection *s, Datum *part, int64_t size, int64_t stride)
{
    part = datum_array(c, part);
    if (!type_is_integer(part->type) && datum_size(part))
        calculator_fail(c, "an index must be integers, or the only one and a mask of the array's shape");
    Datum *offsets = datum_cast(c, part, TYPE_S64);
    for (int64_t i = 0, count = datum_size(offsets); i < count; i++)
        offsets->at[i] = (long double)(checked_position(c, integer_at(offsets, i), size) * stride);
    s->before = !s->offsets || s->before == s->dims.count ? s->dims.count : 0;
    s->offsets = s->offsets ? datum_combine(c, DO_ADD, s->offsets, offsets) : offsets;
}

static Datum *selected_places(Calculator *c, const Selection *s)
{
    if (!s->offsets)
        return strided_places(c, s->dims, s->strides, s->start);
    Dims own = *s->offsets->dims;
    if (own.count + s->dims.count > MAX_INPUT_RANK)
        calculator_fail(c, "an array has at most %d dimensions", MAX_INPUT_RANK);
    Dims first = dims_range(0, s->before), last = dims_range(s->before, s->dims.count - s->before);
    Dims dims = dims_join(dims_join(dims_select(s->dims, first), own), dims_select(s->dims, last));
    Dims strides =
        dims_join(dims_join(dims_select(s->strides, first), dims_filled(own.count, 0)), dims_select(s->strides, last));
    return datum_combine(c, DO_ADD, strided_places(c, dims, strides, s->start),
                         datum_reshape(c, s->offsets, dims_join(own, dims_filled(last.count, 1))));
}

Datum *subscript_places(Calculator *c, Dims dims, Datum *index)
{
    if (index->kind == DATUM_ARRAY && index->type == TYPE_PRED && dims_equal(*index->dims, dims))
        return true_places(c, index);
    Data parts = index->kind == DATUM_TUPLE ? index->items : (Data){&index, 1, 1};
    Dims strides = dims_row_major_strides(dims);
    Selection s = {0};
    int axis = 0, unnamed = dims.count;
    for (int i = 0; i < parts.count; i++)
        unnamed -= parts.at[i]->kind != DATUM_NONE && parts.at[i]->kind != DATUM_ELLIPSIS;
    if (unnamed < 0)
        calculator_fail(c, "too many indices for the shape [%s]", dims_text(c->arena, dims));
    for (int i = 0; i <= parts.count; i++) {
        DatumKind kind = i < parts.count ? parts.at[i]->kind : DATUM_ELLIPSIS;
        for (; kind == DATUM_ELLIPSIS && unnamed; unnamed--, axis++)
            add_axis(c, &s, dims.at[axis], strides.at[axis]);
        if (kind == DATUM_NONE)
            add_axis(c, &s, 1, 0);
        else if (kind == DATUM_SLICE)
            select_slice(c, &s, parts.at[i]->items.at, dims.at[axis], strides.at[axis]), axis++;
        else if (kind != DATUM_ELLIPSIS)
            select_positions(c, &s, parts.at[i], dims.at[axis], strides.at[axis]), axis++;
    }
    return selected_places(c, &s);
}

Datum *datum_subscript(Calculator *c, Datum *datum, Datum *index)
{
    if (!datum_is_sequence(datum)) {
        datum = datum_array(c, datum);
        return datum_pick(c, datum, subscript_places(c, *datum->dims, index));
    }
    const Datum *places = subscript_places(c, DIMS(datum->items.count), index);
    if (!places->dims->count)
        return datum->items.at[integer_at(places, 0)];
    Datum *part = datum_create(c, datum->kind);
    for (int64_t i = 0; i < datum_size(places); i++)
        VEC_PUSH(c->arena, &part->items, datum->items.at[integer_at(places, i)]);
    return part;
}

Data datum_items(Calculator *c, Datum *datum)
{
    if (datum_is_sequence(datum))
        return datum->items;
    if (datum->kind != DATUM_ARRAY || !datum->dims->count)
        calculator_fail(c, "expected a list or an array");
    Data rows = {0};
    for (int64_t i = 0; i < datum->dims->at[0]; i++)
        VEC_PUSH(c->arena, &rows, datum_subscript(c, datum, datum_number(c, TYPE_S64, (long double)i)));
    return rows;
}
