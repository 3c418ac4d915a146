/* The ways to make a module smaller. They need not keep its meaning, nor even leave it valid. */
#ifndef HLOC_TOOLS_REDUCE_EDITS_H
#define HLOC_TOOLS_REDUCE_EDITS_H

#include "ir/ir.h"

/* The boldest come first. */
extern const int edit_count;

/* Makes one kind of edit in at most `count` of the places that it fits, from the `first`, and removes what that leaves
 * unused. Returns the number of such places that the module had. */
int edit_module(Module *module, int edit, int first, int count);

#endif
