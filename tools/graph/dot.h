/* A module in Graphviz's language. Each computation is a frame, and each fusion a box around its instructions. */
#ifndef HLOC_TOOLS_GRAPH_DOT_H
#define HLOC_TOOLS_GRAPH_DOT_H

#include "ir/ir.h"

typedef struct {
    bool collapses;        /* a fusion is one node */
    bool *const *is_shown; /* by the ids of a computation and of an instruction; NULL shows all */
} View;

void print_dot(const Module *module, View view, Writer *writer);
/* For a View: the instructions within `radius` edges of any that has that name, scope or source line, where one in a
 * fusion stands for the fusion. NULL if none has. */
bool *const *find_neighbourhood(const Module *module, const char *name, int radius, Arena *arena);

#endif
