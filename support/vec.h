/* Growable arrays that live in an arena. A zeroed one is empty. */
#ifndef HLOC_SUPPORT_VEC_H
#define HLOC_SUPPORT_VEC_H

#include "support/arena.h"

#define VEC(Type)     \
    struct {          \
        Type *at;     \
        int count;    \
        int capacity; \
    }

/* Appends a value. `vec` points to a VEC and is evaluated more than once; the value must not change the vector. */
#define VEC_PUSH(arena, vec, ...)                                                                            \
    ((vec)->at = vec_grow(arena, (vec)->at, (vec)->count, &(vec)->capacity, sizeof(__typeof__(*(vec)->at))), \
     (vec)->at[(vec)->count] = (__VA_ARGS__), (void)(vec)->count++)

#define VEC_POP(vec) ((vec)->at[--(vec)->count])

/* Returns storage with room for one more item, holding the first `count` of `items`. */
void *vec_grow(Arena *arena, void *items, int count, int *capacity, size_t item_bytes) __attribute__((returns_nonnull));

#endif
