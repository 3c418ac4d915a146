/* What the scanner, the grammar and its actions share. A token is its location. An action that fails records an
 * error, and the scanner then ends the input, so an action does nothing once there is one. */
#ifndef HLOC_FRONTEND_HLO_SYNTAX_H
#define HLOC_FRONTEND_HLO_SYNTAX_H

#include "frontend/common.h"
#include "support/cursor.h"

typedef struct {
    const Shape *shape; /* NULL where the text gives none */
    bool has_layout;
} ShapeSyntax;

typedef struct {
    VEC(const Shape *) shapes;
    bool has_layout;
} ShapeList;

typedef struct {
    Location name;
    const Shape *shape; /* as written before the name, or NULL */
    Instr *nested;      /* if it is written in place, and so has no name */
} Operand;

typedef struct {
    Location name, value;
} AttributeSyntax;

/* An operand that is looked up when its computation ends. */
typedef struct {
    Instr *user;
    int position;
    Operand operand;
} Reference;

typedef struct {
    Module *module;
    Diag *diag;
    Arena scratch;

    /* The scanner's: the text that it has yet to load, its place, open brackets, and where a value began. */
    Location unread;
    size_t offset, value_offset;
    int depth, value_depth, inline_depth;
    bool starts_inline;

    /* The pieces of the instruction or header being read. */
    Dims dims;
    VEC(Operand) operands;
    VEC(AttributeSyntax) attributes;

    /* The computation being read. */
    Computation *computation;
    Map instructions;
    VEC(Reference) references;
    InstrList parameters;

    Map computations;
    ComputationList mentioned;
    Computation *last_computation;
    InstrList without_layout; /* parameters and roots */
    struct {
        Location location;
        const Shape *parameters, *result;
    } entry_layout;
    Location aliases;
    Writer debug_tables;
    bool warned_of_spelling;
} HloParser;

static inline Cursor cursor_over(Location location)
{
    return (Cursor){location_text(location), location_text(location) + location.length};
}

static inline Location location_of(const HloParser *parser, Cursor text)
{
    const Source *source = parser->unread.source;
    return (Location){source, (size_t)(text.at - source->text), cursor_length(text)};
}

static inline bool token_is(Location token, const char *text)
{
    return cursor_equals(cursor_over(token), text);
}

static inline Location without_percent(Location name)
{
    size_t skipped = name.length && *location_text(name) == '%';
    return (Location){name.source, name.offset + skipped, name.length - skipped};
}

static inline char *copy_token(const HloParser *parser, Location token)
{
    return arena_substring(&parser->module->arena, location_text(token), token.length);
}

/* hlo_scanner.l */
bool run_hlo_parser(HloParser *parser);

/* syntax_module.c */
void syntax_header(HloParser *parser, Location name);
void syntax_entry_layout(HloParser *parser, Location location, ShapeSyntax parameters, ShapeSyntax result);
void syntax_debug_table(HloParser *parser, Location table);
void syntax_dimension(HloParser *parser, Location size);
ShapeSyntax syntax_array(HloParser *parser, Location type, Location layout);
ShapeList syntax_element(HloParser *parser, ShapeList list, ShapeSyntax element);
ShapeSyntax syntax_tuple(HloParser *parser, ShapeList list);
void syntax_open_computation(HloParser *parser, bool is_entry, Location name);
void syntax_close_computation(HloParser *parser, const Shape *result);
/* Reads the `{...}` that starts `text` as a computation of its own. NULL on an error. */
Computation *read_inline_computation(HloParser *parser, Cursor *text);
void syntax_close_inline(HloParser *parser, Location brace);
/* The computation of that name, which may be defined later. */
Computation *mention_computation(HloParser *parser, Location name);

/* syntax_instruction.c */
void syntax_operand(HloParser *parser, Location name, const Shape *shape);
/* `tuple#1`: makes the last operand that element of itself. */
void syntax_tuple_element(HloParser *parser, Location number);
void syntax_attribute(HloParser *parser, Location name, Location value);
void syntax_instruction(HloParser *parser, bool is_root, Location name, ShapeSyntax shape, Location opcode);
/* Replaces the last `count` operands by an instruction on them. */
void syntax_nested_instruction(HloParser *parser, ShapeSyntax shape, Location opcode, int count);
/* Gives a shape to each instruction of the computation that was written without one. */
bool infer_missing_shapes(HloParser *parser);

/* composites.c */
bool find_stand_in(Location opcode, Op *op);
bool rebuild_composites(HloParser *parser);

/* literal.c: a constant, or a tuple of them, from text in parentheses. NULL on an error. */
Instr *read_constant(HloParser *parser, const Shape *shape, Location literal, Location location);

/* attributes.c: gives the instruction the attributes read, as fields, called computations and annotations. */
bool read_attributes(HloParser *parser, Instr *instr);
/* Appends an annotation in constant time. `tail` is where the list ends; so is the result. */
const Annotation **append_annotation(HloParser *parser, const Annotation **tail, AttributeSyntax attribute);
bool check_attributes_differ(HloParser *parser);

/* replica_groups.c: listed, iota or mesh groups. It may record an error; the caller has a general one. */
bool read_groups(HloParser *parser, Cursor *text, Table *groups);
/* `{{0,1},{2}}`, after the first brace. NO_DEVICE fills the shorter rows. */
bool read_listed_groups(HloParser *parser, Cursor *text, Table *groups);

#endif
