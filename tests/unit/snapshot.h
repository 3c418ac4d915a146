/* What the interpreter makes of a module on seeded arguments, for checking that a pass keeps its meaning. */
#ifndef HLOC_TESTS_UNIT_SNAPSHOT_H
#define HLOC_TESTS_UNIT_SNAPSHOT_H

#include "ir/ir.h"

typedef struct {
    int count;
    const Shape **shapes;
    void **arrays;
} Snapshot;

/* The next number below `limit` of the sequence that `state` seeds. */
int snapshot_random(uint64_t *state, int limit);
/* Small numbers, and now and then a zero of either sign, an infinity or NaN. */
double snapshot_random_value(uint64_t *state);
/* Fails the test unless the module verifies and runs. The arguments do not depend on how tuples nest them. */
Snapshot snapshot_take(Module *module, uint64_t seed, Arena *arena);
/* The same shapes and bits, any NaN standing for any other. */
bool snapshots_equal(Snapshot a, Snapshot b);

#endif
