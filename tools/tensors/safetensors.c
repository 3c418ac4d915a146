/* Writing safetensors. */
#include "tools/tensors/formats.h"

#include <jansson.h>
#include <string.h>

#include "support/bytes.h"
#include "support/integer.h"

enum { WIDEST_ELEMENT = 8 };

bool is_safetensors_path(const char *path)
{
    const char *ending = path ? strrchr(path, '.') : NULL;
    return ending && strcmp(ending, ".safetensors") == 0;
}

bool safetensors_can_hold(Arrays arrays, Diag *diag)
{
    for (int i = 0; i < arrays.count; i++)
        if (!safetensors_types[arrays.at[i].type])
            return diag_error(diag, NO_LOCATION, "safetensors has no type for result %d, which is %s: write a .npz", i,
                              type_name(arrays.at[i].type));
        else if (dims_product(arrays.at[i].dims) * type_bits(arrays.at[i].type) % 8)
            return diag_error(diag, NO_LOCATION,
                              "safetensors cannot hold result %d, which ends inside a byte: write a .npz", i);
    return true;
}

static void write_elements(OutputFile *file, const Array *array, const char *elements)
{
    enum { CHUNK = 1 << 16 };
    if (!type_is_sub_byte(array->type)) {
        output_write(file, elements, (size_t)array_bytes(array));
        return;
    }
    char packed[CHUNK / 2];
    for (int64_t left = dims_product(array->dims), count; left; left -= count, elements += count) {
        count = min_of(left, CHUNK);
        pack_elements(array->type, count, elements, packed);
        output_write(file, packed, (size_t)packed_bytes(array->type, count));
    }
}

/* The format allows no gaps, so wider types go first to keep every array aligned. */
void safetensors_write(OutputFile *file, Arrays arrays, void *const *data)
{
    Arena arena = {0};
    Writer header = {.arena = &arena};
    VEC(int) order = {0};
    for (int width = WIDEST_ELEMENT; width; width /= 2)
        for (int i = 0; i < arrays.count; i++)
            if (type_bytes(arrays.at[i].type) == width)
                VEC_PUSH(&arena, &order, i);
    json_t *entries = json_object();
    json_int_t end = 0;
    for (int i = 0; i < order.count; i++) {
        const Array *array = &arrays.at[order.at[i]];
        json_t *shape = json_array();
        for (int j = 0; j < array->dims.count; j++)
            json_array_append_new(shape, json_integer(array->dims.at[j]));
        json_int_t begin = end;
        end += array_device_bytes(array);
        json_object_set_new_nocheck(entries, array->name,
                                    json_pack("{s:s, s:o, s:[II]}", "dtype", safetensors_types[array->type], "shape",
                                              shape, "data_offsets", begin, end));
    }
    size_t length = json_dumpb(entries, NULL, 0, JSON_COMPACT),
           padded = (size_t)round_up((int64_t)length, WIDEST_ELEMENT);
    write_little(&header, padded, SAFETENSORS_LENGTH_BYTES);
    writer_format(&header, "%*s", (int)padded, "");
    json_dumpb(entries, header.data + SAFETENSORS_LENGTH_BYTES, length, JSON_COMPACT);
    json_decref(entries);
    output_write(file, header.data, header.length);
    for (int i = 0; i < order.count; i++)
        write_elements(file, &arrays.at[order.at[i]], data[order.at[i]]);
    arena_release(&arena);
}
