/* Lets the programs link until reference/ has its code. Delete it then. */
#include "reference/interpreter.h"

__attribute__((weak)) bool interpret_computation(const Computation *c, const void *const *a, void *const *r, Diag *diag)
{
    return (void)c, (void)a, (void)r, diag_error(diag, NO_LOCATION, "the interpreter is not linked in");
}

__attribute__((weak)) bool interpret_instr(const Instr *i, const void *const *a, void *const *r, Diag *diag)
{
    return (void)i, (void)a, (void)r, diag_error(diag, NO_LOCATION, "the interpreter is not linked in");
}
