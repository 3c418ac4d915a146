#ifndef HLOC_IR_HLO_PRINTER_H
#define HLOC_IR_HLO_PRINTER_H

#include "ir/ir.h"

/* Writes HLO text that parses back to the same module, here and in XLA. */
void print_hlo(const Module *module, Writer *writer);
/* One element of an array, as a constant spells it. */
void print_hlo_element(Writer *out, ElementType type, const void *data, int64_t index);

#endif
