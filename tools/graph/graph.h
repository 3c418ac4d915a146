/* hloc graph: a module as a picture. */
#ifndef HLOC_TOOLS_GRAPH_GRAPH_H
#define HLOC_TOOLS_GRAPH_GRAPH_H

#include "passes/pass.h"
#include "tools/flags.h"

bool graph_check(const Flags *flags, Diag *diag);
/* Runs the passes that the flags ask for, and writes the file's contents in the format that its name tells. */
bool graph_module(const Flags *flags, Module *module, const CompileOptions *options, Writer *file, Diag *diag);

/* Graphviz's language. Each computation is a frame, and each fusion a box around its instructions. */
void print_dot(const Module *module, Writer *writer);

#endif
