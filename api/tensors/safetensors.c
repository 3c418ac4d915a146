/* Reading safetensors. The header's JSON is read here, since libhloc-runtime may need no library but C's. */
#include "api/tensors/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ir/shape.h"
#include "support/cursor.h"
#include "support/map.h"

/* The bound on the header is the format's own. */
enum { MAX_HEADER_BYTES = 100 * 1000 * 1000, MAX_DEPTH = 64 };

const char *const safetensors_types[TYPE_COUNT] = {
    [TYPE_PRED] = "BOOL",
    [TYPE_S8] = "I8",
    [TYPE_S16] = "I16",
    [TYPE_S32] = "I32",
    [TYPE_S64] = "I64",
    [TYPE_U8] = "U8",
    [TYPE_U16] = "U16",
    [TYPE_U32] = "U32",
    [TYPE_U64] = "U64",
    [TYPE_F16] = "F16",
    [TYPE_BF16] = "BF16",
    [TYPE_F32] = "F32",
    [TYPE_F64] = "F64",
    [TYPE_C64] = "C64",
    [TYPE_F8E4M3FN] = "F8_E4M3",
    [TYPE_F8E5M2] = "F8_E5M2",
    [TYPE_F8E4M3FNUZ] = "F8_E4M3FNUZ",
    [TYPE_F8E5M2FNUZ] = "F8_E5M2FNUZ",
    [TYPE_F8E8M0FNU] = "F8_E8M0",
    [TYPE_F4E2M1FN] = "F4",
};

bool is_safetensors(Bytes file)
{
    return file.size > SAFETENSORS_LENGTH_BYTES && ((const char *)file.data)[SAFETENSORS_LENGTH_BYTES] == '{' &&
           load_little(file.data, SAFETENSORS_LENGTH_BYTES) <= MAX_HEADER_BYTES;
}

static bool read_type(const char *code, ElementType *type)
{
    for (*type = 0; *type < TYPE_COUNT; ++*type)
        if (safetensors_types[*type] && strcmp(safetensors_types[*type], code) == 0)
            return true;
    return false;
}

/* The four digits of a \u escape, or -1. */
static long read_code_unit(Cursor *text)
{
    char digits[5] = {0};
    if (cursor_length(*text) < strlen("\\u0000") || memcmp(text->at, "\\u", 2) != 0 ||
        strspn(memcpy(digits, text->at + 2, 4), "0123456789abcdefABCDEF") != 4)
        return -1;
    text->at += strlen("\\u0000");
    return strtol(digits, NULL, 16);
}

static void write_utf8(Writer *bytes, long code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (int i = more; i >= 0; i--)
        writer_bytes(
            bytes,
            &(unsigned char){(unsigned char)(i == more ? leads[more] | code >> 6 * i : 0x80 | (code >> 6 * i & 0x3f))},
            1);
}

static bool read_escape(Cursor *text, Writer *bytes)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = cursor_length(*text) > 1 && text->at[1] ? strchr(letters, text->at[1]) : NULL;
    if (letter) {
        writer_bytes(bytes, &meanings[letter - letters], 1);
        text->at += 2;
        return true;
    }
    long code = read_code_unit(text);
    if (code >= 0xd800 && code < 0xdc00) {
        long low = read_code_unit(text);
        code = low >= 0xdc00 && low < 0xe000 ? 0x10000 + (code - 0xd800) * 0x400 + low - 0xdc00 : -1;
    }
    if (code >= 0)
        write_utf8(bytes, code);
    return code >= 0;
}

/* NULL if none comes next. */
static const char *read_string(Cursor *text, Arena *arena)
{
    Writer bytes = {.arena = arena};
    if (!cursor_take(text, "\""))
        return NULL;
    while (text->at < text->end && *text->at != '"')
        if (*text->at != '\\')
            writer_bytes(&bytes, text->at++, 1);
        else if (!read_escape(text, &bytes))
            return NULL;
    return cursor_take(text, "\"") ? writer_text(&bytes) : NULL;
}

/* Checks a value, and moves past it. */
static bool skip_value(Cursor *text, Arena *arena, int depth)
{
    char first = cursor_peek(text);
    if (first == '"')
        return read_string(text, arena);
    if (first != '{' && first != '[')
        return cursor_length(cursor_word(text, "+-.")) && first;
    const char *closer = first == '{' ? "}" : "]";
    text->at++;
    for (int count = 0; !cursor_take(text, closer); count++) {
        bool has_start = (!count || cursor_take(text, ",")) &&
                         (first == '[' || (read_string(text, arena) && cursor_take(text, ":")));
        if (!has_start || depth == MAX_DEPTH || !skip_value(text, arena, depth + 1))
            return false;
    }
    return true;
}

