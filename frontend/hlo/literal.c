/* Constants, read straight from the text into their elements. */
#include <inttypes.h>

#include "frontend/hlo/syntax.h"

typedef struct {
    HloParser *parser;
    Cursor text;
    Location location;
    const Shape *shape;
    void *data;
    int64_t count; /* of numbers stored */
} LiteralReader;

static Location here(LiteralReader *reader)
{
    cursor_peek(&reader->text);
    return location_of(reader->parser, (Cursor){reader->text.at, reader->text.at});
}

static bool expect(LiteralReader *reader, const char *text)
{
    return cursor_take(&reader->text, text) ||
           diag_error(reader->parser->diag, here(reader), "expected '%s' in a constant of shape %s", text,
                      shape_text(&reader->parser->scratch, reader->shape));
}

static bool read_number(LiteralReader *reader)
{
    Cursor token = cursor_word(&reader->text, "+-.");
    if (cursor_length(token) && cursor_take(&reader->text, "(")) {
        cursor_word(&reader->text, "");
        cursor_take(&reader->text, ")");
        token.end = reader->text.at;
    }
    return read_element(location_of(reader->parser, token), type_real_part(reader->shape->type), reader->data,
                        reader->count++, reader->parser->diag);
}

static bool read_scalar(LiteralReader *reader)
{
    if (!type_is(reader->shape->type, CLASS_COMPLEX))
        return read_number(reader);
    return expect(reader, "(") && read_number(reader) && expect(reader, ",") && read_number(reader) &&
           expect(reader, ")");
}

static bool read_elements(LiteralReader *reader, int dimension)
{
    if (dimension == reader->shape->dims.count)
        return read_scalar(reader);
    if (!expect(reader, "{"))
        return false;
    int64_t size = reader->shape->dims.at[dimension], count = 0;
    for (; count < size && cursor_peek(&reader->text) != '}'; count++)
        if (!read_elements(reader, dimension + 1) || (cursor_peek(&reader->text) != '}' && !expect(reader, ",")))
            return false;
    if ((count == size || shape_size(reader->shape) == 0) && cursor_take(&reader->text, "}"))
        return true;
    return diag_error(reader->parser->diag, here(reader),
                      "dimension %d of %s has %" PRId64 " elements, but the constant gives %s", dimension,
                      shape_text(&reader->parser->scratch, reader->shape), size, count < size ? "fewer" : "more");
}

static bool take_ellipsis(Cursor *text)
{
    Cursor rest = *text;
    if (!cursor_take(&rest, "{") || !cursor_take(&rest, "...") || !cursor_take(&rest, "}"))
        return cursor_take(text, "...");
    *text = rest;
    return true;
}

static bool read_array(LiteralReader *reader, Instr *constant, bool elided)
{
    const Shape *shape = reader->shape;
    Diag *diag = reader->parser->diag;
    if (!shape_is_array(shape))
        return diag_error(diag, reader->location, "a token cannot be a constant; make one with after-all()");
    if (elided && shape_size(shape))
        return true;
    /* Each element takes a character, so a wrong shape cannot ask for much more memory than the text has. */
    if (shape_size(shape) > (int64_t)cursor_length(reader->text))
        return diag_error(diag, here(reader), "%s has %" PRId64 " elements, but the constant gives fewer",
                          shape_text(&reader->parser->scratch, shape), shape_size(shape));
    constant->literal = reader->data =
        arena_try_allocate(&reader->parser->module->arena, (size_t)shape_bytes(shape) + 1);
    reader->count = 0;
    if (!reader->data)
        return diag_error(diag, reader->location, "out of memory for this constant");
    return elided || read_elements(reader, 0);
}

static Instr *read_value(LiteralReader *reader, const Shape *shape, bool elided)
{
    elided = elided || take_ellipsis(&reader->text);
    Instr **elements = ARENA_ARRAY(&reader->parser->scratch, Instr *, shape->element_count);
    bool has_parentheses = shape_is_tuple(shape) && !elided;
    for (int i = 0; i < shape->element_count; i++) {
        reader->shape = shape;
        if ((has_parentheses && !expect(reader, i ? "," : "(")) ||
            !(elements[i] = read_value(reader, shape->elements[i], elided)))
            return NULL;
    }
    reader->shape = shape;
    if (has_parentheses && ((!shape->element_count && !expect(reader, "(")) || !expect(reader, ")")))
        return NULL;
    Instr *instr = instr_create(reader->parser->computation, NULL, shape_is_tuple(shape) ? OP_TUPLE : OP_CONSTANT,
                                shape, elements, shape->element_count);
    instr->location = reader->location;
    return shape_is_tuple(shape) || read_array(reader, instr, elided) ? instr : NULL;
}

Instr *read_constant(HloParser *parser, const Shape *shape, Location literal, Location location)
{
    LiteralReader reader = {.parser = parser, .text = cursor_over(literal), .location = location, .shape = shape};
    Instr *instr = expect(&reader, "(") ? read_value(&reader, shape, false) : NULL;
    return instr && expect(&reader, ")") ? instr : NULL;
}
