/* Lets hloc link until ir/ has the StableHLO printer. Delete it then. */
#include "ir/ir.h"

__attribute__((weak)) bool print_stablehlo(Module *m, Writer *w, Diag *diag)
{
    return (void)m, (void)w, diag_error(diag, NO_LOCATION, "the StableHLO printer is not linked in");
}
