/* The first half of lanes_analyze. */
#ifndef HLOC_PASSES_LOOP_FLATTEN_H
#define HLOC_PASSES_LOOP_FLATTEN_H

#include "passes/loop/lanes.h"

/* Makes the program's computation and its steps. Fails if they would be too many. */
bool lanes_flatten(const Computation *body, LaneProgram *program);

#endif
