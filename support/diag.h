/* Diagnostics. Library code records them here and returns false; only the tools print them. */
#ifndef HLOC_SUPPORT_DIAG_H
#define HLOC_SUPPORT_DIAG_H

#include <stdbool.h>

#include "support/writer.h"

/* A text and the name that messages give it. `text` is NUL-terminated. */
typedef struct {
    const char *name;
    const char *text;
    size_t length;
} Source;

/* A run of bytes in a source. */
typedef struct {
    const Source *source;
    size_t offset, length;
} Location;

#define NO_LOCATION ((Location){0})

/* A zeroed Diag is ready. Messages are rendered at once, so they outlive their source. */
typedef struct {
    Arena arena;
    const char *error; /* the first error, or NULL */
    Writer remarks;    /* warnings and notes, in order */
} Diag;

/* Records `file:line:column: error: cause`, the line and a caret, unless there is an error already. */
void diag_record_error(Diag *diag, Location location, const char *format, ...) PRINTF_LIKE(3);
/* The same as an expression that is false, for `return diag_error(...)`. */
#define diag_error(...) (diag_record_error(__VA_ARGS__), diag_failed())
void diag_warning(Diag *diag, Location location, const char *format, ...) PRINTF_LIKE(3);
void diag_note(Diag *diag, Location location, const char *format, ...) PRINTF_LIKE(3);
/* Frees the messages and leaves the Diag ready. */
void diag_release(Diag *diag);

/* A copy that is safe to print: on one line, with no control character. */
char *printable_name(Arena *arena, const char *name);

/* The 1-based line of a location, or 0 if it has no source. Linear in the offset. */
size_t location_line(Location location);

static inline bool diag_failed(void)
{
    return false;
}

#endif
