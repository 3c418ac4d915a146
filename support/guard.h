/* Surviving a host that is out of memory. Arenas never return NULL for small objects, so that the code that uses them
 * needs no checks. When one cannot grow, control goes instead to the end of the thread's innermost guarded statement:
 *
 *     Guard guard;
 *     GUARDED(&guard, GUARD_CATCH, diag)
 *         ok = work();
 *     ok &= guard_leave(&guard);
 *
 * The statement must not be left by return, and must hold no lock while it allocates. */
#ifndef HLOC_SUPPORT_GUARD_H
#define HLOC_SUPPORT_GUARD_H

#include <setjmp.h>
#include <sys/queue.h>

#include "support/diag.h"

typedef enum {
    GUARD_CATCH,
    /* Also frees all that the statement allocated. It must then add to no older arena but that of its Diag. */
    GUARD_SWEEP,
} GuardKind;

typedef struct Guard {
    jmp_buf landing;
    struct Guard *outer, *sweeper;
    LIST_HEAD(, Guarded) allocations;
    Diag *diag, diag_before;
    bool ran_out;
} Guard;

/* `diag`, if not NULL, gets the error. */
#define GUARDED(guard, kind, diag) if (setjmp(guard_enter(guard, kind, diag)->landing) == 0)
Guard *guard_enter(Guard *guard, GuardKind kind, Diag *diag);
/* False if memory ran out, here or under an inner guard with the same Diag. */
bool guard_leave(Guard *guard);

/* Zeroed memory, aligned to 16 bytes, that a sweep can find; or NULL. One thread at a time may hold it. */
void *guarded_allocate(size_t bytes);
void guarded_free(void *memory);
/* Goes to the innermost guard, or if there is none calls memory_exhausted. */
_Noreturn void guard_escape(void);
/* Aborts, unless the program defines its own. */
_Noreturn void memory_exhausted(void);

/* The error of a guard, which takes no memory to record. */
#define OUT_OF_MEMORY_TEXT "error: the host is out of memory"

#endif
