#include "ir/text/printers.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/analysis/collective.h"
#include "ir/text/hlo_attributes.h"
#include "support/arrays/element.h"
#include "support/cursor.h"

typedef struct {
    Arena arena;
    Writer *out;
    const char **computation_names, **instr_names; /* by id */
} Printer;

/* Names. One that is free keeps its spelling; the others get a number. */

typedef struct {
    const void *owner;
    int last_number;
} NameClaim;

static bool is_among(const char *words, const char *name)
{
    size_t length = strlen(name);
    for (const char *found = words; (found = strstr(found + 1, name));)
        if (found[-1] == ' ' && found[length] == ' ')
            return true;
    return false;
}

/* Whether XLA has an element type of that name, which it refuses for an instruction even after a `%`. */
static bool names_type(const char *name)
{
    ElementType type;
    return (type_from_name(name, strlen(name), &type) && type != TYPE_TUPLE) ||
           is_among(" opaque buffer s1 s2 s4 u1 u2 u4 ", name) ||
           (name[0] == 'f' && isdigit((unsigned char)name[1]) && name[2] == 'e');
}

static const char *legal_name(Arena *arena, const char *name)
{
    char *legal = arena_format(arena, "%s%s", isalpha((unsigned char)*name) || *name == '_' ? "" : "_", name);
    for (char *c = legal; *c; c++)
        if ((!isalnum((unsigned char)*c) && !strchr("_.-", *c)) || (unsigned char)*c > '~')
            *c = '_';
    /* XLA keeps names that start with two underscores for itself. */
    if (!strncmp(legal, "__", 2) && strncmp(legal, "__xla_", 6) != 0)
        legal[0] = 'a';
    return names_type(legal) ? arena_format(arena, "%s_", legal) : legal;
}

/* Reserves a name for `owner` if it is free. Claiming all first keeps a made-up name from taking a given one. */
static NameClaim *claim_name(Map *names, const char *name, const void *owner)
{
    void **slot = map_string_slot(names, name);
    if (!*slot)
        *slot = arena_copy(names->arena, &(NameClaim){owner, 0}, sizeof(NameClaim));
    return *slot;
}

/* Whether XLA's scanner takes the word for a keyword, so that as a name it needs a `%`. */
static bool is_reserved(const char *name)
{
    return is_among(" HloModule ENTRY ROOT FileNames FunctionNames FileLocations StackFrames true false inf "
                    "nan maximal replicated manual unreduced unknown shard_as shard_like last_tile_dims "
                    "last_tile_dim_replicate mesh maximal_mesh ",
                    name);
}

static const char *unique_name(Map *names, const char *name, const void *owner)
{
    NameClaim *claim = claim_name(names, name, owner);
    const char *unique = name;
    while (claim_name(names, unique, owner)->owner != owner)
        unique = arena_format(names->arena, "%s.%d", name, ++claim->last_number);
    return is_reserved(unique) ? arena_format(names->arena, "%%%s", unique) : unique;
}

void name_instructions_uniquely(Module *module)
{
    ComputationList computations = module_computations(module, &module->arena);
    for (int i = 0; i < computations.count; i++) {
        Map names = {.arena = &module->arena};
        FOR_EACH_INSTR(instr, computations.at[i])
            claim_name(&names, instr->name, instr);
        FOR_EACH_INSTR(instr, computations.at[i])
            instr->name = unique_name(&names, instr->name, instr);
    }
}

/* Shapes and constants. */

static void print_dims(Writer *out, const char *open, Dims dims, const char *close)
{
    writer_string(out, open);
    for (int i = 0; i < dims.count; i++)
        writer_format(out, "%s%" PRId64, i ? "," : "", dims.at[i]);
    writer_string(out, close);
}

static void print_shape(Writer *out, const Shape *shape)
{
    if (shape_is_tuple(shape)) {
        writer_string(out, "(");
        for (int i = 0; i < shape->element_count; i++) {
            writer_string(out, i ? ", " : "");
            print_shape(out, shape->elements[i]);
        }
        writer_string(out, ")");
        return;
    }
    writer_string(out, type_name(shape->type));
    print_dims(out, "[", shape->dims, "]");
    if (!shape_is_row_major(shape))
        print_dims(out, "{", shape->layout, "}");
}

