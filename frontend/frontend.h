/* Text to IR. Each function returns a module that is not yet verified, or NULL with an error.
 * The module keeps its own copy of the source, which its locations point into. */
#ifndef HLOC_FRONTEND_FRONTEND_H
#define HLOC_FRONTEND_FRONTEND_H

#include "ir/ir.h"

/* Tells the language from the content. `text` need not be NUL-terminated. */
Module *parse_module(const char *name, const char *text, size_t length, Diag *diag);

#endif
