#define _GNU_SOURCE /* NOLINT: for memmem */
#include "support/cursor.h"

#include <ctype.h>
#include <string.h>

static const char escape_letters[] = "abfnrtv\\\"", escaped_characters[] = "\a\b\f\n\r\t\v\\\"";

Cursor cursor_of(const char *text)
{
    return (Cursor){text, text + strlen(text)};
}

static bool starts_with(Cursor cursor, const char *text)
{
    return cursor_length(cursor) >= strlen(text) && !memcmp(cursor.at, text, strlen(text));
}

bool cursor_entry(Cursor *text, Arena *arena, const char **name, const char **value)
{
    (void)(cursor_take(text, "{") || cursor_take(text, ","));
    Cursor key = cursor_word(text, "_.-");
    if (!cursor_length(key) || !cursor_take(text, "="))
        return false;
    *name = arena_substring(arena, key.at, cursor_length(key));
    Writer bytes = {.arena = arena};
    char first = cursor_peek(text);
    const char *start = text->at;
    if (first == '{') {
        int depth = 0;
        do {
            char next = cursor_peek(text);
            depth += (next == '{') - (next == '}');
            if (!next || (next == '"' && !cursor_string(text, &bytes)))
                return false;
            text->at += next != '"';
        } while (depth);
    } else if (first == '"' || first == '\'') {
        bool is_read = cursor_string(text, &bytes);
        *value = writer_text(&bytes);
        return is_read;
    } else {
        cursor_word(text, "_.-");
    }
    *value = arena_substring(arena, start, (size_t)(text->at - start));
    return true;
}

const char *entry_text(const char *entries, const char *wanted, Arena *arena)
{
    const char *name, *value;
    for (Cursor text = cursor_of(entries); cursor_entry(&text, arena, &name, &value);)
        if (strcmp(name, wanted) == 0)
            return value;
    return NULL;
}

const char *cursor_find(Cursor cursor, const char *text)
{
    return memmem(cursor.at, cursor_length(cursor), text, strlen(text));
}

bool cursor_equals(Cursor cursor, const char *text)
{
    return cursor_length(cursor) == strlen(text) && starts_with(cursor, text);
}

static void skip_comment(Cursor *cursor, const char *ending)
{
    for (cursor->at += 2; cursor->at < cursor->end && !starts_with(*cursor, ending);)
        cursor->at++;
    cursor->at += cursor->at < cursor->end ? strlen(ending) : 0;
}

char cursor_peek(Cursor *cursor)
{
    while (cursor->at < cursor->end) {
        if (isspace((unsigned char)*cursor->at))
            cursor->at++;
        else if (*cursor->at != '/')
            return *cursor->at;
        else if (starts_with(*cursor, "/*"))
            skip_comment(cursor, "*/");
        else if (starts_with(*cursor, "//"))
            skip_comment(cursor, "\n");
        else
            return *cursor->at;
    }
    return '\0';
}

bool cursor_take(Cursor *cursor, const char *text)
{
    if (cursor_peek(cursor) != *text || !starts_with(*cursor, text))
        return false;
    cursor->at += strlen(text);
    return true;
}

Cursor cursor_word(Cursor *cursor, const char *others)
{
    cursor_peek(cursor);
    const char *start = cursor->at;
    while (cursor->at < cursor->end && (isalnum((unsigned char)*cursor->at) || strchr(others, *cursor->at)))
        cursor->at++;
    return (Cursor){start, cursor->at};
}

bool cursor_integer(Cursor *cursor, int64_t *value)
{
    bool negative = cursor_peek(cursor) == '-';
    const char *digits = cursor->at + negative, *at = digits;
    for (*value = 0; at < cursor->end && isdigit((unsigned char)*at); at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, negative ? '0' - *at : *at - '0', value))
            return false;
    if (at > digits)
        cursor->at = at;
    return at > digits;
}

bool cursor_dims(Cursor *cursor, const char *brackets, Dims *dims)
{
    dims->count = 0;
    if (!cursor_take(cursor, (char[]){brackets[0], '\0'}))
        return false;
    while (!cursor_take(cursor, brackets + 1))
        if ((dims->count && !cursor_take(cursor, ",")) || dims->count == MAX_INPUT_RANK ||
            !cursor_integer(cursor, &dims->at[dims->count++]))
            return false;
    return true;
}

static char read_digits(Cursor *cursor, int base, int most)
{
    static const char digits[] = "0123456789abcdef";
    int value = 0;
    for (const char *digit; most-- && cursor->at < cursor->end; cursor->at++) {
        if (!(digit = memchr(digits, tolower((unsigned char)*cursor->at), (size_t)base)))
            break;
        value = value * base + (int)(digit - digits);
    }
    return (char)value;
}

/* The cursor is just past a backslash, and not at the end. */
static char read_escape(Cursor *cursor)
{
    if (*cursor->at >= '0' && *cursor->at <= '7')
        return read_digits(cursor, 8, 3);
    char letter = *cursor->at++;
    if (letter == 'x')
        return read_digits(cursor, 16, 2);
    const char *known = strchr(escape_letters, letter);
    return *(known ? &escaped_characters[known - escape_letters] : &letter);
}

bool cursor_string(Cursor *cursor, Writer *bytes)
{
    char quote = cursor_peek(cursor);
    if (quote != '"' && quote != '\'')
        return false;
    for (cursor->at++; cursor->at < cursor->end;) {
        char character = *cursor->at++;
        if (character == quote)
            return true;
        if (character == '\\' && cursor->at < cursor->end)
            character = read_escape(cursor);
        writer_bytes(bytes, &character, 1);
    }
    return false;
}

void write_quoted(Writer *writer, const char *text)
{
    writer_string(writer, "\"");
    for (; *text; text++) {
        const char *known = strchr(escaped_characters, *text);
        if (known)
            writer_format(writer, "\\%c", escape_letters[known - escaped_characters]);
        else if (*text < ' ' || *text > '~')
            writer_format(writer, "\\%03o", (unsigned char)*text);
        else
            writer_bytes(writer, text, 1);
    }
    writer_string(writer, "\"");
}
