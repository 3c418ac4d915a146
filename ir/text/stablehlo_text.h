/* The small pieces of StableHLO text: types, literals and attributes. */
#ifndef HLOC_IR_TEXT_STABLEHLO_TEXT_H
#define HLOC_IR_TEXT_STABLEHLO_TEXT_H

#include "ir/ir.h"
#include "ir/text/provenance.h"

void write_mlir_string(Writer *out, const char *text);
/* An array's or a token's type. */
void write_mlir_type(Writer *out, const Shape *shape);
/* `dense<...> : type`. NULL elements are elided. */
void write_mlir_literal(Writer *out, const Shape *shape, const void *elements);
/* ` loc("name")`, unless the name is NULL. */
void write_mlir_location(Writer *out, Provenance provenance);

/* The functions below add entries to a dictionary, whose text is kept without its braces. */

/* Starts an entry; its value is to follow. */
void write_mlir_key(Writer *entries, const char *name);
/* The attributes that the table lists for an op. */
void write_mlir_fields(Writer *entries, Op op, const Attributes *fields);
/* The sharding and the frontend attributes, and unless it is NULL an origin. */
void write_mlir_annotations(Writer *entries, const Annotation *annotations, const char *origin);

/* For an instruction that StableHLO has no one op for: a computation of its operands, made of ops that it does have.
 * Otherwise NULL. The start of an asynchronous collective becomes the whole collective. */
Computation *rewrite_for_stablehlo(const Instr *instr);

#endif
