/* Shape inference: each op's rule checks an instruction's operands, attributes and callees, and gives its shape. */
#ifndef HLOC_IR_INFER_INFER_H
#define HLOC_IR_INFER_INFER_H

#include "ir/ir.h"

/* The shape that the instruction must have, up to layouts, or NULL with an error. What the operands do not decide (a
 * convert's type, a reshape's sizes) is read from the declared shape. */
const Shape *infer_shape(const Instr *instr, Arena *scratch, Diag *diag);

#endif
