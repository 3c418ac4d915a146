/* The grammar's actions for instructions. */
#include <ctype.h>
#include <string.h>

#include "frontend/hlo/syntax.h"
#include "ir/infer/infer.h"

void syntax_operand(HloParser *parser, Location name, const Shape *shape)
{
    VEC_PUSH(&parser->scratch, &parser->operands, (Operand){name, shape, NULL});
}

void syntax_tuple_element(HloParser *parser, Location number)
{
    Operand *operand = &parser->operands.at[parser->operands.count - 1];
    Attributes attributes = {0};
    Cursor digits = cursor_over(number);
    if (!cursor_integer(&digits, &attributes.index))
        diag_record_error(parser->diag, number, "no tuple has this many elements");
    Instr *element = instr_create(parser->computation, NULL, OP_GET_TUPLE_ELEMENT, NULL, NULL, 1);
    element->attributes = attributes_intern(parser->module, &attributes);
    element->location = number;
    VEC_PUSH(&parser->scratch, &parser->references, (Reference){element, 0, {operand->name, NULL, operand->nested}});
    operand->nested = element;
}

void syntax_attribute(HloParser *parser, Location name, Location value)
{
    VEC_PUSH(&parser->scratch, &parser->attributes, (AttributeSyntax){name, value});
}

static bool is_one_of(Location token, const char *words)
{
    for (Cursor rest = cursor_of(words); cursor_peek(&rest);) {
        Cursor word = cursor_word(&rest, "-_");
        if (cursor_length(word) == token.length && !memcmp(word.at, location_text(token), token.length))
            return true;
    }
    return false;
}

/* `exp` and `mul` are abbreviations, not misspellings, and `exp` is not short for `exp2`. */
static bool abbreviates(Location opcode, const char *name)
{
    return !strncmp(name, location_text(opcode), opcode.length) && !isdigit((unsigned char)name[opcode.length]);
}

static Op nearest_op(Location opcode)
{
    Op nearest = 0, shortest = OP_COUNT;
    for (Op op = 0; op < OP_COUNT; op++) {
        const char *name = op_name(op);
        if (edit_distance(opcode, name) < edit_distance(opcode, op_name(nearest)))
            nearest = op;
        if (abbreviates(opcode, name) && (shortest == OP_COUNT || strlen(name) < strlen(op_name(shortest))))
            shortest = op;
    }
    return shortest != OP_COUNT ? shortest : nearest;
}

static bool refuse_op(HloParser *parser, Location opcode)
{
    if (is_one_of(opcode, "infeed outfeed"))
        return refuse_host_transfer(opcode, parser->diag);
    if (is_one_of(opcode, "dynamic-reshape set-dimension-size"))
        return refuse_dynamic_shape(opcode, parser->diag);
    if (is_one_of(opcode, "rng-get-and-update-state scaled-dot stochastic-convert"))
        return diag_error(parser->diag, opcode, "the op '%.*s' is not supported; write it with other ops",
                          QUOTE(opcode));
    return diag_error(parser->diag, opcode, "unknown op '%.*s'; did you mean '%s'?", QUOTE(opcode),
                      op_name(nearest_op(opcode)));
}

/* XLA writes an asynchronous wrapper around `op` as `op-start`, `op-update` and `op-done`. */
static bool find_op(HloParser *parser, Location opcode, Op *op, Op *wrapped)
{
    *wrapped = OP_COUNT;
    if (op_from_name(location_text(opcode), opcode.length, op) || find_stand_in(opcode, op))
        return true;
    for (*op = OP_ASYNC_START; *op <= OP_ASYNC_DONE; ++*op) {
        const char *suffix = strchr(op_name(*op), '-');
        size_t stem = opcode.length - strlen(suffix);
        if (opcode.length > strlen(suffix) && !memcmp(location_text(opcode) + stem, suffix, strlen(suffix)) &&
            op_from_name(location_text(opcode), stem, wrapped) && op_table[*wrapped].arity != 0)
            return true;
    }
    return refuse_op(parser, opcode);
}

/* Makes the computation that an `op-start` stands for, and gives the attributes to the op inside it. */
static bool wrap_op(HloParser *parser, Instr *start, Op op)
{
    Module *module = parser->module;
    const Shape *shape = start->shape;
    if (shape->element_count < 2 || !shape_is_tuple(shape->elements[0]))
        return diag_error(parser->diag, start->location, "the shape of %s-start must be ((operands), result, ...)",
                          op_name(op));
    Computation *body = computation_create(module, "async_wrapped");
    body->location = start->location;
    for (int i = 0; i < shape->elements[0]->element_count; i++) {
        Instr *parameter = instr_create(body, NULL, OP_PARAMETER, shape->elements[0]->elements[i], NULL, 0);
        parameter->attributes = attributes_intern(module, &(Attributes){.index = i});
        parameter->location = start->location;
        VEC_PUSH(&module->arena, &body->parameters, parameter);
    }
    Instr *root = body->root =
        instr_create(body, NULL, op, shape->elements[1], body->parameters.at, body->parameters.count);
    root->location = start->location;
    instr_set_called(start, &body, 1);
    if (!read_attributes(parser, root))
        return false;
    /* These two follow the shape of the instruction that they were written on. */
    static const char *const outer[] = {"sharding", "origin"};
    for (int i = 0; i < COUNT_OF(outer); i++) {
        const char *text = annotation_find(root->annotations, outer[i]);
        start->annotations = annotation_set(module, start->annotations, outer[i], text);
        root->annotations = annotation_set(module, root->annotations, outer[i], NULL);
    }
    return true;
}

