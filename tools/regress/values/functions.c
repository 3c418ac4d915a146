/* Finding what a name means, and calling a function. */
#include "tools/regress/values/function.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* "f32", NumPy's "float32", or its code "f4". TYPE_COUNT if it is none. */
static ElementType type_called(const char *name)
{
    static const struct {
        const char *word, *code;
        TypeClass type_class;
    } spellings[] = {{"int", "i", CLASS_SIGNED},
                     {"uint", "u", CLASS_UNSIGNED},
                     {"float", "f", CLASS_FLOAT},
                     {"complex", "c", CLASS_COMPLEX}};
    if (strcmp(name, "bool") == 0 || strcmp(name, "bool_") == 0)
        return TYPE_PRED;
    size_t stem = strcspn(name, "0123456789");
    long size = strlen(name + stem) <= 3 ? strtol(name + stem, NULL, 10) : 0;
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        bool is_code = cursor_equals((Cursor){name, name + stem}, spellings[i].code);
        int bits = (int)(is_code ? 8 * size : size);
        if ((is_code || cursor_equals((Cursor){name, name + stem}, spellings[i].word)) && bits >= 8)
            return type_of_width(spellings[i].type_class, bits);
    }
    return TYPE_COUNT;
}

ElementType argument_type(Calculator *c, const Datum *datum, ElementType otherwise)
{
    ElementType type = !datum                                          ? otherwise
                       : datum->kind == DATUM_STRING                   ? type_called(datum->text)
                       : datum->kind == DATUM_FUNCTION && !datum->text ? datum->type
                                                                       : TYPE_COUNT;
    if (type == TYPE_COUNT)
        calculator_fail(c, "expected a type, such as f32");
    return type;
}

/* From an integer, a list of them, or a list of one such list. */
Dims argument_integers(Calculator *c, Datum *datum)
{
    if (datum_is_sequence(datum) && datum->items.count == 1 && datum_is_sequence(datum->items.at[0]))
        datum = datum->items.at[0];
    Data items = datum_is_sequence(datum) ? datum->items : (Data){&datum, 1, 1};
    if (items.count > MAX_INPUT_RANK)
        calculator_fail(c, "an array has at most %d dimensions", MAX_INPUT_RANK);
    Dims integers = {0};
    for (int i = 0; i < items.count; i++)
        dims_push(&integers, datum_integer(c, items.at[i]));
    return integers;
}

Dims argument_axes(Calculator *c, Datum *datum, int rank)
{
    Dims axes = argument_integers(c, datum);
    for (int i = 0; i < axes.count; i++)
        if (dims_find(axes, axes.at[i] = checked_position(c, axes.at[i], rank)) < i)
            calculator_fail(c, "each axis must be named once");
    return axes;
}

int argument_axis(Calculator *c, Datum *datum, int otherwise, int rank)
{
    return (int)checked_position(c, datum ? datum_integer(c, datum) : otherwise, rank);
}

Datum *datum_filled(Calculator *c, Dims dims, Datum *value, ElementType type)
{
    return datum_broadcast(c, datum_cast(c, value, type), dims);
}

static const Function *find_function(const char *name)
{
    static const Function *const tables[] = {making_functions, moving_functions, computing_functions};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Function *function = tables[i]; function->name; function++)
            if (strcmp(function->name, name) == 0)
                return function;
    return NULL;
}

/* A type is a function with no name. */
static Datum *function_datum(Calculator *c, const char *name, ElementType type)
{
    Datum *function = datum_create(c, DATUM_FUNCTION);
    function->text = name;
    function->type = type;
    return function;
}

