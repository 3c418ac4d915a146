/* Python's syntax, computed as it is read. */
#include "tools/regress/values/calculator.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 100, UNARY_PRECEDENCE = 8 };

typedef struct Binding {
    const char *name;
    Datum *value;
    const struct Binding *outer;
} Binding;

typedef struct {
    const char *text;
    int precedence;
    Arithmetic op;
} Operator;

/* One that starts with another comes before it. */
/* clang-format off */
static const Operator operators[] = {
    {"**", 9, DO_POWER}, {"//", 7, DO_FLOOR_DIVIDE}, {"*", 7, DO_MULTIPLY}, {"/", 7, DO_DIVIDE}, {"%", 7, DO_MODULO},
    {"@", 7, DO_MATMUL}, {"+", 6, DO_ADD}, {"-", 6, DO_SUBTRACT}, {"<<", 5, DO_SHIFT_LEFT}, {">>", 5, DO_SHIFT_RIGHT},
    {"&", 4, DO_AND}, {"^", 3, DO_XOR}, {"|", 2, DO_OR}, {"==", 1, DO_EQUAL}, {"!=", 1, DO_DIFFER},
    {"<=", 1, DO_AT_MOST}, {">=", 1, DO_AT_LEAST}, {"<", 1, DO_LESS}, {">", 1, DO_GREATER},
};
/* clang-format on */

void calculator_fail(Calculator *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Location location = {c->source, (size_t)(c->place - c->source->text), 1};
    diag_record_error(c->diag, location, "%s", arena_format_list(c->arena, format, arguments));
    va_end(arguments);
    longjmp(c->failed, 1);
}

/* Unlike cursor_peek it takes // for an operator, and # for the start of a comment. */
static char peek(Cursor *text)
{
    while (text->at < text->end && isspace((unsigned char)*text->at))
        text->at++;
    return (char)(text->at == text->end || *text->at == '#' ? '\0' : *text->at);
}

static bool take(Cursor *text, const char *word)
{
    bool is_next = peek(text) && cursor_length(*text) >= strlen(word) && memcmp(text->at, word, strlen(word)) == 0;
    text->at += is_next ? strlen(word) : 0;
    return is_next;
}

static _Noreturn void refuse(Calculator *c, Cursor *text, const char *wanted)
{
    peek(text);
    c->place = text->at;
    calculator_fail(c, "expected %s; a report's values take only a part of Python", wanted);
}

static void expect(Calculator *c, Cursor *text, const char *word)
{
    if (!take(text, word))
        refuse(c, text, arena_format(c->arena, "'%s'", word));
}

static bool is_name_next(Cursor *text)
{
    return isalpha((unsigned char)peek(text)) || peek(text) == '_';
}

static const char *read_name(Calculator *c, Cursor *text)
{
    if (!is_name_next(text))
        refuse(c, text, "a name");
    Cursor word = cursor_word(text, "_");
    return arena_substring(c->arena, word.at, cursor_length(word));
}

/* The first of `marks` outside brackets and quotes, a bracket that closes an earlier one, or the end. */
static const char *find_outside(Cursor text, const char *marks)
{
    int depth = 0;
    for (char quote = 0; text.at < text.end; text.at++) {
        char next = *text.at;
        if (quote || next == '"' || next == '\'')
            quote = (char)(next == quote ? 0 : quote ? quote : next);
        else if (next == '#' || (depth += (next == '(' || next == '[') - (next == ')' || next == ']')) < 0 ||
                 (!depth && strchr(marks, next)))
            break;
    }
    return text.at;
}

