/* A growing text or byte buffer that owns indentation and braces. */
#ifndef HLOC_SUPPORT_WRITER_H
#define HLOC_SUPPORT_WRITER_H

#include "support/arena.h"

/* Start one as `Writer writer = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    char *data;
    size_t length, capacity;
    int depth;
} Writer;

void writer_bytes(Writer *writer, const void *data, size_t bytes);
void writer_string(Writer *writer, const char *text);
void writer_format(Writer *writer, const char *format, ...) PRINTF_LIKE(2);
/* One indented line. */
void writer_line(Writer *writer, const char *format, ...) PRINTF_LIKE(2);
/* A line that ends in an opening brace. What follows is indented until writer_close. */
void writer_open(Writer *writer, const char *format, ...) PRINTF_LIKE(2);
void writer_close(Writer *writer);
/* Everything written, NUL-terminated. It lives as long as the arena, but a later write may extend it. */
const char *writer_text(const Writer *writer);

#endif
