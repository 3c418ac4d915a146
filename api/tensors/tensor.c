#include "api/tensors/tensor.h"

#include <string.h>

/* Steps through the file's order, in which the first dimension varies fastest. */
static void copy_from_fortran_order(const Array *array, const char *from, char *to)
{
    Dims strides = dims_row_major_strides(array->dims), index = dims_filled(array->dims.count, 0);
    int64_t bytes = type_bytes(array->type);
    for (int64_t left = dims_product(array->dims), position = 0; left; left--, from += bytes) {
        memcpy(to + position * bytes, from, (size_t)bytes);
        for (int i = 0; i < index.count; i++) {
            position += strides.at[i];
            if (++index.at[i] < array->dims.at[i])
                break;
            position -= strides.at[i] * index.at[i];
            index.at[i] = 0;
        }
    }
}

static void swap_bytes(char *data, int64_t bytes, int width)
{
    for (char *word = data; word < data + bytes; word += width) {
        for (int i = 0; i < width / 2; i++) {
            char first = word[i];
            word[i] = word[width - 1 - i];
            word[width - 1 - i] = first;
        }
    }
}

/* NumPy takes any byte but 0 as true, and kernels take only 1. */
bool tensor_normalize(Arena *arena, Tensor *tensor, bool is_fortran_order, bool is_big_endian)
{
    const Array *array = &tensor->array;
    if (!is_fortran_order && !is_big_endian && array->type != TYPE_PRED)
        return true;
    int64_t bytes = array_bytes(array);
    char *copy = arena_try_allocate(arena, (size_t)bytes);
    if (!copy)
        return false;
    if (is_fortran_order)
        copy_from_fortran_order(array, tensor->data, copy);
    else
        memcpy(copy, tensor->data, (size_t)bytes);
    if (is_big_endian)
        swap_bytes(copy, bytes, type_bytes(type_real_part(array->type)));
    for (int64_t i = 0; array->type == TYPE_PRED && i < bytes; i++)
        copy[i] = (char)(copy[i] != 0);
    tensor->data = copy;
    return true;
}
