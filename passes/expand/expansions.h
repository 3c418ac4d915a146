/* The expansions of composite ops. Each builds its instruction's value from ops that the backend has code for. */
#ifndef HLOC_PASSES_EXPAND_EXPANSIONS_H
#define HLOC_PASSES_EXPAND_EXPANSIONS_H

#include "ir/builder.h"

typedef struct {
    Diag *diag;
    uint64_t rng_count; /* the `rng` instructions expanded so far */
} Expander;

/* `b` inserts before `instr`. Returns the replacement, `instr` itself to keep it, or NULL with an error. */
typedef Instr *Expansion(Builder *b, Instr *instr, Expander *expander);

Expansion expand_batch_norm_inference, expand_batch_norm_training, expand_batch_norm_grad;
Expansion expand_cholesky, expand_triangular_solve;
Expansion expand_rng, expand_rng_bit_generator, expand_threefry_call;
Expansion expand_select_and_scatter;

#endif
