#include "ir/text/stablehlo_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/text/stablehlo_ops.h"
#include "support/arrays/element.h"
#include "support/cursor.h"

/* Larger literals are written in hexadecimal. */
enum { MAX_LISTED_ELEMENTS = 100 };

void write_mlir_string(Writer *out, const char *text)
{
    writer_string(out, "\"");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            writer_format(out, "\\%02X", *at);
        else
            writer_bytes(out, at, 1);
    writer_string(out, "\"");
}

void write_mlir_type(Writer *out, const Shape *shape)
{
    if (shape->type == TYPE_TOKEN) {
        writer_string(out, "!stablehlo.token");
        return;
    }
    writer_string(out, "tensor<");
    for (int i = 0; i < shape->dims.count; i++)
        writer_format(out, "%" PRId64 "x", shape->dims.at[i]);
    writer_format(out, "%s>", type_table[shape->type].mlir_name);
}

/* A float has the fewest digits, from MLIR's usual seven, that give its bits back. */
static void write_number(Writer *out, ElementType type, const void *elements, int64_t index)
{
    uint64_t bits = element_load_bits(type, elements, index), again = 0;
    double value = element_load_double(type, elements, index);
    if (type == TYPE_PRED) {
        writer_string(out, bits ? "true" : "false");
    } else if (type_is(type, CLASS_SIGNED)) {
        writer_format(out, "%" PRId64, element_load_integer(type, elements, index));
    } else if (type_is(type, CLASS_UNSIGNED)) {
        writer_format(out, "%" PRIu64, bits);
    } else if (!isfinite(value)) {
        writer_format(out, "0x%0*" PRIX64, 2 * type_bytes(type), bits);
    } else {
        char text[32];
        int decimals = 6;
        do {
            snprintf(text, sizeof text, "%.*e", decimals++, value);
            element_store_double(type, &again, 0, strtod(text, NULL));
        } while (again != bits && decimals <= 16);
        writer_string(out, text);
    }
}

/* One element, or the lists from `dimension` on. Returns the index of the element after them. */
static int64_t write_elements(Writer *out, const Shape *shape, const void *elements, int dimension, int64_t index)
{
    if (dimension < shape->dims.count) {
        for (int64_t i = 0; i < shape->dims.at[dimension]; i++) {
            writer_string(out, i ? ", " : "[");
            index = write_elements(out, shape, elements, dimension + 1, index);
        }
        writer_string(out, "]");
        return index;
    }
    if (type_is(shape->type, CLASS_COMPLEX)) {
        for (int part = 0; part < 2; part++) {
            writer_string(out, part ? ", " : "(");
            write_number(out, type_real_part(shape->type), elements, 2 * index + part);
        }
        writer_string(out, ")");
    } else {
        write_number(out, shape->type, elements, index);
    }
    return index + 1;
}

static void write_blob(Writer *out, const unsigned char *bytes, int64_t count)
{
    static const char digits[] = "0123456789ABCDEF";
    writer_string(out, "\"0x");
    for (int64_t i = 0; i < count; i++)
        writer_bytes(out, (char[]){digits[bytes[i] >> 4], digits[bytes[i] & 15]}, 2);
    writer_string(out, "\"");
}

void write_mlir_literal(Writer *out, const Shape *shape, const void *elements)
{
    int64_t count = shape_size(shape), bytes = type_bytes(shape->type);
    writer_string(out, elements || !count ? "dense<" : "dense_resource<__elided__");
    if (elements && count) {
        if (!memcmp(elements, (const char *)elements + bytes, (size_t)((count - 1) * bytes)))
            write_elements(out, shape, elements, shape->dims.count, 0);
        else if (count <= MAX_LISTED_ELEMENTS || shape->type == TYPE_PRED) /* MLIR's versions pack i1 differently */
            write_elements(out, shape, elements, 0, 0);
        else
            write_blob(out, elements, count * bytes);
    }
    writer_string(out, "> : ");
    write_mlir_type(out, shape);
}

void write_mlir_location(Writer *out, Provenance provenance)
{
    if (!provenance.name && !provenance.file)
        return;
    writer_string(out, " loc(");
    if (provenance.name)
        write_mlir_string(out, provenance.name);
    if (provenance.file) {
        writer_string(out, provenance.name ? "(" : "");
        write_mlir_string(out, provenance.file);
        writer_format(out, ":%" PRId64 ":0%s", provenance.line, provenance.name ? ")" : "");
    }
    writer_string(out, ")");
}

