/* Making a module smaller for as long as something stays true of it. */
#ifndef HLOC_TOOLS_REDUCE_SHRINK_H
#define HLOC_TOOLS_REDUCE_SHRINK_H

#include "ir/ir.h"

/* Whether to go on from this valid module, whose HLO is `text`. */
typedef bool (*Accept)(void *user, Module *module, const char *text);

/* From the HLO of a valid module to HLO that no single edit makes both smaller and accepted. */
const char *shrink(const char *text, Accept accept, void *user, Arena *arena);
int count_instructions(const Module *module);

#endif
