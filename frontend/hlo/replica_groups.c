/* Groups of devices in each of XLA's three notations, expanded to lists. */
#include <assert.h>
#include <string.h>

#include "frontend/hlo/syntax.h"

typedef VEC(int64_t) Ids;

/* An axis of a mesh, or a part of one: a run of `size` positions in the mesh, `stride` apart. */
typedef struct {
    const char *name;
    int64_t size, stride;
} Axis;

typedef struct {
    int count;
    Axis at[MAX_INPUT_RANK];
} Axes;

static bool is_device_count(Dims sizes)
{
    return shape_size_is_legal(TYPE_S8, sizes) && dims_product(sizes) >= 1 && dims_product(sizes) <= MAX_GROUP_IDS;
}

/* `0,1,2` and the closing bracket. */
static bool read_ids(HloParser *parser, Cursor *text, const char *closer, Ids *ids)
{
    for (bool first = true; !cursor_take(text, closer); first = false) {
        int64_t id;
        if ((!first && !cursor_take(text, ",")) || !cursor_integer(text, &id))
            return false;
        VEC_PUSH(&parser->scratch, ids, id);
    }
    return true;
}

/* `{{0,1},{2,3}}`, after the first brace. */
static bool read_listed(HloParser *parser, Cursor *text, Table *groups)
{
    Ids ids = {0};
    for (; !cursor_take(text, "}"); groups->rows++) {
        if ((groups->rows && !cursor_take(text, ",")) || !cursor_take(text, "{"))
            return false;
        const char *start = text->at - 1;
        if (!read_ids(parser, text, "}", &ids))
            return false;
        if (!groups->rows)
            groups->columns = ids.count;
        if (ids.count != (int64_t)(groups->rows + 1) * groups->columns)
            return diag_error(parser->diag, location_of(parser, (Cursor){start, text->at}),
                              "every group must have the same size, and the first has %d devices", groups->columns);
    }
    groups->rows = ids.count ? groups->rows : 0;
    groups->at = ids.at;
    return true;
}

/* The offset of the position-th element, in row-major order, of a strided array. */
static int64_t strided_offset(int64_t position, const Axes *axes)
{
    int64_t offset = 0;
    for (int i = axes->count - 1; i >= 0; i--) {
        assert(axes->at[i].size > 0);
        offset += position % axes->at[i].size * axes->at[i].stride;
        position /= axes->at[i].size;
    }
    return offset;
}

/* `[2,4]T(1,0)`: 0, 1, 2... in an array of those sizes, transposed. */
static bool read_iota(HloParser *parser, Cursor *text, Ids *ids)
{
    Dims sizes;
    if (!cursor_dims(text, "[]", &sizes) || !is_device_count(sizes))
        return false;
    Dims order = dims_range(0, sizes.count), strides = dims_row_major_strides(sizes);
    if (cursor_take(text, "T") &&
        (!cursor_dims(text, "()", &order) || !dims_equal(dims_sorted(order), dims_range(0, sizes.count))))
        return false;
    Axes axes = {.count = sizes.count};
    for (int i = 0; i < sizes.count; i++)
        axes.at[i] = (Axis){.size = sizes.at[order.at[i]], .stride = strides.at[order.at[i]]};
    for (int64_t i = 0, count = dims_product(sizes); i < count; i++)
        VEC_PUSH(&parser->scratch, ids, strided_offset(i, &axes));
    return true;
}

/* `[4,2]<=[2,4]T(1,0)` */
static bool read_iota_groups(HloParser *parser, Cursor *text, Table *groups)
{
    Dims sizes;
    Ids ids = {0};
    if (!cursor_dims(text, "[]", &sizes) || sizes.count != 2 || !is_device_count(sizes) || !cursor_take(text, "<=") ||
        !read_iota(parser, text, &ids))
        return false;
    *groups = (Table){(int)sizes.at[0], (int)sizes.at[1], ids.at};
    return ids.count == dims_product(sizes);
}