static Datum *read_number(Calculator *c, Cursor *text)
{
    Writer digits = {.arena = c->arena};
    bool has_base = take(&(Cursor){text->at, text->end}, "0x") || take(&(Cursor){text->at, text->end}, "0X");
    for (; text->at < text->end; text->at++) {
        bool is_exponent_sign = strchr("+-", *text->at) && !has_base && tolower((unsigned char)text->at[-1]) == 'e';
        if (!isalnum((unsigned char)*text->at) && !strchr("._", *text->at) && !is_exponent_sign)
            break;
        writer_bytes(&digits, text->at, *text->at != '_');
    }
    char *end;
    bool is_integer = has_base || !strpbrk(writer_text(&digits), ".eEj");
    long double value = is_integer ? strtold(writer_text(&digits), &end) : strtod(writer_text(&digits), &end);
    if (*end && strcmp(end, "j") != 0)
        calculator_fail(c, "cannot read this number");
    return *end ? datum_number(c, TYPE_C128, CMPLXL(0, value))
                : datum_number(c, is_integer ? TYPE_S64 : TYPE_F64, value);
}

static Datum *text_datum(Calculator *c, const char *text)
{
    Datum *string = datum_create(c, DATUM_STRING);
    string->text = text;
    return string;
}

static Datum *read_lambda(Calculator *c, Cursor *text)
{
    Datum *lambda = datum_create(c, DATUM_LAMBDA);
    if (c->locals)
        calculator_fail(c, "a lambda cannot hold another");
    while (!take(text, ":")) {
        VEC_PUSH(c->arena, &lambda->items, text_datum(c, read_name(c, text)));
        take(text, ",");
    }
    lambda->body = (Cursor){text->at, find_outside(*text, ",")};
    text->at = lambda->body.end;
    return lambda;
}

static Datum *call_lambda(Calculator *c, const Datum *lambda, Data arguments)
{
    const Binding *callers = c->locals;
    if (arguments.count != lambda->items.count)
        calculator_fail(c, "this function takes %d arguments", lambda->items.count);
    c->locals = NULL;
    for (int i = 0; i < arguments.count; i++) {
        const char *name = arguments.at[i]->keyword ? arguments.at[i]->keyword : lambda->items.at[i]->text;
        arguments.at[i]->keyword = NULL;
        c->locals = arena_copy(c->arena, &(Binding){name, arguments.at[i], c->locals}, sizeof(Binding));
    }
    calculator_spend(c, (int64_t)cursor_length(lambda->body));
    Datum *result = calculate(c, lambda->body);
    c->locals = callers;
    return result;
}

static Datum *look_up(Calculator *c, const char *name)
{
    for (const Binding *local = c->locals; local; local = local->outer)
        if (strcmp(local->name, name) == 0)
            return local->value;
    Datum *value = map_get_string(&c->names, name);
    if (!value && !(value = datum_named(c, name, false)))
        calculator_fail(c, "'%s' is not defined", name);
    return value;
}

static Datum *read_operation(Calculator *c, Cursor *text, int least_precedence);

static Datum *read_slice(Calculator *c, Cursor *text)
{
    Datum *slice = datum_create(c, DATUM_SLICE);
    for (int i = 0; i < 3; i++) {
        bool is_given = (!i || take(text, ":")) && !strchr(":,]", peek(text));
        Datum *end = is_given ? read_operation(c, text, 0) : datum_create(c, DATUM_NONE);
        if (!i && is_given && peek(text) != ':')
            return end;
        VEC_PUSH(c->arena, &slice->items, end);
    }
    return slice;
}

static Datum *read_argument(Calculator *c, Cursor *text)
{
    Cursor rest = *text;
    const char *keyword = is_name_next(&rest) ? read_name(c, &rest) : NULL;
    if (!keyword || take(&rest, "==") || !take(&rest, "="))
        keyword = NULL, rest = *text;
    Datum *argument = arena_copy(c->arena, read_operation(c, &rest, 0), sizeof(Datum));
    argument->keyword = keyword;
    *text = rest;
    return argument;
}

static Datum *read_item(Calculator *c, Cursor *text)
{
    return read_operation(c, text, 0);
}

