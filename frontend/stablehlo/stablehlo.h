#ifndef HLOC_FRONTEND_STABLEHLO_STABLEHLO_H
#define HLOC_FRONTEND_STABLEHLO_STABLEHLO_H

#include "ir/ir.h"

/* Fills an empty module from the StableHLO in `text`, whose source must live as long as the module. */
bool parse_stablehlo(Module *module, Location text, Diag *diag);

#endif
