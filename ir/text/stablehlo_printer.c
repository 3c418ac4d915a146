/* Each instruction stands for the list of its leaves, so tuples, copies and the ends of asynchronous ops print nothing.
 */
#include "ir/text/printers.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "ir/analysis/scan.h"
#include "ir/text/arguments.h"
#include "ir/text/origin.h"
#include "ir/text/stablehlo_ops.h"
#include "ir/text/stablehlo_text.h"

typedef struct {
    const char *name;
    const Shape *shape;
} Value;

typedef VEC(Value) Values;

typedef struct {
    Module *module;
    Arena *arena;
    Writer *out;
    Diag *diag;
    bool failed;
    int depth, next_value, next_argument;
    int *callers;              /* by computation */
    const char **names;        /* by computation, once it is in `functions` */
    ComputationList functions; /* those printed, and those still to be */
    Map taken_names, leaf_starts;
    StackFrames frames;
} Printer;

static Values print_body(Printer *p, const Computation *computation, Values arguments);

static void append(Printer *p, Values *values, Values more)
{
    for (int i = 0; i < more.count; i++)
        VEC_PUSH(p->arena, values, more.at[i]);
}

static Values part_of(Values values, int start, int count)
{
    return (Values){count ? values.at + start : NULL, count, count};
}

/* The leaves of a shape, not yet named. */
static Values leaves_of(Printer *p, const Shape *shape)
{
    const Shape **shapes = ARENA_ARRAY(p->arena, const Shape *, shape_leaf_count(shape));
    Values values = {0};
    for (int i = 0, count = shape_leaves(shape, shapes); i < count; i++)
        VEC_PUSH(p->arena, &values, (Value){NULL, shapes[i]});
    return values;
}

static Values element_of(Printer *p, const Shape *tuple, Values leaves, int64_t position)
{
    void **slot = map_slot(&p->leaf_starts, &tuple, sizeof(Shape *));
    int *starts = *slot;
    if (!starts) {
        *slot = starts = ARENA_ARRAY(p->arena, int, tuple->element_count + 1);
        for (int i = 0; i < tuple->element_count; i++)
            starts[i + 1] = starts[i] + shape_leaf_count(tuple->elements[i]);
    }
    return part_of(leaves, starts[position], starts[position + 1] - starts[position]);
}

static const char *legal_name(Printer *p, const char *name)
{
    char *legal = arena_format(p->arena, "%s%s", isalpha((unsigned char)*name) || *name == '_' ? "" : "_", name);
    for (char *at = legal; *at; at++)
        if ((!isalnum((unsigned char)*at) && *at != '.') || (unsigned char)*at > '~')
            *at = '_';
    return legal;
}

static const char *function_name(Printer *p, Computation *computation)
{
    if (!p->names[computation->id]) {
        const char *name = computation == p->module->entry ? "main" : legal_name(p, computation->name);
        while (map_get_string(&p->taken_names, name))
            name = arena_format(p->arena, "%s_%d", name, computation->id);
        *map_string_slot(&p->taken_names, name) = computation;
        p->names[computation->id] = name;
        VEC_PUSH(p->arena, &p->functions, computation);
    }
    return p->names[computation->id];
}

static void start_line(Printer *p, const char *text)
{
    writer_format(p->out, "\n%*s%s", 2 * p->depth, "", text);
}

/* Starts an op's line by naming its results. */
static Values define(Printer *p, const Shape *shape)
{
    Values results = leaves_of(p, shape);
    int number = p->next_value;
    p->next_value += results.count > 0;
    start_line(p, "");
    for (int i = 0; i < results.count; i++)
        results.at[i].name =
            results.count == 1 ? arena_format(p->arena, "%%%d", number) : arena_format(p->arena, "%%%d#%d", number, i);
    if (results.count == 1)
        writer_format(p->out, "%%%d = ", number);
    else if (results.count)
        writer_format(p->out, "%%%d:%d = ", number, results.count);
    return results;
}

static void print_names(Printer *p, const char *before, Values values, const char *after)
{
    writer_string(p->out, before);
    for (int i = 0; i < values.count; i++)
        writer_format(p->out, "%s%s", i ? ", " : "", values.at[i].name);
    writer_string(p->out, after);
}