/* Reads up to `closer`, which may be the end. With `may_be_bare`, one item with no comma is not put in a sequence. */
static Datum *read_items(Calculator *c, Cursor *text, char closer, Datum *(*read)(Calculator *, Cursor *),
                         bool may_be_bare)
{
    Datum *sequence = datum_create(c, DATUM_TUPLE);
    bool has_comma = false;
    for (bool goes_on = true; goes_on && peek(text) != closer; has_comma |= goes_on = take(text, ",")) {
        bool is_spread = take(text, "*");
        Datum *item = read(c, text);
        Data items = is_spread ? datum_items(c, item) : (Data){&item, 1, 1};
        calculator_spend(c, items.count);
        for (int i = 0; i < items.count; i++)
            VEC_PUSH(c->arena, &sequence->items, items.at[i]);
    }
    if (peek(text) != closer)
        refuse(c, text, closer ? arena_format(c->arena, "',' or '%c'", closer) : "the end");
    text->at += closer != '\0';
    return may_be_bare && !has_comma && sequence->items.count == 1 ? sequence->items.at[0] : sequence;
}

static Datum *read_atom(Calculator *c, Cursor *text)
{
    char first = peek(text);
    c->place = text->at;
    Writer string = {.arena = c->arena};
    if (take(text, "..."))
        return datum_create(c, DATUM_ELLIPSIS);
    if (isdigit((unsigned char)first) || first == '.')
        return read_number(c, text);
    if ((first == '"' || first == '\'') && cursor_string(text, &string))
        return text_datum(c, writer_text(&string));
    if (take(text, "("))
        return read_items(c, text, ')', read_item, true);
    if (take(text, "[")) {
        Datum *list = read_items(c, text, ']', read_item, false);
        list->kind = DATUM_LIST;
        return list;
    }
    if (!is_name_next(text))
        refuse(c, text, "a value");
    const char *name = read_name(c, text);
    return strcmp(name, "lambda") == 0 ? read_lambda(c, text) : look_up(c, name);
}

static Datum *read_attribute(Calculator *c, Cursor *text, Datum *owner)
{
    c->place = text->at;
    const char *name = read_name(c, text);
    Datum *value = datum_attribute(c, owner, name);
    if (!value)
        calculator_fail(c, "'%s' is not in the part of NumPy that a report's values take", name);
    return value;
}

/* An atom with its calls, subscripts and attributes. */
static Datum *read_primary(Calculator *c, Cursor *text)
{
    for (Datum *value = read_atom(c, text);;) {
        char next = peek(text);
        const char *start = text->at;
        if (!next || !strchr(".([", next))
            return value;
        text->at++;
        if (next == '.') {
            value = read_attribute(c, text, value);
            continue;
        }
        Datum *inside =
            next == '(' ? read_items(c, text, ')', read_argument, false) : read_items(c, text, ']', read_slice, true);
        c->place = start;
        if (next == '[')
            value = datum_subscript(c, value, inside);
        else
            value = value->kind == DATUM_LAMBDA ? call_lambda(c, value, inside->items)
                                                : datum_call(c, value, inside->items);
    }
}

/* + joins two lists, and * repeats one. */
static Datum *apply(Calculator *c, Arithmetic op, Datum *left, Datum *right)
{
    if (op == DO_MULTIPLY && left->is_weak && datum_is_sequence(right))
        return apply(c, op, right, left);
    bool joins = op == DO_ADD && datum_is_sequence(right), repeats = op == DO_MULTIPLY && right->is_weak;
    if (!datum_is_sequence(left) || !(joins || repeats))
        return datum_combine(c, op, left, right);
    Datum *result = datum_create(c, left->kind);
    for (int64_t round = 0, rounds = joins ? 2 : datum_integer(c, right); round < rounds; round++) {
        Data items = joins && round ? right->items : left->items;
        calculator_spend(c, items.count + 1);
        for (int i = 0; i < items.count; i++)
            VEC_PUSH(c->arena, &result->items, items.at[i]);
    }
    return result;
}

static Datum *read_unary(Calculator *c, Cursor *text)
{
    char sign = peek(text);
    if (!sign || !strchr("+-~", sign))
        return read_primary(c, text);
    text->at++;
    Datum *operand = read_operation(c, text, UNARY_PRECEDENCE);
    if (sign == '+')
        return operand;
    Datum *result = datum_call(c, datum_named(c, sign == '-' ? "negative" : "invert", true), (Data){&operand, 1, 1});
    result->is_weak = operand->is_weak;
    return result;
}

