/* A module as text, in either language. */
#ifndef HLOC_IR_TEXT_PRINTERS_H
#define HLOC_IR_TEXT_PRINTERS_H

#include "ir/ir.h"

/* Writes HLO text that parses back to the same module, here and in XLA. */
void print_hlo(const Module *module, Writer *writer);
/* Adds a number to each name that several instructions of a computation have, as printing does. */
void name_instructions_uniquely(Module *module);
/* An instruction's attributes, but for its annotations and the computations that it calls. */
void print_hlo_attributes(const Instr *instr, Writer *out);
/* One element of an array, as a constant spells it. */
void print_hlo_element(Writer *out, ElementType type, const void *data, int64_t index);

/* Writes a verified module as StableHLO text, with every tuple flattened depth-first. It allocates in the module, but
 * changes nothing that the entry reaches. Fails on the few things that StableHLO cannot say. */
bool print_stablehlo(Module *module, Writer *writer, Diag *diag);

#endif
