#include "support/writer.h"

#include <stdio.h>
#include <string.h>

enum { INDENT = 4 };

/* Returns the end of the text, with room for `bytes` more and a NUL. */
static char *reserve(Writer *writer, size_t bytes)
{
    if (!writer->data || writer->length + bytes >= writer->capacity) {
        writer->capacity = 2 * writer->length + bytes + 64;
        char *grown = arena_allocate(writer->arena, writer->capacity);
        if (writer->data)
            memcpy(grown, writer->data, writer->length);
        writer->data = grown;
    }
    return writer->data + writer->length;
}

void writer_bytes(Writer *writer, const void *data, size_t bytes)
{
    char *end = reserve(writer, bytes);
    if (bytes)
        memcpy(end, data, bytes);
    end[bytes] = '\0';
    writer->length += bytes;
}

void writer_string(Writer *writer, const char *text)
{
    writer_bytes(writer, text, strlen(text));
}

static void format_list(Writer *writer, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    size_t length = (size_t)vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    vsnprintf(reserve(writer, length), length + 1, format, arguments);
    writer->length += length;
}

void writer_format(Writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_list(writer, format, arguments);
    va_end(arguments);
}

static void line_list(Writer *writer, const char *ending, const char *format, va_list arguments)
{
    writer_format(writer, "%*s", INDENT * writer->depth, "");
    format_list(writer, format, arguments);
    writer_string(writer, ending);
}

void writer_line(Writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    line_list(writer, "\n", format, arguments);
    va_end(arguments);
}

void writer_open(Writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    line_list(writer, " {\n", format, arguments);
    va_end(arguments);
    writer->depth++;
}

void writer_close(Writer *writer)
{
    writer->depth--;
    writer_line(writer, "}");
}

const char *writer_text(const Writer *writer)
{
    return writer->data ? writer->data : "";
}