static void print_types(Printer *p, const char *before, Values values, const char *after)
{
    writer_string(p->out, before);
    for (int i = 0; i < values.count; i++) {
        writer_string(p->out, i ? ", " : "");
        write_mlir_type(p->out, values.at[i].shape);
    }
    writer_string(p->out, after);
}

static void print_result_types(Printer *p, Values results)
{
    print_types(p, results.count == 1 ? " -> " : " -> (", results, results.count == 1 ? "" : ")");
}

static void print_dictionary(Printer *p, const Writer *entries)
{
    if (entries->length)
        writer_format(p->out, " {%s}", writer_text(entries));
}

static void print_return(Printer *p, const char *name, Values results)
{
    start_line(p, name);
    if (results.count) {
        print_names(p, " ", results, " : ");
        print_types(p, "", results, "");
    }
}

/* The origin of each leaf, or none if the instruction's does not fit its shape. */
static OriginList leaf_origins(Printer *p, const Instr *instr)
{
    const char *text = annotation_find(instr->annotations, "origin");
    const Origin *origin = text ? origin_parse(p->arena, text) : NULL;
    return origin && origin_matches(origin, instr->shape) ? origin_leaves(p->arena, origin) : (OriginList){0};
}

/* The origin of an op whose results are the instruction's leaves. */
static const char *flat_origin(Printer *p, const Instr *instr)
{
    const char *text = annotation_find(instr->annotations, "origin");
    OriginList leaves = leaf_origins(p, instr);
    if (!leaves.count)
        return text;
    return origin_text(p->arena, leaves.count == 1 ? leaves.at[0] : &(Origin){ORIGIN_TUPLE, .elements = leaves});
}

static Values print_call(Printer *p, Computation *callee, Values operands, const Instr *instr)
{
    Writer entries = {.arena = p->arena};
    Values results = define(p, callee->root->shape);
    print_names(p, arena_format(p->arena, "func.call @%s(", function_name(p, callee)), operands, ")");
    if (instr)
        write_mlir_annotations(&entries, instr->annotations,
                               instr->op == OP_ASYNC_START ? NULL : flat_origin(p, instr));
    print_dictionary(p, &entries);
    print_types(p, " : (", operands, ")");
    print_result_types(p, results);
    write_mlir_location(p->out, provenance_of(instr ? instr->annotations : NULL, &p->frames, p->arena));
    return results;
}

static Values name_arguments(Printer *p, const Computation *computation)
{
    Values arguments = {0};
    for (int i = 0; i < computation->parameters.count; i++)
        append(p, &arguments, leaves_of(p, computation->parameters.at[i]->shape));
    for (int i = 0; i < arguments.count; i++)
        arguments.at[i].name = arena_format(p->arena, "%%arg%d", p->next_argument++);
    return arguments;
}

/* A body that several instructions share is printed once, as a function, unless it is a plain one on scalars.
 * So is one whose parameters have origins, because only a function's arguments have attributes. */
static bool prints_inline(const Printer *p, const Instr *instr, const Computation *body)
{
    enum { MAX_DEPTH = 32 };
    bool is_plain = instr->op != OP_WHILE && instr->op != OP_CONDITIONAL;
    FOR_EACH_INSTR(inner, body) {
        if (inner->op == OP_PARAMETER && annotation_find(inner->annotations, "origin") && !is_plain)
            return false;
        is_plain &= !inner->called_count;
    }
    return is_plain || (p->callers[body->id] == 1 && p->depth < MAX_DEPTH);
}

static void print_region(Printer *p, const Instr *instr, int position, const Values *operands)
{
    Computation *body = instr->called[position];
    bool is_branch = instr->op == OP_CONDITIONAL;
    Values arguments = is_branch ? operands[position + 1] : name_arguments(p, body);
    writer_string(p->out, position ? ", {" : " ({");
    if (!is_branch) {
        start_line(p, "^bb0(");
        for (int i = 0; i < arguments.count; i++)
            print_types(p, arena_format(p->arena, "%s%s: ", i ? ", " : "", arguments.at[i].name),
                        part_of(arguments, i, 1), "");
        writer_string(p->out, "):");
    }
    p->depth++;
    print_return(p, "stablehlo.return",
                 prints_inline(p, instr, body) ? print_body(p, body, arguments) : print_call(p, body, arguments, NULL));
    p->depth--;
    start_line(p, position + 1 < instr->called_count ? "}" : "})");
}

