/* The values in a report: a small part of Python and NumPy, listed in docs/regressions.md. It shares no arithmetic with
 * the interpreter, whose results it is there to check, and it can reach nothing outside itself. */
#ifndef HLOC_TOOLS_REGRESS_VALUES_CALCULATOR_H
#define HLOC_TOOLS_REGRESS_VALUES_CALCULATOR_H

#include <setjmp.h>

#include "runtime/plan/plan.h"
#include "support/arrays/complex.h"
#include "support/cursor.h"
#include "support/map.h"

/* Holds an element of any type exactly, a 64-bit integer too. */
typedef long double complex Number;

typedef enum {
    DATUM_ARRAY,
    DATUM_LIST,
    DATUM_TUPLE,
    DATUM_STRING,
    DATUM_NONE,
    DATUM_ELLIPSIS,
    DATUM_SLICE,    /* its items are the start, the stop and the step */
    DATUM_FUNCTION, /* or a type; a method's one item is its array */
    DATUM_LAMBDA,   /* its items are the names of its parameters */
    DATUM_NEAR,     /* its items are the value and the tolerance */
} DatumKind;

typedef struct Datum Datum;
typedef VEC(Datum *) Data;

struct Datum {
    DatumKind kind;
    ElementType type;
    bool is_weak; /* a number of Python's own, which takes the type of the array that it meets */
    const Dims *dims;
    Number *at;
    Data items;
    const char *text;    /* of a string, or a function's name */
    const char *keyword; /* of an argument that was given by name */
    Cursor body;
};

enum { TWISTER_WORDS = 624, MOST_NUMBERS = 1 << 26 };

/* Start one with its arena, Diag and source. An error ends the evaluation by a jump to `failed`. */
typedef struct {
    Arena *arena;
    Diag *diag;
    const Source *source;
    jmp_buf failed;
    const char *place; /* in the source, of what is being computed */
    Map names;
    const struct Binding *locals;
    int depth;
    int64_t spent; /* up to MOST_NUMBERS */
    uint32_t twister[TWISTER_WORDS];
    int64_t draws;
} Calculator;

/* expression.c. The text lies in the source. */
Datum *calculate(Calculator *c, Cursor text);
void calculate_statements(Calculator *c, Cursor text);
_Noreturn void calculator_fail(Calculator *c, const char *format, ...) PRINTF_LIKE(2);

/* functions.c. Each gives NULL for a name that it does not know. */
Datum *datum_named(Calculator *c, const char *name, bool is_in_numpy);
Datum *datum_attribute(Calculator *c, Datum *owner, const char *name);
Datum *datum_call(Calculator *c, const Datum *function, Data arguments);

/* numbers.c */
typedef enum {
    DO_EQUAL,
    DO_DIFFER,
    DO_LESS,
    DO_AT_MOST,
    DO_GREATER,
    DO_AT_LEAST,
    DO_OR,
    DO_XOR,
    DO_AND,
    DO_SHIFT_LEFT,
    DO_SHIFT_RIGHT,
    DO_ADD,
    DO_SUBTRACT,
    DO_MULTIPLY,
    DO_DIVIDE,
    DO_POWER,
    DO_FLOOR_DIVIDE,
    DO_MODULO,
    DO_REMAINDER,
    DO_MAXIMUM,
    DO_MINIMUM,
    DO_MATMUL,
} Arithmetic;

/* Counts work and memory, and fails when a report has asked for too much. */
void calculator_spend(Calculator *c, int64_t numbers);
Datum *datum_create(Calculator *c, DatumKind kind);
Datum *datum_zeros(Calculator *c, ElementType type, Dims dims);
Datum *datum_number(Calculator *c, ElementType type, Number value);
/* An array as it is, or a list as NumPy would read it. */
Datum *datum_array(Calculator *c, Datum *datum);
/* A new array of that type. */
Datum *datum_cast(Calculator *c, Datum *datum, ElementType type);
/* The type that NumPy gives a result of two arrays. */
ElementType promoted_type(const Datum *a, const Datum *b);
Number number_in_type(Calculator *c, ElementType type, Number value);
Number number_combine(Calculator *c, Arithmetic op, ElementType type, Number a, Number b);
Datum *datum_combine(Calculator *c, Arithmetic op, Datum *a, Datum *b);
int64_t datum_integer(Calculator *c, Datum *datum);
/* An array's elements as the host holds them, and back. */
void *datum_bytes(Calculator *c, const Datum *array);
Datum *datum_from_bytes(Calculator *c, ElementType type, Dims dims, const void *bytes);

/* places.c. Places are an array of row-major positions in another. */
Datum *strided_places(Calculator *c, Dims dims, Dims strides, int64_t start);
Datum *subscript_places(Calculator *c, Dims dims, Datum *index);
Datum *datum_pick(Calculator *c, const Datum *array, const Datum *places);
void datum_put(Calculator *c, Datum *array, const Datum *places, Datum *values);
Datum *datum_subscript(Calculator *c, Datum *datum, Datum *index);
Datum *datum_reshape(Calculator *c, const Datum *array, Dims dims);
Datum *datum_transpose(Calculator *c, const Datum *array, Dims order);
Dims common_dims(Calculator *c, Dims a, Dims b);
Datum *datum_broadcast(Calculator *c, Datum *array, Dims dims);
/* A position below `size`, where a negative one counts from the end. */
int64_t checked_position(Calculator *c, int64_t position, int64_t size);
/* The items of a list, or the rows of an array. */
Data datum_items(Calculator *c, Datum *datum);

static inline int64_t datum_size(const Datum *array)
{
    return dims_product(*array->dims);
}

static inline bool datum_is_sequence(const Datum *datum)
{
    return datum->kind == DATUM_LIST || datum->kind == DATUM_TUPLE;
}

static inline int64_t integer_at(const Datum *array, int64_t position)
{
    return (int64_t)creall(array->at[position]);
}

#endif
