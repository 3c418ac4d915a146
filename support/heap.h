/* A priority queue of pointers that lives in an arena. A zeroed one is empty. */
#ifndef HLOC_SUPPORT_HEAP_H
#define HLOC_SUPPORT_HEAP_H

#include <stdint.h>

#include "support/vec.h"

enum { HEAP_KEYS = 3 };

/* The entry whose keys are least, compared in order, comes out first. */
typedef struct {
    int64_t keys[HEAP_KEYS];
    void *item;
} HeapEntry;

typedef VEC(HeapEntry) Heap;

void heap_push(Arena *arena, Heap *heap, HeapEntry entry);
/* Removes and returns the least entry's item, or NULL if there is none. */
void *heap_pop(Heap *heap);

#endif