/* With few digits, but enough to read back the same bits. */
static void print_float(Writer *out, ElementType type, const void *data, int64_t index)
{
    double value = element_load_double(type, data, index);
    uint64_t bits = element_load_bits(type, data, index), read_back = 0;
    if (isnan(value)) {
        uint64_t unit = UINT64_C(1) << type_table[type].mantissa_bits, payload = bits & (unit - 1);
        writer_string(out, bits & type_sign_bit(type) && type_table[type].nan != NAN_SIGN_ONLY ? "-nan" : "nan");
        if (payload != unit / 2 && type_table[type].nan == NAN_IEEE)
            writer_format(out, "(0x%" PRIx64 ")", payload);
        return;
    }
    char text[32];
    int digits = type == TYPE_F64 ? 15 : 6;
    do {
        snprintf(text, sizeof text, "%.*g", digits++, value);
        element_store_double(type, &read_back, 0, strtod(text, NULL));
    } while (read_back != bits && digits <= 17);
    writer_string(out, text);
}

void print_hlo_element(Writer *out, ElementType type, const void *data, int64_t index)
{
    if (type_is(type, CLASS_COMPLEX)) {
        for (int part = 0; part < 2; part++) {
            writer_string(out, part ? ", " : "(");
            print_float(out, type_real_part(type), data, 2 * index + part);
        }
        writer_string(out, ")");
    } else if (type_is_float(type)) {
        print_float(out, type, data, index);
    } else if (type == TYPE_PRED) {
        writer_string(out, element_load_bits(type, data, index) ? "true" : "false");
    } else if (type_is(type, CLASS_SIGNED)) {
        writer_format(out, "%" PRId64, element_load_integer(type, data, index));
    } else {
        writer_format(out, "%" PRIu64, element_load_bits(type, data, index));
    }
}

static void print_elements(Writer *out, const Instr *constant, int dimension, int64_t *index)
{
    if (dimension == instr_rank(constant)) {
        print_hlo_element(out, instr_type(constant), constant->literal, (*index)++);
        return;
    }
    writer_string(out, "{");
    for (int64_t i = 0; i < constant->shape->dims.at[dimension]; i++) {
        writer_string(out, i ? ", " : "");
        print_elements(out, constant, dimension + 1, index);
    }
    writer_string(out, "}");
}

static void print_literal(Writer *out, const Instr *constant)
{
    /* An array without elements still has braces for each row, and it can have any number of rows. */
    enum { MAX_EMPTY_ROWS = 1 << 16 };
    int64_t rows = 1;
    for (int i = 0; i < instr_rank(constant) && constant->shape->dims.at[i]; i++)
        rows *= constant->shape->dims.at[i];
    if (shape_size(constant->shape) ? !constant->literal : rows > MAX_EMPTY_ROWS)
        writer_string(out, "{...}");
    else
        print_elements(out, constant, 0, &(int64_t){0});
}

/* Attributes. */

static void print_window(Writer *out, const Window *window)
{
    for (const WindowField *field = window_fields; field < window_fields + WINDOW_FIELD_COUNT; field++) {
        const Dims *first = (const Dims *)((const char *)window + field->first);
        const Dims *second = (const Dims *)((const char *)window + field->second);
        Dims absent = dims_filled(first->count, field->absent);
        if (field != window_fields && dims_equal(*first, absent) && dims_equal(*second, absent))
            continue;
        writer_format(out, "%s%s=", field == window_fields ? "{" : " ", field->name);
        for (int i = 0; i < first->count; i++) {
            writer_format(out, "%s%" PRId64, i ? "x" : "", first->at[i]);
            if (second != first)
                writer_format(out, "_%" PRId64, second->at[i]);
        }
    }
    writer_string(out, "}");
}

static void print_labels(Writer *out, const ConvolutionDims *dims, const char *letters, const char *ending)
{
    for (int i = 0; i < dims->spatial.count + 2; i++)
        writer_format(out, "%c",
                      i == dims->batch     ? letters[0]
                      : i == dims->feature ? letters[1]
                                           : '0' + dims_find(dims->spatial, i));
    writer_string(out, ending);
}

static void print_slice(Writer *out, const Attributes *slice)
{
    writer_string(out, "{");
    for (int i = 0; i < slice->starts.count; i++) {
        writer_format(out, "%s[%" PRId64 ":%" PRId64, i ? ", " : "", slice->starts.at[i], slice->limits.at[i]);
        if (slice->strides.at[i] != 1)
            writer_format(out, ":%" PRId64, slice->strides.at[i]);
        writer_string(out, "]");
    }
    writer_string(out, "}");
}

