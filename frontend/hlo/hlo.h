#ifndef HLOC_FRONTEND_HLO_HLO_H
#define HLOC_FRONTEND_HLO_HLO_H

#include "ir/ir.h"

/* Fills an empty module from the HLO in `text`, whose source must live as long as the module. */
bool parse_hlo(Module *module, Location text, Diag *diag);

#endif