Datum *datum_named(Calculator *c, const char *name, bool is_in_numpy)
{
    static const struct {
        const char *name;
        ElementType type;
        double value;
    } constants[] = {{"inf", TYPE_F64, INFINITY},
                     {"nan", TYPE_F64, NAN},
                     {"pi", TYPE_F64, M_PI},
                     {"True", TYPE_PRED, 1},
                     {"False", TYPE_PRED, 0}};
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (strcmp(constants[i].name, name) == 0)
            return datum_number(c, constants[i].type, constants[i].value);
    if (strcmp(name, is_in_numpy ? "newaxis" : "None") == 0)
        return datum_create(c, DATUM_NONE);
    const Function *function = find_function(name);
    if (function ? is_in_numpy || function->is_bare : strcmp(name, "np") == 0)
        return function_datum(c, name, TYPE_COUNT);
    ElementType type = type_called(name);
    bool is_type =
        is_in_numpy ? type != TYPE_COUNT : type_from_name(name, strlen(name), &type) && !type_is(type, CLASS_OTHER);
    return is_type ? function_datum(c, NULL, type) : NULL;
}

Datum *datum_attribute(Calculator *c, Datum *owner, const char *name)
{
    if (owner->kind == DATUM_FUNCTION && owner->text && strcmp(owner->text, "np") == 0)
        return datum_named(c, name, true);
    if (owner->kind != DATUM_ARRAY)
        return NULL;
    if (strcmp(name, "T") == 0)
        return datum_call(c, datum_attribute(c, owner, "transpose"), (Data){0});
    if (strcmp(name, "dtype") == 0)
        return function_datum(c, NULL, owner->type);
    Datum *result = find_function(name) ? function_datum(c, name, TYPE_COUNT) : NULL;
    if (result)
        VEC_PUSH(c->arena, &result->items, owner);
    else if (strcmp(name, "shape") == 0 && (result = datum_create(c, DATUM_TUPLE)))
        for (int i = 0; i < owner->dims->count; i++)
            VEC_PUSH(c->arena, &result->items, datum_number(c, TYPE_S64, (long double)owner->dims->at[i]));
    return result;
}

/* Takes the next argument that has no keyword, or else the one with this. The rest close up. */
static Datum *take_argument(Data *arguments, Cursor keyword)
{
    for (int i = 0; i < arguments->count; i++) {
        Datum *argument = arguments->at[i];
        if (argument->keyword && !cursor_equals(keyword, argument->keyword))
            continue;
        memmove(arguments->at + i, arguments->at + i + 1, sizeof(Datum *) * (size_t)(--arguments->count - i));
        return argument;
    }
    return NULL;
}

static void bind_arguments(Call *call, Data arguments)
{
    Calculator *c = call->c;
    Cursor parameters = cursor_of(call->function->parameters);
    for (Datum **given = call->given; cursor_peek(&parameters); given++) {
        bool is_optional = cursor_take(&parameters, "?"), takes_rest = cursor_take(&parameters, "*");
        Cursor name = cursor_word(&parameters, "_");
        *given = takes_rest ? datum_create(c, DATUM_TUPLE) : take_argument(&arguments, name);
        for (Datum *next; takes_rest && (next = take_argument(&arguments, name));)
            VEC_PUSH(c->arena, &(*given)->items, next);
        if (*given && (*given)->kind == DATUM_NONE)
            *given = NULL;
        if (!*given && !is_optional)
            calculator_fail(c, "%s takes: %s", call->function->name, call->function->parameters);
        if (*given && cursor_equals(name, "a"))
            *given = datum_array(c, *given);
    }
    if (arguments.count)
        calculator_fail(c, "%s takes only: %s", call->function->name, call->function->parameters);
}

Datum *datum_call(Calculator *c, const Datum *function, Data arguments)
{
    bool is_function = function->kind == DATUM_FUNCTION;
    if (is_function && !function->text && arguments.count == 1)
        return datum_cast(c, arguments.at[0], function->type);
    Call call = {c, is_function && function->text ? find_function(function->text) : NULL, .given = {NULL}};
    if (!call.function)
        calculator_fail(c, "this cannot be called with %d arguments", arguments.count);
    Data all = {0};
    for (int i = 0; i < function->items.count + arguments.count; i++)
        VEC_PUSH(c->arena, &all,
                 i < function->items.count ? function->items.at[i] : arguments.at[i - function->items.count]);
    bind_arguments(&call, all);
    return call.function->run(&call);
}
