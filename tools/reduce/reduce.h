/* hloc reduce: shrinks a module that fails, and finds the stage that is to blame. */
#ifndef HLOC_TOOLS_REDUCE_REDUCE_H
#define HLOC_TOOLS_REDUCE_REDUCE_H

#include "ir/ir.h"
#include "tools/flags.h"

/* Writes a regression test, and leaves a summary as notes. A module that does not fail is an error. */
bool reduce_module(const Flags *flags, Module *module, Writer *test, Diag *diag);

#endif
