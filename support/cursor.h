/* Reading short structured text, such as an attribute's value. Each function first skips spaces and C comments.
 * One that returns false leaves the cursor at or near what it could not read. */
#ifndef HLOC_SUPPORT_CURSOR_H
#define HLOC_SUPPORT_CURSOR_H

#include "support/arrays/dims.h"
#include "support/writer.h"

typedef struct {
    const char *at, *end;
} Cursor;

Cursor cursor_of(const char *text);
/* The next character, which stays unread, or 0 at the end. */
char cursor_peek(Cursor *cursor);
/* Reads `text` if it comes next. */
bool cursor_take(Cursor *cursor, const char *text);
/* Reads a run of letters, digits and the characters of `others`, which may be empty. */
Cursor cursor_word(Cursor *cursor, const char *others);
/* A decimal integer that fits. */
bool cursor_integer(Cursor *cursor, int64_t *value);
/* At most MAX_INPUT_RANK integers, separated by commas, between the two characters of `brackets`. */
bool cursor_dims(Cursor *cursor, const char *brackets, Dims *dims);
/* A string in single or double quotes, with C's escapes. Appends its bytes to `bytes`. */
bool cursor_string(Cursor *cursor, Writer *bytes);
/* The next `name=value` of a list in braces, where the value is quoted, in braces, or one word. */
bool cursor_entry(Cursor *text, Arena *arena, const char **name, const char **value);
/* The value of one name in such a list, or NULL. */
const char *entry_text(const char *entries, const char *wanted, Arena *arena);

/* Where `text` first is in what is left, or NULL. */
const char *cursor_find(Cursor cursor, const char *text);
/* Whether all that is left is `text`. */
bool cursor_equals(Cursor cursor, const char *text);

static inline size_t cursor_length(Cursor cursor)
{
    return (size_t)(cursor.end - cursor.at);
}

/* Writes what cursor_string reads back, in double quotes. */
void write_quoted(Writer *writer, const char *text);

#endif