/* The next member of an object that skip_value has passed. */
static bool next_member(Cursor *object, Arena *arena, const char **key, Cursor *value)
{
    if (!(cursor_take(object, "{") || cursor_take(object, ",")) || !(*key = read_string(object, arena)))
        return false;
    cursor_take(object, ":");
    value->at = object->at;
    skip_value(object, arena, 0);
    value->end = object->at;
    return true;
}

static bool read_sizes(Cursor text, Dims *sizes)
{
    return cursor_dims(&text, "[]", sizes) && (!sizes->count || dims_sorted(*sizes).at[0] >= 0);
}

/* The format packs as a device does. */
static bool unpack_tensor(Arena *arena, Tensor *tensor)
{
    void *elements = arena_try_allocate(arena, (size_t)array_bytes(&tensor->array));
    if (elements)
        unpack_elements(tensor->array.type, dims_product(tensor->array.dims), tensor->data, elements);
    tensor->data = elements;
    return elements;
}

/* Returns NULL, or what is wrong. */
static const char *read_tensor(Arena *arena, Cursor entry, Bytes elements, Tensor *tensor)
{
    Array *array = &tensor->array;
    const char *code = NULL, *key;
    Dims offsets = {0};
    bool has_shape = false, has_offsets = false;
    for (Cursor value; next_member(&entry, arena, &key, &value);)
        if (strcmp(key, "dtype") == 0)
            code = read_string(&value, arena);
        else if (strcmp(key, "shape") == 0)
            has_shape = read_sizes(value, &array->dims);
        else if (strcmp(key, "data_offsets") == 0)
            has_offsets = read_sizes(value, &offsets) && offsets.count == 2;
    int64_t begin = offsets.at[0], end = offsets.at[1];
    if (!code || !has_shape || !has_offsets || end < begin)
        return "it lacks a valid dtype, shape or data_offsets";
    if (!read_type(code, &array->type)) {
        tensor->problem = arena_format(arena, "hloc has no element type for '%.40s'", code);
        return NULL;
    }
    if (!shape_size_is_legal(array->type, array->dims) || end - begin != array_device_bytes(array))
        return arena_format(arena, "%" PRId64 " bytes are not the size of %s", end - begin, array_text(arena, array));
    if (end > elements.size)
        return "the file is truncated";
    tensor->data = (const char *)elements.data + begin;
    bool is_read =
        type_is_sub_byte(array->type) ? unpack_tensor(arena, tensor) : tensor_normalize(arena, tensor, false, false);
    return is_read ? NULL : "there is not enough memory";
}

static bool read_header(Arena *arena, const char *name, Cursor header, Bytes elements, Tensors *tensors, Diag *diag)
{
    Map seen = {.arena = arena};
    const char *key;
    for (Cursor entry; next_member(&header, arena, &key, &entry);) {
        if (strcmp(key, "__metadata__") == 0)
            continue;
        Tensor tensor = {.array = {.name = arena_format(arena, "%s:%s", name, key)}, .key = key, .file = name};
        void **twin = map_string_slot(&seen, key);
        const char *problem = *twin ? "the file has that key twice" : read_tensor(arena, entry, elements, &tensor);
        if (problem)
            return diag_error(diag, NO_LOCATION, "cannot read '%s': %s", tensor.array.name, problem);
        *twin = tensors;
        VEC_PUSH(arena, tensors, tensor);
    }
    return true;
}

bool safetensors_read(Arena *arena, const char *name, Bytes file, Tensors *tensors, Diag *diag)
{
    const char *text = (const char *)file.data + SAFETENSORS_LENGTH_BYTES;
    int64_t length = (int64_t)load_little(file.data, SAFETENSORS_LENGTH_BYTES),
            rest = file.size - SAFETENSORS_LENGTH_BYTES - length;
    if (rest < 0)
        return diag_error(diag, NO_LOCATION, "cannot read '%s': the file is truncated", name);
    Cursor header = {text, text + length}, checked = header;
    if (!skip_value(&checked, arena, 0) || cursor_peek(&checked) || checked.at < checked.end)
        return diag_error(diag, NO_LOCATION, "cannot read '%s': its header is not valid JSON (at byte %td)", name,
                          checked.at - (const char *)file.data);
    return read_header(arena, name, header, (Bytes){text + length, rest}, tensors, diag);
}
