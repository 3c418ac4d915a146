/* Which tensor of the input files goes to which argument. docs/tools.md gives the rule. */
#ifndef HLOC_TOOLS_MATCHING_H
#define HLOC_TOOLS_MATCHING_H

#include "api/signature.h"
#include "tools/npy.h"

/* The tensor of each parameter, or NULL. There are as many of one as of the other. */
const Tensor **match_tensors(const Tensor *tensors, Arrays parameters, Arena *arena, Diag *diag);

#endif
