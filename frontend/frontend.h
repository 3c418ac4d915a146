/* Text to IR. Each function returns a module that is not yet verified, or NULL with an error.
 * The module keeps its own copy of the source, which its locations point into. */
#ifndef HLOC_FRONTEND_FRONTEND_H
#define HLOC_FRONTEND_FRONTEND_H

#include "ir/ir.h"

/* The scanners count in `int`. */
enum { MAX_SOURCE_BYTES = 1 << 30 };

/* A zeroed one is the default. */
typedef struct {
    int module_number;  /* in a file that has several, from 1 */
    const char *shapes; /* symbolic sizes by name, "b=6,n=128", or by the argument's number, "1=6x8" */
    /* Asked for `shapes` if they are needed and not given. So far the module has only its entry's parameters, which
     * have UNKNOWN_SIZE. It returns NULL with an error. */
    const char *(*find_shapes)(void *user, const Module *module, Diag *diag);
    void *user;
} ReadOptions;

/* Tells the language from the content. `text` need not be NUL-terminated, and `options` may be NULL. */
Module *parse_module(const char *name, const char *text, size_t length, const ReadOptions *options, Diag *diag);

#endif