static void print_padding(Writer *out, const Attributes *pad)
{
    bool has_interior = !dims_equal(pad->padding_interior, dims_filled(pad->padding_interior.count, 0));
    for (int i = 0; i < pad->padding_low.count; i++) {
        writer_format(out, "%s%" PRId64 "_%" PRId64, i ? "x" : "", pad->padding_low.at[i], pad->padding_high.at[i]);
        if (has_interior)
            writer_format(out, "_%" PRId64, pad->padding_interior.at[i]);
    }
}

static void print_groups(Writer *out, const Table *groups)
{
    writer_string(out, "{");
    for (int row = 0; row < groups->rows; row++) {
        writer_string(out, row ? ",{" : "{");
        for (int i = 0, written = 0; i < groups->columns; i++)
            if (groups->at[row * groups->columns + i] != NO_DEVICE)
                writer_format(out, "%s%" PRId64, written++ ? "," : "", groups->at[row * groups->columns + i]);
        writer_string(out, "}");
    }
    writer_string(out, "}");
}

static void print_in_place(Writer *out, const Instr *fusion)
{
    const Table *pairs = &fusion->attributes->in_place;
    for (int64_t row = 0; row < pairs->rows; row++) {
        writer_string(out, row ? ", " : "{");
        print_dims(out, "{", shape_is_tuple(fusion->shape) ? DIMS(pairs->at[2 * row]) : NO_DIMS, "}");
        writer_format(out, ": (%" PRId64 ", {})", pairs->at[2 * row + 1]);
    }
    writer_string(out, "}");
}

/* Whether the text is one pair of braces that both scanners would read to its end, so that it needs no quotes. */
static bool is_dictionary(const char *text)
{
    int depth = 0;
    bool quoted = false;
    for (const char *c = text; *text == '{' && *c >= ' ' && !strchr("\\/'", *c); c++) {
        quoted ^= *c == '"';
        depth += quoted ? 0 : (strchr("{[(", *c) != NULL) - (strchr("}])", *c) != NULL);
        if (!depth)
            return *c == '}' && !c[1];
    }
    return false;
}

static bool has_value(const HloAttribute *row, const Instr *instr)
{
    const Attributes *attributes = instr->attributes;
    const void *field = (const char *)attributes + row->field;
    bool is_if_else =
        instr->op == OP_CONDITIONAL && instr->operand_count && instr_type(instr->operands[0]) == TYPE_PRED;
    switch (row->syntax) {
    case SYNTAX_CHANNEL: return *(const int64_t *)field != 0;
    case SYNTAX_GROUP_COUNT: return *(const int64_t *)field > 1;
    case SYNTAX_DIMS: return ((const Dims *)field)->count;
    case SYNTAX_ENUM: return *(const int *)field;
    case SYNTAX_FLAG: return *(const bool *)field;
    case SYNTAX_CONFIG:
    case SYNTAX_ALGORITHM: return *(const char *const *)field;
    case SYNTAX_PRECISION: return attributes->precision[0] || attributes->precision[1];
    case SYNTAX_PADDING: return attributes->padding_low.count;
    case SYNTAX_WINDOW: return attributes->window.sizes.count;
    case SYNTAX_DIM_LABELS: return attributes->input_dims.batch != attributes->input_dims.feature;
    case SYNTAX_IN_PLACE: return attributes->in_place.rows;
    case SYNTAX_TRIP_COUNT: return attributes->is_counted;
    case SYNTAX_COMPUTATION: return is_if_else && (int)row->field < instr->called_count;
    case SYNTAX_COMPUTATIONS: return !is_if_else && instr->called_count;
    default: return true;
    }
}