void write_mlir_key(Writer *entries, const char *name)
{
    writer_format(entries, "%s%s = ", entries->length ? ", " : "", name);
}

static void write_frontend_attributes(Writer *entries, const char *annotation)
{
    Map seen = {.arena = entries->arena};
    const char *name, *value;
    write_mlir_key(entries, "mhlo.frontend_attributes");
    writer_string(entries, "{");
    for (Cursor text = cursor_of(annotation); cursor_entry(&text, entries->arena, &name, &value);) {
        if (map_get_string(&seen, name))
            continue;
        writer_string(entries, seen.count ? ", " : "");
        *map_string_slot(&seen, name) = &seen;
        if (strchr(name, '-') || strchr("0123456789.", name[0]))
            write_mlir_string(entries, name);
        else
            writer_string(entries, name);
        writer_string(entries, " = ");
        write_mlir_string(entries, value);
    }
    writer_string(entries, "}");
}

static void write_string_entry(Writer *entries, const char *name, const char *value)
{
    if (value) {
        write_mlir_key(entries, name);
        write_mlir_string(entries, value);
    }
}

void write_mlir_annotations(Writer *entries, const Annotation *annotations, const char *origin)
{
    const char *frontend_attributes = annotation_find(annotations, "frontend_attributes");
    if (frontend_attributes)
        write_frontend_attributes(entries, frontend_attributes);
    write_string_entry(entries, "mhlo.original_value", origin);
    write_string_entry(entries, "mhlo.sharding", annotation_find(annotations, "sharding"));
}

static void write_list(Writer *out, const char *before, const int64_t *values, int count, bool as_flags)
{
    for (int i = 0; i < count; i++) {
        writer_string(out, i ? ", " : before);
        if (as_flags)
            writer_string(out, values[i] ? "true" : "false");
        else
            writer_format(out, "%" PRId64, values[i]);
    }
}

static void write_table(Writer *out, Table table)
{
    writer_string(out, "dense<");
    for (int64_t row = 0; row < table.rows && table.columns; row++) {
        write_list(out, row ? ", [" : "[[", table.at + row * table.columns, table.columns, false);
        writer_string(out, row + 1 < table.rows ? "]" : "]]");
    }
    writer_format(out, "> : tensor<%dx%dxi64>", table.rows, table.columns);
}

static void write_padding(Writer *out, const Window *window)
{
    int64_t pairs[MAX_RANK][2];
    for (int i = 0; i < window->sizes.count; i++) {
        pairs[i][0] = window->padding_low.at[i];
        pairs[i][1] = window->padding_high.at[i];
    }
    write_table(out, (Table){window->sizes.count, 2, (const int64_t *)pairs});
}

static void write_labels(Writer *out, const char *before, const ConvolutionDims *dims, const char letters[2])
{
    writer_string(out, before);
    for (int i = 0; i < dims->spatial.count + 2; i++)
        if (i == dims->batch || i == dims->feature)
            writer_format(out, "%s%c", i ? ", " : "[", letters[i == dims->feature]);
        else
            writer_format(out, "%s%d", i ? ", " : "[", dims_find(dims->spatial, i));
    writer_string(out, "]");
}

static void write_algorithm(Writer *out, const DotAlgorithm *algorithm)
{
    writer_format(out,
                  "#stablehlo.dot_algorithm<lhs_precision_type = %s, rhs_precision_type = %s, accumulation_type = %s, "
                  "lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = %d, "
                  "allow_imprecise_accumulation = %s>",
                  algorithm->input_type, algorithm->input_type, algorithm->accumulation_type, algorithm->products,
                  algorithm->is_imprecise ? "true" : "false");
}

static const DotAlgorithm *find_algorithm(const char *name)
{
    for (const DotAlgorithm *row = dot_algorithms; name && row->name; row++)
        if (!strcmp(row->name, name))
            return row;
    return NULL;
}

static void write_enum(Writer *out, const char *before, const Spelling *spelling, int value)
{
    writer_format(out, "%s#stablehlo<%s %s>", before, spelling->mnemonic, spelling->words[value]);
}