static const Operator *take_operator(Cursor *text, int least_precedence)
{
    for (int i = 0; i < COUNT_OF(operators); i++) {
        Cursor rest = *text;
        if (!take(&rest, operators[i].text))
            continue;
        if (operators[i].precedence < least_precedence)
            return NULL;
        *text = rest;
        return &operators[i];
    }
    return NULL;
}

static Datum *read_operation(Calculator *c, Cursor *text, int least_precedence)
{
    if (++c->depth > MOST_DEPTH)
        calculator_fail(c, "this is nested more than %d deep", MOST_DEPTH);
    Datum *value = read_unary(c, text);
    bool has_compared = false;
    for (const Operator *next; (next = take_operator(text, least_precedence));) {
        const char *start = text->at - strlen(next->text);
        Datum *right = read_operation(c, text, next->op == DO_POWER ? UNARY_PRECEDENCE : next->precedence + 1);
        c->place = start;
        if (next->op <= DO_AT_LEAST && has_compared)
            calculator_fail(c, "comparisons cannot be chained; join them with &");
        has_compared = next->op <= DO_AT_LEAST;
        value = apply(c, next->op, value, right);
    }
    c->depth--;
    return value;
}

Datum *calculate(Calculator *c, Cursor text)
{
    if (!peek(&text))
        refuse(c, &text, "a value");
    return read_items(c, &text, '\0', read_item, true);
}

/* The target is a name, or an array's name with subscripts. With `update`, the old value is its left operand. */
static void assign(Calculator *c, Cursor target, const Operator *update, Datum *value)
{
    const char *name = read_name(c, &target);
    bool is_whole = !peek(&target);
    if (is_whole && !update) {
        *map_string_slot(&c->names, name) = value;
        return;
    }
    Datum *old = look_up(c, name);
    if (is_whole && (old->kind != DATUM_ARRAY || !old->dims->count)) {
        *map_string_slot(&c->names, name) = apply(c, update->op, old, value);
        return;
    }
    if (old->kind != DATUM_ARRAY)
        calculator_fail(c, "only an array can be changed in part");
    Datum *places = strided_places(c, *old->dims, dims_row_major_strides(*old->dims), 0);
    while (peek(&target)) {
        expect(c, &target, "[");
        places = datum_subscript(c, places, read_items(c, &target, ']', read_slice, true));
    }
    datum_put(c, old, places, update ? datum_combine(c, update->op, datum_pick(c, old, places), value) : value);
}

static void assign_each(Calculator *c, Cursor targets, Datum *value)
{
    bool is_list = find_outside(targets, ",") < targets.end;
    Data items = is_list ? datum_items(c, value) : (Data){&value, 1, 1};
    for (int i = 0; i < items.count; i++) {
        const char *end = find_outside(targets, ",");
        assign(c, (Cursor){targets.at, end}, NULL, items.at[i]);
        targets.at = end + (end < targets.end);
    }
    if (peek(&targets))
        refuse(c, &targets, "as many values as names");
}

/* Returns the value that was assigned. */
static Datum *run_assignment(Calculator *c, Cursor text, int depth)
{
    const char *sign = find_outside(text, "=+-*/%@&|^<>!:");
    Cursor target = {text.at, sign}, rest = {sign, text.end};
    const Operator *update = take_operator(&rest, 0);
    if (depth > MOST_DEPTH || (update && (depth || update->op <= DO_AT_LEAST)) || !take(&rest, "=")) {
        if (!depth)
            refuse(c, &text, "an assignment");
        return calculate(c, text);
    }
    Datum *value = run_assignment(c, rest, depth + 1);
    c->place = sign;
    if (update)
        assign(c, target, update, value);
    else
        assign_each(c, target, value);
    return value;
}

void calculate_statements(Calculator *c, Cursor text)
{
    do {
        const char *end = find_outside(text, ";");
        run_assignment(c, (Cursor){text.at, end}, 0);
        text.at = end;
    } while (take(&text, ";") && peek(&text));
    if (peek(&text))
        refuse(c, &text, "the end");
}