static void cannot_print(Printer *p, const Instr *instr, const char *cause)
{
    p->failed = true;
    diag_record_error(p->diag, instr->location, "cannot write '%s' as StableHLO: %s", instr->name, cause);
}

static void write_custom_call(Printer *p, Writer *entries, const Instr *instr)
{
    const char *configuration = instr->attributes->backend_config;
    const char *version = annotation_find(instr->annotations, "api_version");
    if (instr->attributes->window.sizes.count || instr->attributes->input_dims.spatial.count)
        cannot_print(p, instr, "a custom call has no window there; translate the module from before optimisation");
    if (configuration) {
        bool is_typed = version && !strcmp(version, "API_VERSION_TYPED_FFI") && is_braced_text(configuration);
        write_mlir_key(entries, is_typed ? "mhlo.backend_config" : "backend_config");
        (is_typed ? writer_string : write_mlir_string)(entries, configuration);
    }
    if (instr->called_count)
        write_mlir_key(entries, "called_computations");
    for (int i = 0; i < instr->called_count; i++)
        writer_format(entries, "%s@%s%s", i ? ", " : "[", function_name(p, instr->called[i]),
                      i + 1 < instr->called_count ? "" : "]");
}

static void write_all_to_all(Printer *p, Writer *entries, const Instr *instr)
{
    const Attributes *fields = instr->attributes;
    int64_t devices = fields->channel_id ? p->module->partition_count : p->module->replica_count;
    if (!fields->groups.rows && !devices)
        cannot_print(p, instr, "list its replica groups, or give the number of devices in the module's header");
    writer_format(entries, ", concat_dimension = %" PRId64 " : i64, split_count = %" PRId64 " : i64",
                  fields->dimensions.at[0], fields->groups.rows ? fields->groups.columns : devices);
}

static void write_scan_segments(Writer *entries, const Instr *scan)
{
    int carries = (int)scan->attributes->carry_count;
    writer_format(entries, ", operandSegmentSizes = array<i32: %d, %d>, resultSegmentSizes = array<i32: %d, %d>",
                  scan_input_count(scan), carries, scan_output_count(scan), carries);
}

static Values print_constant(Printer *p, const Shape *shape, const void *elements, const Writer *entries)
{
    Values results = define(p, shape);
    writer_string(p->out, "stablehlo.constant");
    print_dictionary(p, entries);
    writer_string(p->out, " ");
    write_mlir_literal(p->out, shape, elements);
    return results;
}

static bool has_short_form(const Instr *instr, const char *name)
{
    bool is_uniform = op_has(instr->op, OP_ELEMENTWISE) && name[0] == 's' && instr->op != OP_COMPARE &&
                      instr->op != OP_REDUCE_PRECISION && instr->op != OP_MAP && instr->op != OP_SELECT;
    for (int i = 0; i < instr->operand_count; i++)
        is_uniform &= shape_matches(instr->operands[i]->shape, instr->shape);
    return is_uniform;
}

