#include "tools/tensors/values.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/tensors/keys.h"
#include "ir/text/printers.h"
#include "support/arrays/element.h"
#include "tools/tensors/formats.h"

enum { RANDOM_INTEGERS = 8, SMALL_ARRAY = 32, SUMMARY_ELEMENTS = 6 };

bool inputs_add(Inputs *inputs, const char *path, Diag *diag)
{
    InputFile file;
    if (!input_open(&file, path, diag))
        return false;
    VEC_PUSH(&inputs->arena, &inputs->files, file);
    Bytes bytes = {file.data, (int64_t)file.size};
    if (is_npz(bytes))
        return npz_read(&inputs->arena, file.name, bytes, &inputs->tensors, diag);
    if (is_safetensors(bytes))
        return safetensors_read(&inputs->arena, file.name, bytes, &inputs->tensors, diag);
    if (!is_npy(bytes))
        return diag_error(diag, NO_LOCATION, "cannot read '%s': it is not a .npy, .npz or safetensors file", file.name);
    Tensor tensor;
    if (!npy_read(&inputs->arena, file.name, bytes, &tensor, diag))
        return false;
    VEC_PUSH(&inputs->arena, &inputs->tensors, tensor);
    return true;
}

void inputs_release(Inputs *inputs)
{
    for (int i = 0; i < inputs->files.count; i++)
        input_close(&inputs->files.at[i]);
    arena_release(&inputs->arena);
    *inputs = (Inputs){0};
}

bool inputs_check_unchanged(const Inputs *inputs, Diag *diag)
{
    for (int i = 0; i < inputs->files.count; i++)
        if (!input_check_unchanged(&inputs->files.at[i], diag))
            return false;
    return true;
}

/* The result that a saved array is for, or -1. One with no name goes by its order. */
static int result_of(const Tensor *tensor, int order, Arrays results, Arena *arena)
{
    Numbering numbering = key_numbering(tensor->key ? tensor->key : "");
    int named = tensor->key ? find_array(results, tensor->key, true, arena) : -1;
    return named >= 0 ? named : !tensor->key ? order : numbering.is_numpy ? numbering.number : -1;
}

void **inputs_as_results(const Inputs *saved, Arrays results, Arena *arena, Diag *diag)
{
    void **data = ARENA_ARRAY(arena, void *, results.count);
    bool is_alone = saved->tensors.count == 1 && results.count == 1;
    for (int i = 0, order = 0; i < saved->tensors.count; order += !saved->tensors.at[i++].key) {
        const Tensor *tensor = &saved->tensors.at[i];
        int number = is_alone ? 0 : result_of(tensor, order, results, arena);
        if (number < 0 || number >= results.count || data[number]) {
            diag_record_error(diag, NO_LOCATION,
                              "'%s' is for none of the %d results, or for one that has an array already; name it after "
                              "its result, or out_N",
                              tensor->array.name, results.count);
            return NULL;
        }
        if (!tensor_fits(tensor, &results.at[number], "result", number, arena, diag))
            return NULL;
        data[number] = (void *)tensor->data;
    }
    for (int i = 0; i < results.count; i++)
        if (!data[i])
            diag_warning(diag, NO_LOCATION, "--expected has no array for %s", result_label(&results.at[i], i, arena));
    return data;
}

const void **inputs_bind(const Inputs *inputs, Arrays arguments, const bool *is_read, Arena *arena, Diag *diag)
{
    const Tensor *const *tensors = match_tensors(inputs->tensors, arguments, is_read, arena, diag);
    const void **data = tensors ? ARENA_ARRAY(arena, const void *, arguments.count) : NULL;
    for (int i = 0; data && i < arguments.count; i++) {
        void **zeros = tensors[i] ? NULL : values_allocate((Arrays){&arguments.at[i], 1}, arena, diag);
        if (!tensors[i] && !zeros)
            return NULL;
        data[i] = tensors[i] ? tensors[i]->data : *zeros;
    }
    return data;
}

void **values_allocate(Arrays arrays, Arena *arena, Diag *diag)
{
    void **data = ARENA_ARRAY(arena, void *, arrays.count);
    for (int i = 0; i < arrays.count; i++) {
        data[i] = arena_try_allocate(arena, (size_t)array_bytes(&arrays.at[i]));
        if (!data[i]) {
            diag_record_error(diag, NO_LOCATION, "not enough host memory for '%s': %s takes %" PRId64 " bytes",
                              arrays.at[i].name, array_text(arena, &arrays.at[i]), array_bytes(&arrays.at[i]));
            return NULL;
        }
    }
    return data;
}

