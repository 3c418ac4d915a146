#include "support/vec.h"

#include <string.h>

void *vec_grow(Arena *arena, void *items, int count, int *capacity, size_t item_bytes)
{
    if (items && count < *capacity)
        return items;
    *capacity = count < 2 ? 4 : 2 * count;
    void *grown = arena_allocate(arena, (size_t)*capacity * item_bytes);
    if (items)
        memcpy(grown, items, (size_t)count * item_bytes);
    return grown;
}