static Values print_op(Printer *p, const Instr *instr, const Values *operands, Values flat)
{
    Writer entries = {.arena = p->arena};
    const char *name = stablehlo_op_name(p->arena, instr->op);
    write_mlir_fields(&entries, instr->op, instr->attributes);
    if (instr->op == OP_CUSTOM_CALL) {
        write_custom_call(p, &entries, instr);
    } else if (instr->op == OP_ALL_TO_ALL) {
        write_all_to_all(p, &entries, instr);
    } else if (instr->op == OP_SCAN) {
        write_scan_segments(&entries, instr);
    } else if (instr->op == OP_RNG) {
        const Dims *dims = &instr->shape->dims;
        append(p, &flat,
               print_constant(p, shape_array(p->module, TYPE_S64, DIMS(dims->count)), dims->at, &(Writer){0}));
    } else if (instr->op == OP_CONDITIONAL) {
        flat = operands[0];
        name = instr_type(instr->operands[0]) == TYPE_PRED ? "stablehlo.if" : name;
    }
    write_mlir_annotations(&entries, instr->annotations, flat_origin(p, instr));
    if (instr->op == OP_CONSTANT && shape_is_array(instr->shape))
        return print_constant(p, instr->shape, instr->literal, &entries);

    Values results = define(p, instr->shape);
    bool is_short = has_short_form(instr, name);
    print_names(p, is_short ? arena_format(p->arena, "%s ", name) : arena_format(p->arena, "\"%s\"(", name), flat,
                is_short ? "" : ")");
    for (int i = 0; instr->op != OP_CUSTOM_CALL && i < instr->called_count; i++)
        print_region(p, instr, i, operands);
    print_dictionary(p, &entries);
    print_types(p, is_short ? " : " : " : (", is_short ? results : flat, is_short ? "" : ")");
    if (!is_short)
        print_result_types(p, results);
    write_mlir_location(p->out, provenance_of(instr->annotations, &p->frames, p->arena));
    return results;
}

static bool ends_async(Op op)
{
    return op == OP_ASYNC_UPDATE || op == OP_ASYNC_DONE || op == OP_COPY_DONE || op == OP_ALL_GATHER_DONE ||
           op == OP_ALL_REDUCE_DONE || op == OP_COLLECTIVE_PERMUTE_DONE;
}

/* The start of an asynchronous op stands for the op's results, not for the tuple that its shape describes. */
static bool is_async_state(Op op)
{
    return op == OP_ASYNC_START || op == OP_ASYNC_UPDATE || op == OP_COPY_START || op == OP_ALL_GATHER_START ||
           op == OP_COLLECTIVE_PERMUTE_START;
}

static Values print_instr(Printer *p, const Instr *instr, const Values *operands)
{
    Op op = instr->op;
    if (op == OP_GET_TUPLE_ELEMENT)
        return element_of(p, instr->operands[0]->shape, operands[0], instr->attributes->index);
    if (op == OP_COPY || op == OP_COPY_START || op == OP_ADD_DEPENDENCY || ends_async(op))
        return operands[0];
    Values flat = {0};
    for (int i = 0; i < instr->operand_count; i++)
        append(p, &flat, operands[i]);
    if (op == OP_TUPLE)
        return flat;
    if (op == OP_CALL || op == OP_FUSION || op == OP_ASYNC_START)
        return print_call(p, instr->called[0], flat, instr);
    const Computation *rewritten = rewrite_for_stablehlo(instr);
    return rewritten ? print_body(p, rewritten, flat) : print_op(p, instr, operands, flat);
}

static Values print_body(Printer *p, const Computation *computation, Values arguments)
{
    Values *values = ARENA_ARRAY(p->arena, Values, computation->id_limit);
    for (int i = 0, start = 0; i < computation->parameters.count; i++) {
        const Instr *parameter = computation->parameters.at[i];
        values[parameter->id] = part_of(arguments, start, shape_leaf_count(parameter->shape));
        start += values[parameter->id].count;
    }
    FOR_EACH_INSTR(instr, computation) {
        bool is_state_read = is_async_state(instr->op) && instr == computation->root;
        Values *operands = ARENA_ARRAY(p->arena, Values, instr->operand_count);
        for (int i = 0; i < instr->operand_count; i++) {
            operands[i] = values[instr->operands[i]->id];
            is_state_read |= is_async_state(instr->operands[i]->op) && !ends_async(instr->op);
        }
        if (is_state_read)
            cannot_print(p, instr, "only the end of an asynchronous op may use its start");
        if (p->failed)
            return leaves_of(p, shape_tuple(p->module, NULL, 0));
        if (instr->op != OP_PARAMETER)
            values[instr->id] = print_instr(p, instr, operands);
    }
    return values[computation->root->id];
}

/* Arrays are bound to the entry's arguments by name, so a name that the value does not show goes in its location.
 * That of a tuple would tell none of its leaves apart. */
static const char *parameter_location(Printer *p, const Instr *parameter, const char *value)
{
    if (parameter->parent != p->module->entry || shape_leaf_count(parameter->shape) > 1)
        return provenance_of(parameter->annotations, NULL, p->arena).name;
    const char *name = argument_name(p->arena, parameter);
    return strcmp(name, value + strlen("%")) != 0 ? name : NULL;
}

