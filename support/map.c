#include "support/map.h"

#include <string.h>

struct MapEntry {
    MapEntry *next;
    void *value;
    uint64_t hash;
    size_t key_bytes;
    char key[];
};

uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U + 1;
    return hash ^ (hash >> 29);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + done, bytes - done < sizeof word ? bytes - done : sizeof word);
        hash = hash_mix(hash, word);
    }
    return hash_mix(hash, bytes);
}

static MapEntry *find(const Map *map, const void *key, size_t key_bytes, uint64_t hash)
{
    MapEntry *entry = map->buckets ? map->buckets[hash & (map->bucket_count - 1)] : NULL;
    for (; entry; entry = entry->next)
        if (entry->hash == hash && entry->key_bytes == key_bytes && (!key_bytes || !memcmp(entry->key, key, key_bytes)))
            return entry;
    return NULL;
}

static void link_entry(Map *map, MapEntry *entry)
{
    MapEntry **bucket = &map->buckets[entry->hash & (map->bucket_count - 1)];
    entry->next = *bucket;
    *bucket = entry;
}

static void grow(Map *map)
{
    Map old = *map;
    map->bucket_count = old.buckets ? 4 * old.bucket_count : 16;
    map->buckets = ARENA_ARRAY(map->arena, MapEntry *, map->bucket_count);
    for (size_t i = 0; old.buckets && i < old.bucket_count; i++)
        for (MapEntry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(map, entry);
        }
}

void *map_get(const Map *map, const void *key, size_t key_bytes)
{
    const MapEntry *entry = find(map, key, key_bytes, hash_bytes(0, key, key_bytes));
    return entry ? entry->value : NULL;
}

void **map_slot(Map *map, const void *key, size_t key_bytes)
{
    uint64_t hash = hash_bytes(0, key, key_bytes);
    MapEntry *entry = find(map, key, key_bytes, hash);
    if (entry)
        return &entry->value;
    if (!map->buckets || map->count >= map->bucket_count)
        grow(map);
    entry = arena_allocate(map->arena, sizeof(MapEntry) + key_bytes);
    entry->hash = hash;
    entry->key_bytes = key_bytes;
    if (key_bytes)
        memcpy(entry->key, key, key_bytes);
    link_entry(map, entry);
    map->count++;
    return &entry->value;
}

void *map_get_string(const Map *map, const char *key)
{
    return map_get(map, key, strlen(key));
}

void **map_string_slot(Map *map, const char *key)
{
    return map_slot(map, key, strlen(key));
}