static bool is_left_out(const StablehloAttribute *row, const Attributes *fields, const void *field)
{
    switch (row->form) {
    case FORM_ARRAY: return row->role == ROLE_MEMBER && !((const Dims *)field)->count;
    case FORM_BOOL:
    case FORM_UNIT:
    case FORM_ORDER: return row->role == ROLE_OPTIONAL && !*(const bool *)field;
    /* StableHLO takes an algorithm or a precision, not both. */
    case FORM_PRECISION: return find_algorithm(fields->algorithm) || (!fields->precision[0] && !fields->precision[1]);
    case FORM_ALGORITHM: return !find_algorithm(fields->algorithm);
    case FORM_CHANNEL: return !fields->channel_id;
    default: return false;
    }
}

static void write_value(Writer *out, const StablehloAttribute *row, const Attributes *fields, const void *field)
{
    const Dims *dims = field;
    const int64_t *number = field;
    bool is_member = row->role == ROLE_MEMBER;
    switch (row->form) {
    case FORM_ARRAY:
    case FORM_FLAGS:
        writer_string(out, is_member ? "[" : row->form == FORM_FLAGS ? "array<i1" : "array<i64");
        write_list(out, is_member ? "" : ": ", dims->at, dims->count, row->form == FORM_FLAGS);
        writer_string(out, is_member ? "]" : ">");
        break;
    case FORM_DIMENSION: writer_format(out, "%" PRId64 " : i64", dims->at[0]); break;
    case FORM_I64: writer_format(out, "%" PRId64 "%s", *number, is_member ? "" : " : i64"); break;
    case FORM_I32: writer_format(out, "%" PRId64 " : i32", *number); break;
    case FORM_F32:
        write_number(out, TYPE_F32, &(float){(float)*(const double *)field}, 0);
        writer_string(out, " : f32");
        break;
    case FORM_BOOL: writer_string(out, *(const bool *)field ? "true" : "false"); break;
    case FORM_UNIT: writer_string(out, "unit"); break;
    case FORM_STRING: write_mlir_string(out, *(const char *const *)field); break;
    case FORM_ENUM: write_enum(out, "", row->spelling, *(const int *)field); break;
    case FORM_ORDER: write_enum(out, "", row->spelling, 1); break;
    case FORM_PRECISION:
        write_enum(out, "[", row->spelling, (int)fields->precision[0]);
        write_enum(out, ", ", row->spelling, (int)fields->precision[1]);
        writer_string(out, "]");
        break;
    case FORM_TABLE:
        write_table(out,
                    fields->groups.rows ? fields->groups : (Table){0, 2 * (row->op == OP_COLLECTIVE_PERMUTE), NULL});
        break;
    case FORM_PADDING: write_padding(out, field); break;
    case FORM_CHANNEL: writer_format(out, "#stablehlo.channel_handle<handle = %" PRId64 ", type = 1>", *number); break;
    case FORM_ALGORITHM: write_algorithm(out, find_algorithm(fields->algorithm)); break;
    case FORM_CONVOLUTION:
        write_labels(out, "#stablehlo.conv<", &fields->input_dims, "bf");
        write_labels(out, "x", &fields->kernel_dims, "oi");
        write_labels(out, "->", &fields->output_dims, "bf");
        writer_string(out, ">");
        break;
    case FORM_STRUCT: writer_format(out, "#stablehlo.%s<", row->spelling->mnemonic); break;
    }
}

void write_mlir_fields(Writer *entries, Op op, const Attributes *fields)
{
    Writer members = {.arena = entries->arena};
    for (int i = 0; i < stablehlo_attribute_count; i++) {
        const StablehloAttribute *row = &stablehlo_attributes[i];
        const void *field = (const char *)fields + row->offset;
        Writer *out = row->role == ROLE_MEMBER ? &members : entries;
        if (row->op == op && !is_left_out(row, fields, field)) {
            write_mlir_key(out, row->name);
            write_value(out, row, fields, field);
        }
        if (row->op == op && row->role == ROLE_MEMBER && row[1].role != ROLE_MEMBER)
            writer_format(entries, "%s>", writer_text(&members));
    }
}
