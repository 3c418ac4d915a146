/* The values of a report are computed or refused with an error. Each line is a LET line. */
#include <stdlib.h>
#include <string.h>

#include "tools/regress/values/calculator.h"

enum { NUMBERS_ALLOWED = 1 << 17 };

static void run_line(Calculator *c, Cursor line)
{
    if (setjmp(c->failed) == 0)
        calculate_statements(c, line);
    else if (!c->diag->error)
        abort();
    c->depth = 0;
    c->locals = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    Diag diag = {0};
    Source source = {"report", arena_substring(&arena, (const char *)data, size), size};
    Calculator c = {
        &arena, &diag, &source, .place = source.text, .names.arena = &arena, .spent = MOST_NUMBERS - NUMBERS_ALLOWED};
    for (const char *at = source.text, *end = at + size, *stop; at < end; at = stop + 1) {
        stop = memchr(at, '\n', (size_t)(end - at));
        run_line(&c, (Cursor){at, stop = stop ? stop : end});
    }
    diag_release(&diag);
    arena_release(&arena);
    return 0;
}