static Instr *create_parameter(HloParser *parser, const Shape *shape, Location opcode)
{
    Attributes attributes = {0};
    Cursor number = parser->operands.count == 1 ? cursor_over(parser->operands.at[0].name) : cursor_of("");
    if (!cursor_integer(&number, &attributes.index)) {
        diag_record_error(parser->diag, opcode, "a parameter needs its number, as in parameter(0)");
        return NULL;
    }
    Instr *parameter = instr_create(parser->computation, NULL, OP_PARAMETER, shape, NULL, 0);
    parameter->attributes = attributes_intern(parser->module, &attributes);
    VEC_PUSH(&parser->scratch, &parser->parameters, parameter);
    return parameter;
}

static Instr *create_instr(HloParser *parser, Op op, const Shape *shape, Location opcode)
{
    if (op == OP_PARAMETER)
        return create_parameter(parser, shape, opcode);
    if (op == OP_CONSTANT)
        return read_constant(parser, shape, parser->operands.count ? parser->operands.at[0].name : opcode, opcode);
    Instr *instr = instr_create(parser->computation, NULL, op, shape, NULL, parser->operands.count);
    for (int i = 0; i < parser->operands.count; i++)
        VEC_PUSH(&parser->scratch, &parser->references, (Reference){instr, i, parser->operands.at[i]});
    return instr;
}

static bool define(HloParser *parser, Instr *instr, bool is_root, Location name)
{
    Computation *computation = parser->computation;
    void **slot = map_slot(&parser->instructions, location_text(name), name.length);
    const Instr *earlier = *slot;
    *slot = instr;
    instr->name = copy_token(parser, name);
    if (earlier)
        return diag_error(parser->diag, name, "'%s' is already defined on line %zu", earlier->name,
                          location_line(earlier->location));
    if (is_root && computation->root)
        return diag_error(parser->diag, name, "'%s' already has a ROOT, '%s'", computation->name,
                          computation->root->name);
    if (is_root)
        computation->root = instr;
    return true;
}

/* Whether it nests within the limit, and has no more parts than are left. */
static bool is_bounded(const Shape *shape, int depth, int64_t *parts_left)
{
    bool fits = --*parts_left >= 0 && depth + shape_is_tuple(shape) <= MAX_NESTING;
    for (int i = 0; fits && i < shape->element_count; i++)
        fits = is_bounded(shape->elements[i], depth + 1, parts_left);
    return fits;
}

static bool ask_for_shape(HloParser *parser, Location opcode)
{
    return diag_error(parser->diag, opcode, "this op needs the result's shape before it, as in f32[2,3] %.*s(...)",
                      QUOTE(opcode));
}

/* What only a declared shape can say, such as a dot's type, is the first operand's. */
static bool infer_missing_shape(HloParser *parser, Instr *instr)
{
    enum { MOST_INFERRED_PARTS = 4096 }; /* a tuple of tuples could double with each line */
    for (int i = 0; i < instr->called_count; i++)
        if (!instr->called[i] || !instr->called[i]->root || !instr->called[i]->root->shape)
            return ask_for_shape(parser, instr->location);
    instr->shape = instr->operand_count ? instr->operands[0]->shape : shape_array(parser->module, TYPE_TOKEN, NO_DIMS);
    const Shape *shape = infer_shape(instr, &parser->scratch, parser->diag);
    if (!shape)
        return false;
    instr->shape = shape;
    return is_bounded(shape, 0, &(int64_t){MOST_INFERRED_PARTS}) || ask_for_shape(parser, instr->location);
}

bool infer_missing_shapes(HloParser *parser)
{
    FOR_EACH_INSTR(instr, parser->computation)
        if (!instr->shape && !infer_missing_shape(parser, instr))
            return false;
    return true;
}

static Instr *add_instruction(HloParser *parser, ShapeSyntax shape, Location opcode)
{
    static const char declared[] =
        "parameter constant iota convert bitcast bitcast-convert reshape broadcast "
        "custom-call rng rng-bit-generator async-start ragged-dot ragged-all-to-all send send-done recv recv-done";
    Op op, wrapped;
    if (!find_op(parser, opcode, &op, &wrapped))
        return NULL;
    if (!shape.shape && (wrapped != OP_COUNT || is_one_of(opcode, declared)))
        return ask_for_shape(parser, opcode), NULL;
    if (shape.shape && !is_bounded(shape.shape, 0, &(int64_t){INT64_MAX}))
        return refuse_nesting(opcode, parser->diag), NULL;
    Instr *instr = create_instr(parser, op, shape.shape, opcode);
    if (!instr)
        return NULL;
    instr->location = opcode;
    if (!shape.has_layout && parser->entry_layout.parameters)
        VEC_PUSH(&parser->scratch, &parser->without_layout, instr);
    bool is_wrapper = op == OP_ASYNC_START && wrapped != OP_COUNT;
    return (is_wrapper ? wrap_op(parser, instr, wrapped) : read_attributes(parser, instr)) ? instr : NULL;
}

void syntax_nested_instruction(HloParser *parser, ShapeSyntax shape, Location opcode, int count)
{
    int outer_count = parser->operands.count - count;
    Operand *outer = parser->operands.at;
    parser->operands.at = count ? outer + outer_count : outer, parser->operands.count = count;
    Instr *nested = parser->diag->error ? NULL : add_instruction(parser, shape, opcode);
    parser->operands.at = outer, parser->operands.count = outer_count;
    VEC_PUSH(&parser->scratch, &parser->operands, (Operand){opcode, NULL, nested});
}

void syntax_instruction(HloParser *parser, bool is_root, Location name, ShapeSyntax shape, Location opcode)
{
    Instr *instr = parser->diag->error ? NULL : add_instruction(parser, shape, opcode);
    if (instr)
        define(parser, instr, is_root, without_percent(name));
    parser->operands.count = parser->attributes.count = 0;
}
