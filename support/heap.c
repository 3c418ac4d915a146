#include "support/heap.h"

#include <stdbool.h>

static bool precedes(const HeapEntry *a, const HeapEntry *b)
{
    for (int i = 0; i < HEAP_KEYS; i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] < b->keys[i];
    return false;
}

void heap_push(Arena *arena, Heap *heap, HeapEntry entry)
{
    int hole = heap->count;
    VEC_PUSH(arena, heap, entry);
    for (; hole && precedes(&entry, &heap->at[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap->at[hole] = heap->at[(hole - 1) / 2];
    heap->at[hole] = entry;
}

void *heap_pop(Heap *heap)
{
    if (!heap->count)
        return NULL;
    void *least = heap->at[0].item;
    HeapEntry last = VEC_POP(heap);
    int hole = 0;
    for (int child = 1; child < heap->count; hole = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && precedes(&heap->at[child + 1], &heap->at[child]);
        if (!precedes(&heap->at[child], &last))
            break;
        heap->at[hole] = heap->at[child];
    }
    heap->at[hole] = last;
    return least;
}