/* POSIX fixes erand48's sequence, so the values are the same on every machine. */
void values_randomize(Arrays arrays, void *const *data, uint64_t seed)
{
    unsigned short state[3] = {0x330e, (unsigned short)~seed, (unsigned short)(seed >> 16)};
    for (int i = 0; i < arrays.count; i++) {
        ElementType type = type_real_part(arrays.at[i].type);
        double least = type_is_float(type) ? -1 : 0, span = type_is_integer(type) ? RANDOM_INTEGERS : 2;
        for (int64_t j = 0, count = array_bytes(&arrays.at[i]) / type_bytes(type); j < count; j++) {
            double value = least + span * erand48(state);
            element_store_double(type, data[i], j, type_is_float(type) ? value : floor(value));
        }
    }
}

/* A NaN loses its sign and payload, which differ between platforms and mean nothing. */
const char *element_text(Arena *arena, ElementType type, const void *data, int64_t index)
{
    _Alignas(16) char element[16];
    memcpy(element, (const char *)data + index * type_bytes(type), (size_t)type_bytes(type));
    ElementType part = type_real_part(type);
    for (int i = 0; i < type_bytes(type) / type_bytes(part); i++)
        if (isnan(element_load_double(part, element, i)))
            element_store_double(part, element, i, NAN);
    Writer text = {.arena = arena};
    print_hlo_element(&text, type, element, 0);
    return writer_text(&text);
}

static void print_element(FILE *stream, const Array *array, const void *data, int64_t index)
{
    Arena arena = {0};
    fputs(element_text(&arena, array->type, data, index), stream);
    arena_release(&arena);
}

static void print_nested(FILE *stream, const Array *array, const void *data, int dimension, int64_t *next)
{
    if (dimension == array->dims.count) {
        print_element(stream, array, data, (*next)++);
        return;
    }
    fputs("{", stream);
    for (int64_t i = 0; i < array->dims.at[dimension] && array_bytes(array) && !ferror(stream); i++) {
        fputs(i ? ", " : "", stream);
        print_nested(stream, array, data, dimension + 1, next);
    }
    fputs("}", stream);
}

static void print_summary(FILE *stream, const Array *array, const void *data)
{
    for (int i = 0; i < SUMMARY_ELEMENTS; i++) {
        fputs(i ? ", " : "{", stream);
        print_element(stream, array, data, i);
    }
    fputs(", ...}", stream);
    if (type_is(array->type, CLASS_COMPLEX))
        return;
    double least = INFINITY, most = -INFINITY, sum = 0;
    int64_t count = dims_product(array->dims), numbers = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = element_load_double(array->type, data, i);
        least = fmin(least, value);
        most = fmax(most, value);
        sum += isnan(value) ? 0 : value;
        numbers += !isnan(value);
    }
    if (numbers)
        fprintf(stream, " min %g, max %g, mean %g", least, most, sum / (double)numbers);
    if (numbers < count)
        fprintf(stream, "%s %" PRId64 " NaN", numbers ? "," : "", count - numbers);
}

const char *result_label(const Array *result, int number, Arena *arena)
{
    const char *plain = arena_format(arena, "out_%d", number);
    bool has_name = result->name && *result->name && strcmp(result->name, plain) != 0;
    return has_name ? arena_format(arena, "%s (%s)", plain, printable_name(arena, result->name)) : plain;
}

void values_print(FILE *stream, bool are_results, Arrays arrays, const void *const *data, bool in_full)
{
    Arena arena = {0};
    for (int i = 0; i < arrays.count; i++) {
        const Array *array = &arrays.at[i];
        fprintf(stream, "%s = %s ", are_results ? result_label(array, i, &arena) : arena_format(&arena, "arg_%d", i),
                array_text(&arena, array));
        if (in_full || dims_product(array->dims) <= SMALL_ARRAY)
            print_nested(stream, array, data[i], 0, &(int64_t){0});
        else
            print_summary(stream, array, data[i]);
        fputs("\n", stream);
    }
    arena_release(&arena);
}
