#ifndef HLOC_IR_HLO_PRINTER_H
#define HLOC_IR_HLO_PRINTER_H

#include "ir/ir.h"

/* Writes HLO text that parses back to the same module, here and in XLA. */
void print_hlo(const Module *module, Writer *writer);

#endif