static void print_value(const Printer *printer, const HloAttribute *row, const Instr *instr)
{
    Writer *out = printer->out;
    const Attributes *attributes = instr->attributes;
    const void *field = (const char *)attributes + row->field;
    const char *const *text = field;
    switch (row->syntax) {
    case SYNTAX_INTEGER:
    case SYNTAX_CHANNEL:
    case SYNTAX_GROUP_COUNT: writer_format(out, "%" PRId64, *(const int64_t *)field); break;
    case SYNTAX_FLOAT: print_float(out, TYPE_F32, &(float){(float)*(const double *)field}, 0); break;
    case SYNTAX_DIMS: print_dims(out, "{", *(const Dims *)field, "}"); break;
    case SYNTAX_ENUM: writer_string(out, row->words[*(const int *)field]); break;
    case SYNTAX_FLAG: writer_string(out, row->words[*(const bool *)field]); break;
    case SYNTAX_STRING: write_quoted(out, *text); break;
    case SYNTAX_CONFIG: (is_dictionary(*text) ? writer_string : write_quoted)(out, *text); break;
    case SYNTAX_ALGORITHM: writer_string(out, *text); break;
    case SYNTAX_PRECISION:
        writer_format(out, "{%s,%s}", row->words[attributes->precision[0]], row->words[attributes->precision[1]]);
        break;
    case SYNTAX_SLICE: print_slice(out, attributes); break;
    case SYNTAX_PADDING: print_padding(out, attributes); break;
    case SYNTAX_WINDOW: print_window(out, field); break;
    case SYNTAX_DIM_LABELS:
        print_labels(out, &attributes->input_dims, "bf", "_");
        print_labels(out, &attributes->kernel_dims, "oi", "->");
        print_labels(out, &attributes->output_dims, "bf", "");
        break;
    case SYNTAX_GROUPS: print_groups(out, field); break;
    case SYNTAX_IN_PLACE: print_in_place(out, instr); break;
    case SYNTAX_TRIP_COUNT: writer_format(out, "{" TRIP_COUNT_KEY ":%" PRId64 "}", attributes->trip_count); break;
    case SYNTAX_COMPUTATION: writer_string(out, printer->computation_names[instr->called[row->field]->id]); break;
    case SYNTAX_COMPUTATIONS:
        for (int i = 0; i < instr->called_count; i++)
            writer_format(out, "%s%s", i ? ", " : "{", printer->computation_names[instr->called[i]->id]);
        writer_string(out, "}");
        break;
    case SYNTAX_DROPPED:
    case SYNTAX_REFUSED: break;
    }
}

static bool is_printed(const HloAttribute *row, const Instr *instr)
{
    return hlo_attribute_applies(row, instr->op) && !(row->flags & ATTRIBUTE_NEVER_PRINTED) &&
           (row->flags & (ATTRIBUTE_REQUIRED | ATTRIBUTE_ALWAYS_PRINTED) || has_value(row, instr));
}

static void print_attributes(const Printer *printer, const Instr *instr)
{
    for (const HloAttribute *row = hlo_attributes; row->name; row++)
        if (is_printed(row, instr)) {
            writer_format(printer->out, ", %s=", row->name);
            print_value(printer, row, instr);
        }
    for (const Annotation *annotation = instr->annotations; annotation; annotation = annotation->next) {
        const HloAttribute *row = hlo_attributes;
        while (row->name && (strcmp(row->name, annotation->name) != 0 || !is_printed(row, instr)))
            row++;
        if (!row->name)
            writer_format(printer->out, ", %s=%s", annotation->name, annotation->text);
    }
}

void print_hlo_attributes(const Instr *instr, Writer *out)
{
    const char *separator = "";
    for (const HloAttribute *row = hlo_attributes; row->name; row++)
        if (is_printed(row, instr) && row->syntax != SYNTAX_COMPUTATION && row->syntax != SYNTAX_COMPUTATIONS) {
            writer_format(out, "%s%s=", separator, row->name);
            print_value(&(Printer){.out = out}, row, instr);
            separator = ", ";
        }
}

/* Computations and the module. */

static void print_instr(const Printer *printer, const Instr *instr)
{
    Writer *out = printer->out;
    writer_format(out, "  %s%s = ", instr == instr->parent->root ? "ROOT " : "", printer->instr_names[instr->id]);
    print_shape(out, instr->shape);
    writer_format(out, " %s(", op_name(instr->op));
    if (instr->op == OP_PARAMETER)
        writer_format(out, "%" PRId64, instr->attributes->index);
    else if (instr->op == OP_CONSTANT)
        print_literal(out, instr);
    for (int i = 0; i < instr->operand_count; i++)
        writer_format(out, "%s%s", i ? ", " : "", printer->instr_names[instr->operands[i]->id]);
    writer_string(out, ")");
    print_attributes(printer, instr);
    writer_string(out, "\n");
}