static const char *read_axis_name(HloParser *parser, Cursor *text)
{
    Writer name = {.arena = &parser->scratch};
    return cursor_string(text, &name) ? writer_text(&name) : NULL;
}

/* `['x'=2,'y'=4]`, then perhaps `, device_ids=(...)`. Gives the ids in the mesh's row-major order. */
static bool read_mesh(HloParser *parser, Cursor *text, Axes *mesh, Ids *ids)
{
    Dims sizes = {0};
    while (!cursor_take(text, "]")) {
        if (!cursor_take(text, sizes.count ? "," : "[") || sizes.count == MAX_INPUT_RANK ||
            !(mesh->at[mesh->count++].name = read_axis_name(parser, text)) || !cursor_take(text, "=") ||
            !cursor_integer(text, &sizes.at[sizes.count++]))
            return false;
    }
    if (!is_device_count(sizes))
        return false;
    for (int i = 0; i < sizes.count; i++)
        mesh->at[i] = (Axis){mesh->at[i].name, sizes.at[i], dims_row_major_strides(sizes).at[i]};
    if (!cursor_take(text, ",")) {
        for (int64_t id = 0; id < dims_product(sizes); id++)
            VEC_PUSH(&parser->scratch, ids, id);
        return true;
    }
    return cursor_take(text, "device_ids=(") &&
           (cursor_peek(text) == '[' ? read_iota(parser, text, ids) && cursor_take(text, ")")
                                     : read_ids(parser, text, ")", ids)) &&
           ids->count == dims_product(sizes);
}

/* `'x'`, or `'x':(2)4` for the factor of size 4 that has a factor of 2 before it. */
static bool read_axis(HloParser *parser, Cursor *text, const Axes *mesh, Axis *axis)
{
    const char *name = read_axis_name(parser, text);
    int found = 0;
    while (name && found < mesh->count && strcmp(mesh->at[found].name, name) != 0)
        found++;
    if (!name || found == mesh->count)
        return false;
    *axis = mesh->at[found];
    if (!cursor_take(text, ":"))
        return true;
    int64_t before, size;
    if (!cursor_take(text, "(") || !cursor_integer(text, &before) || !cursor_take(text, ")") ||
        !cursor_integer(text, &size) || !is_device_count(DIMS(before, size)) || axis->size % (before * size))
        return false;
    axis->stride *= axis->size / (before * size);
    axis->size = size;
    return true;
}

/* A mesh and `{'y'}`: the devices that differ only along those axes form a group. */
static bool read_mesh_groups(HloParser *parser, Cursor *text, Table *groups)
{
    Axes mesh = {0}, axes = {0};
    Ids ids = {0}, listed = {0};
    int64_t size = 1;
    if (!read_mesh(parser, text, &mesh, &ids) || !cursor_take(text, "{"))
        return false;
    while (!cursor_take(text, "}"))
        if ((axes.count && !cursor_take(text, ",")) || axes.count == MAX_INPUT_RANK ||
            !read_axis(parser, text, &mesh, &axes.at[axes.count]) || (size *= axes.at[axes.count++].size) > ids.count)
            return false;
    bool *taken = ARENA_ARRAY(&parser->scratch, bool, ids.count);
    for (int first = 0; first < ids.count; first++)
        for (int64_t member = taken[first] ? size : 0; member < size; member++) {
            int64_t position = first + strided_offset(member, &axes);
            if (position >= ids.count || taken[position])
                return false;
            taken[position] = true;
            VEC_PUSH(&parser->scratch, &listed, ids.at[position]);
        }
    *groups = (Table){(int)(listed.count / size), (int)size, listed.at};
    return true;
}

bool read_groups(HloParser *parser, Cursor *text, Table *groups)
{
    if (cursor_take(text, "{"))
        return read_listed(parser, text, groups);
    return cursor_take(text, "mesh") ? read_mesh_groups(parser, text, groups) : read_iota_groups(parser, text, groups);
}
