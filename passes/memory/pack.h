/* Packing blocks of known lifetimes into one allocation. */
#ifndef HLOC_PASSES_MEMORY_PACK_H
#define HLOC_PASSES_MEMORY_PACK_H

#include <stdint.h>

#include "support/arena.h"

typedef struct {
    int start, end; /* it is in use at both of these times, and between them */
    int64_t bytes, offset;
} Block;

/* Sets the offsets, each a sum of sizes, and returns the bytes needed. Times are below `time_limit`. */
int64_t pack_blocks(Block *const *blocks, int count, int time_limit, Arena *arena);

#endif