/* A tuple's sharding is a list of its leaves', and so does not fit any one of them. */
static void print_arguments(Printer *p, const Computation *computation, Values arguments)
{
    int *aliased = ARENA_ARRAY(p->arena, int, arguments.count), position = 0;
    for (int i = 0; computation == p->module->entry && i < p->module->donations.count; i++)
        aliased[p->module->donations.at[i].argument] = p->module->donations.at[i].result + 1;
    for (int i = 0; i < computation->parameters.count; i++) {
        const Instr *parameter = computation->parameters.at[i];
        OriginList origins = leaf_origins(p, parameter);
        for (int leaf = 0, count = shape_leaf_count(parameter->shape); leaf < count; leaf++, position++) {
            Writer entries = {.arena = p->arena};
            const Origin *origin = leaf < origins.count ? origins.at[leaf] : NULL;
            write_mlir_annotations(&entries, shape_is_tuple(parameter->shape) ? NULL : parameter->annotations,
                                   origin && origin->name ? origin_text(p->arena, origin) : NULL);
            if (aliased[position]) {
                write_mlir_key(&entries, "tf.aliasing_output");
                writer_format(&entries, "%d : i32", aliased[position] - 1);
            }
            writer_format(p->out, "%s%s: ", position ? ", " : "", arguments.at[position].name);
            write_mlir_type(p->out, arguments.at[position].shape);
            print_dictionary(p, &entries);
            write_mlir_location(p->out,
                                (Provenance){.name = parameter_location(p, parameter, arguments.at[position].name)});
        }
    }
}

static void print_function(Printer *p, Computation *computation)
{
    p->next_value = p->next_argument = 0;
    Values arguments = name_arguments(p, computation);
    start_line(p, computation == p->module->entry ? "func.func public" : "func.func private");
    writer_format(p->out, " @%s(", function_name(p, computation));
    print_arguments(p, computation, arguments);
    writer_string(p->out, ")");
    print_result_types(p, leaves_of(p, computation->root->shape));
    writer_string(p->out, " {");
    p->depth++;
    print_return(p, "return", print_body(p, computation, arguments));
    p->depth--;
    start_line(p, "}");
}

static void print_header(Printer *p)
{
    const Module *module = p->module;
    Writer entries = {.arena = p->arena};
    write_mlir_annotations(&entries, module->annotations, NULL);
    /* It tells a module that is already partitioned from one with a global signature. */
    if (module->is_scheduled && module->partition_count > 1) {
        write_mlir_key(&entries, "mhlo.is_scheduled");
        writer_string(&entries, "true");
    }
    const int64_t counts[] = {module->partition_count, module->replica_count};
    for (int i = 0; i < COUNT_OF(counts); i++)
        if (counts[i]) {
            write_mlir_key(&entries, i ? "mhlo.num_replicas" : "mhlo.num_partitions");
            writer_format(&entries, "%" PRId64 " : i32", counts[i]);
        }
    writer_format(p->out, "module @%s%s", legal_name(p, module->name), entries.length ? " attributes" : "");
    print_dictionary(p, &entries);
    writer_string(p->out, " {");
}

bool print_stablehlo(Module *module, Writer *writer, Diag *diag)
{
    Arena arena = {0};
    Printer p = {module,
                 &arena,
                 writer,
                 diag,
                 .depth = 1,
                 .frames = module_stack_frames(module, &arena),
                 .callers = ARENA_ARRAY(&arena, int, module->id_limit),
                 .names = ARENA_ARRAY(&arena, const char *, module->id_limit),
                 .taken_names = {.arena = &arena},
                 .leaf_starts = {.arena = &arena}};
    FOR_EACH_INSTR_IN(instr, module_computations(module, &arena))
        for (int j = 0; j < instr->called_count; j++)
            p.callers[instr->called[j]->id]++;
    print_header(&p);
    function_name(&p, module->entry);
    for (int i = 0; i < p.functions.count && !p.failed; i++)
        print_function(&p, p.functions.at[i]);
    writer_string(writer, "\n}\n");
    arena_release(&arena);
    return !p.failed;
}
