#ifndef HLOC_PASSES_MEMORY_CHECK_H
#define HLOC_PASSES_MEMORY_CHECK_H

#include "ir/ir.h"

/* Runs the schedule on symbols, and fails if any instruction would read or write the wrong bytes at Instr.places. */
bool check_assignment(const Module *module, Diag *diag);

#endif
