/* Hashing, and a hash map from byte strings to pointers. */
#ifndef HLOC_SUPPORT_MAP_H
#define HLOC_SUPPORT_MAP_H

#include <stdint.h>

#include "support/arena.h"

/* Hashes are for tables in memory only: no file format may depend on them. */
uint64_t hash_mix(uint64_t hash, uint64_t value);
uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes);

typedef struct MapEntry MapEntry;

/* Start one as `Map map = {.arena = arena}`. It copies its keys, and has no iteration, so order never leaks out. */
typedef struct {
    Arena *arena;
    MapEntry **buckets;
    size_t bucket_count, count;
} Map;

/* The value stored under a key, or NULL. */
void *map_get(const Map *map, const void *key, size_t key_bytes);
/* Where the key's value is stored, which holds NULL for a new key. The address never changes. */
void **map_slot(Map *map, const void *key, size_t key_bytes);
void *map_get_string(const Map *map, const char *key);
void **map_string_slot(Map *map, const char *key);

#endif
