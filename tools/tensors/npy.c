#include "tools/tensors/formats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ir/shape.h"
#include "support/bytes.h"
#include "support/integer.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, VERSION_BYTES = 2, HEADER_ALIGNMENT = 64 };

/* A type's code without its byte order. The first row for a type is the one written. ml_dtypes saves each of its
 * one-byte types as V1, so the last row stands for all that have none. */
static const struct {
    const char *code;
    ElementType type;
} codes[] = {
    {"b1", TYPE_PRED}, {"i1", TYPE_S8},    {"i2", TYPE_S16},  {"i4", TYPE_S32},      {"i8", TYPE_S64}, {"u1", TYPE_U8},
    {"u2", TYPE_U16},  {"u4", TYPE_U32},   {"u8", TYPE_U64},  {"f2", TYPE_F16},      {"f4", TYPE_F32}, {"f8", TYPE_F64},
    {"c8", TYPE_C64},  {"c16", TYPE_C128}, {"V2", TYPE_BF16}, {"V1", TYPE_F8E4M3FN},
};

typedef struct {
    const char *descriptor;
    bool fortran_order;
    Dims dims;
} Header;

bool is_npy(Bytes file)
{
    return file.size >= MAGIC_BYTES && memcmp(file.data, magic, MAGIC_BYTES) == 0;
}

/* The text of a key's value in the header's Python dictionary, or "". */
static const char *value_of(const char *dictionary, const char *key)
{
    const char *at = strstr(dictionary, key);
    if (!at)
        return "";
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static bool parse_shape(const char *text, Dims *dims)
{
    if (*text++ != '(')
        return false;
    for (char *end; *(text += strspn(text, " ,L")) != ')'; text = end) {
        int64_t size = strtoll(text, &end, 10);
        if (end == text || size < 0 || dims->count == MAX_RANK)
            return false;
        dims_push(dims, size);
    }
    return true;
}

/* Leaves `file` as the elements. */
static bool parse_header(Arena *arena, Bytes *file, Header *header)
{
    const char *data = file->data;
    int64_t start = MAGIC_BYTES + VERSION_BYTES;
    if (file->size < start + 4 || !is_npy(*file) || data[MAGIC_BYTES] < 1 || data[MAGIC_BYTES] > 3)
        return false;
    int length_bytes = data[MAGIC_BYTES] == 1 ? 2 : 4;
    int64_t length = (int64_t)load_little(data + start, length_bytes);
    start += length_bytes;
    if (length > file->size - start)
        return false;
    *file = (Bytes){data + start + length, file->size - start - length};
    const char *dictionary = arena_substring(arena, data + start, (size_t)length);
    const char *descriptor = value_of(dictionary, "descr"), *order = value_of(dictionary, "fortran_order");
    header->descriptor =
        *descriptor == '[' ? "structured" : arena_substring(arena, descriptor, strcspn(descriptor, "'\""));
    header->fortran_order = *order == 'T';
    return *descriptor && (*order == 'T' || *order == 'F') && parse_shape(value_of(dictionary, "shape"), &header->dims);
}

static bool find_type(const char *descriptor, Tensor *tensor)
{
    const char *code = descriptor + strspn(descriptor, "<>|=");
    tensor->is_any_byte = strcmp(code, "V1") == 0;
    tensor->array.type = TYPE_F8E5M2;
    if (strcmp(code, "f1") == 0) /* what ml_dtypes saves, and NumPy cannot load */
        return true;
    for (int i = 0; i < COUNT_OF(codes); i++) {
        tensor->array.type = codes[i].type;
        if (strcmp(codes[i].code, code) == 0)
            return true;
    }
    return false;
}

const char *npy_parse(Arena *arena, Bytes file, Tensor *tensor)
{
    Header header = {0};
    if (!parse_header(arena, &file, &header))
        return "it does not start with a valid .npy header";
    Array *array = &tensor->array;
    array->dims = header.dims;
    tensor->data = file.data;
    if (!find_type(header.descriptor, tensor))
        return arena_format(arena, "NumPy's type '%.40s' is no element type of HLO", header.descriptor);
    if (!shape_size_is_legal(array->type, array->dims))
        return arena_format(arena, "%s is too large", array_text(arena, array));
    if (file.size != array_bytes(array))
        return arena_format(arena, "%s takes %" PRId64 " bytes, and the file holds %" PRId64, array_text(arena, array),
                            array_bytes(array), file.size);
    bool is_big_endian = header.descriptor[0] == '>';
    return tensor_normalize(arena, tensor, header.fortran_order, is_big_endian) ? NULL : "there is not enough memory";
}

bool npy_read(Arena *arena, const char *name, Bytes file, Tensor *tensor, Diag *diag)
{
    *tensor = (Tensor){.array = {.name = name}, .file = name};
    const char *problem = npy_parse(arena, file, tensor);
    return !problem || diag_error(diag, NO_LOCATION, "cannot read '%s': %s", name, problem);
}

void npy_write_header(const Array *array, Writer *writer)
{
    int row = 0;
    while (row < COUNT_OF(codes) - 1 && codes[row].type != array->type)
        row++;
    const char *dictionary = arena_format(writer->arena, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
                                          type_bytes(array->type) == 1 ? '|' : '<', codes[row].code,
                                          dims_text(writer->arena, array->dims), array->dims.count == 1 ? "," : "");
    int start = MAGIC_BYTES + VERSION_BYTES + 2;
    int length = (int)round_up(start + (int)strlen(dictionary) + 1, HEADER_ALIGNMENT) - start;
    writer_string(writer, magic);
    write_little(writer, 1, VERSION_BYTES);
    write_little(writer, (uint64_t)length, 2);
    writer_format(writer, "%-*s\n", length - 1, dictionary);
}