static void print_computation(Printer *printer, const Computation *computation)
{
    Arena arena = {0};
    Map claims = {.arena = &arena};
    const char **names = printer->instr_names = ARENA_ARRAY(&arena, const char *, computation->id_limit);
    FOR_EACH_INSTR(instr, computation)
        claim_name(&claims, names[instr->id] = legal_name(&arena, instr->name), instr);
    FOR_EACH_INSTR(instr, computation)
        names[instr->id] = unique_name(&claims, names[instr->id], instr);
    writer_format(printer->out, "\n%s%s {\n", computation == computation->module->entry ? "ENTRY " : "",
                  printer->computation_names[computation->id]);
    FOR_EACH_INSTR(instr, computation)
        print_instr(printer, instr);
    writer_string(printer->out, "}\n");
    arena_release(&arena);
}

typedef VEC(const char *) PathList;

/* Appends, for each leaf of the shape, `prefix` and then the leaf's tuple indices in braces. */
static void list_paths(Arena *arena, const Shape *shape, const char *prefix, const char *separator, PathList *paths)
{
    if (!shape_is_tuple(shape))
        VEC_PUSH(arena, paths, arena_format(arena, "%s}", prefix));
    for (int i = 0; i < shape->element_count; i++)
        list_paths(arena, shape->elements[i], arena_format(arena, "%s%s%d", prefix, separator, i), ",", paths);
}

static void print_donations(Printer *printer, const Module *module)
{
    Arena *arena = &printer->arena;
    PathList results = {0}, arguments = {0};
    list_paths(arena, module->entry->root->shape, "{", "", &results);
    for (int i = 0; i < module->entry->parameters.count; i++)
        list_paths(arena, module->entry->parameters.at[i]->shape, arena_format(arena, "%d, {", i), "", &arguments);
    writer_string(printer->out, ", input_output_alias={ ");
    for (int i = 0; i < module->donations.count; i++) {
        Donation donation = module->donations.at[i];
        assert(results.at && arguments.at && donation.result < results.count && donation.argument < arguments.count);
        writer_format(printer->out, "%s%s: (%s, %s-alias)", i ? ", " : "", results.at[donation.result],
                      arguments.at[donation.argument], donation.must_alias ? "must" : "may");
    }
    writer_string(printer->out, " }");
}

/* Without this attribute, XLA takes arguments and results to be row-major. */
static void print_entry_layout(Writer *out, const Computation *entry)
{
    bool row_major = shape_is_row_major(entry->root->shape);
    for (int i = 0; i < entry->parameters.count; i++)
        row_major &= shape_is_row_major(entry->parameters.at[i]->shape);
    if (row_major)
        return;
    writer_string(out, ", entry_computation_layout={(");
    for (int i = 0; i < entry->parameters.count; i++) {
        writer_string(out, i ? ", " : "");
        print_shape(out, entry->parameters.at[i]->shape);
    }
    writer_string(out, ")->");
    print_shape(out, entry->root->shape);
    writer_string(out, "}");
}

static void print_header(Printer *printer, const Module *module)
{
    Writer *out = printer->out;
    const char *name = legal_name(&printer->arena, module->name);
    writer_format(out, "HloModule %s%s%s", is_reserved(name) ? "%" : "", name,
                  module->is_scheduled ? ", is_scheduled=true" : "");
    if (module->donations.count)
        print_donations(printer, module);
    print_entry_layout(out, module->entry);
    if (module->replica_count)
        writer_format(out, ", replica_count=%" PRId64, module->replica_count);
    if (module->partition_count)
        writer_format(out, ", num_partitions=%" PRId64, module->partition_count);
    for (const Annotation *annotation = module->annotations; annotation; annotation = annotation->next)
        writer_format(out, ", %s=%s", annotation->name, annotation->text);
    writer_string(out, "\n");
    if (module->debug_tables)
        writer_format(out, "\n%s", module->debug_tables);
}

void print_hlo(const Module *module, Writer *writer)
{
    Printer printer = {.out = writer};
    Map claims = {.arena = &printer.arena};
    ComputationList list = module_computations(module, &printer.arena);
    const char **names = printer.computation_names = ARENA_ARRAY(&printer.arena, const char *, module->id_limit);
    for (int i = 0; i < list.count; i++)
        claim_name(&claims, names[list.at[i]->id] = legal_name(&printer.arena, list.at[i]->name), list.at[i]);
    print_header(&printer, module);
    for (int i = 0; i < list.count; i++) {
        names[list.at[i]->id] = unique_name(&claims, names[list.at[i]->id], list.at[i]);
        print_computation(&printer, list.at[i]);
    }
    arena_release(&printer.arena);
}
