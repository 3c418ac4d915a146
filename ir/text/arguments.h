/* The arguments and results of a module as its caller sees them: what they are called, and which of them matter. */
#ifndef HLOC_IR_TEXT_ARGUMENTS_H
#define HLOC_IR_TEXT_ARGUMENTS_H

#include "ir/ir.h"

/* The module's frontend attribute with JAX's path to each result, as in result['loss'], each ended by a newline. */
#define RESULT_PATHS "hloc.result_paths"

/* A parameter's name in the program that was exported, such as params['h'][0], if the module kept it; else the
 * instruction's. It is safe to print. */
const char *argument_name(Arena *arena, const Instr *parameter);
/* Whether such a path holds a key or a field, and not only indices. */
bool is_path_with_name(const char *path);
/* Distinct names for the `count` results, safe to print: each one's path with dots between the steps, else out_N. */
const char *const *result_names(const Module *module, int count, Arena *arena);
/* For each argument, with tuples flattened and tokens left out, whether a result or a side effect may depend on it. */
const bool *module_reads_arguments(const Module *module, Arena *arena);

#endif
