#include "support/guard.h"

#include <stdlib.h>

/* It is in a list only while the sweeping statement that made it runs. */
typedef struct Guarded {
    _Alignas(16) LIST_ENTRY(Guarded) link;
} Guarded;

static const char out_of_memory[] = OUT_OF_MEMORY_TEXT "\n";
static _Thread_local Guard *innermost;

Guard *guard_enter(Guard *guard, GuardKind kind, Diag *diag)
{
    guard->outer = innermost;
    guard->sweeper = kind == GUARD_SWEEP ? guard : innermost ? innermost->sweeper : NULL;
    LIST_INIT(&guard->allocations);
    guard->diag = diag;
    guard->diag_before = diag ? *diag : (Diag){0};
    guard->ran_out = false;
    return innermost = guard;
}

bool guard_leave(Guard *guard)
{
    Diag *diag = guard->diag;
    bool ran_out = guard->ran_out || (diag && diag->error == out_of_memory);
    innermost = guard->outer;
    for (Guarded *allocation = LIST_FIRST(&guard->allocations), *next; allocation; allocation = next) {
        next = LIST_NEXT(allocation, link);
        *allocation = (Guarded){0};
        if (ran_out)
            free(allocation);
    }
    if (diag && ran_out && guard->sweeper == guard)
        *diag = guard->diag_before;
    if (diag && ran_out && !diag->error)
        diag->error = out_of_memory;
    return !ran_out;
}

void *guarded_allocate(size_t bytes)
{
    Guarded *allocation = calloc(1, sizeof *allocation + bytes);
    if (!allocation)
        return NULL;
    if (innermost && innermost->sweeper)
        LIST_INSERT_HEAD(&innermost->sweeper->allocations, allocation, link);
    return allocation + 1;
}

void guarded_free(void *memory)
{
    if (!memory)
        return;
    Guarded *allocation = (Guarded *)memory - 1;
    if (allocation->link.le_prev)
        LIST_REMOVE(allocation, link);
    free(allocation);
}

void guard_escape(void)
{
    if (!innermost)
        memory_exhausted();
    innermost->ran_out = true;
    longjmp(innermost->landing, 1);
}

__attribute__((weak)) void memory_exhausted(void)
{
    abort();
}
