/* Moving work out of a loop. `part` is its condition or its body, and side tables go by that part's ids. */
#ifndef HLOC_PASSES_LOOP_INVARIANTS_H
#define HLOC_PASSES_LOOP_INVARIANTS_H

#include "ir/builder.h"
#include "passes/loop/loops.h"
#include "passes/pass.h"

/* What one pass may add to the memory that a loop holds while it runs. */
#define MOST_HOISTED_BYTES (INT64_C(144) << 20)

/* Marks the instructions that have the same value at every step, and are safe to compute even if there is no step. */
bool *find_invariants(const Instr *loop, const Computation *part, Arena *arena);
/* Whether an op costs its users little if they compute it at every step. */
bool is_cheap_to_repeat(const Instr *instr);
/* By id, the bytes that are read for a value if only the work that is not cheap is stored. */
int64_t *count_source_bytes(const Computation *computation, Arena *arena);
/* Computes the wanted invariants before the loop, and returns their copies. Adds what they need to `wanted`. */
Instr **copy_before_loop(Instr *loop, const Computation *part, bool *wanted, Arena *arena);
/* Adds values from before the loop to its state, and overwrites each with the instruction that reads it in `part`. */
void pass_into_loop(Instr *loop, const Computation *part, InstrList values, Arena *arena);
/* Visits every loop, inner ones first, and then drops what the visits left unused. A visit says if it changed any. */
void rewrite_loops(PassContext *context, bool (*visit)(PassContext *context, Instr *loop));

#endif
