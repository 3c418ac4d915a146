/* Little-endian integers of one to eight bytes, for file formats. */
#ifndef HLOC_SUPPORT_BYTES_H
#define HLOC_SUPPORT_BYTES_H

#include <stdint.h>

#include "support/writer.h"

typedef struct {
    const void *data;
    int64_t size;
} Bytes;

static inline uint64_t load_little(const void *data, int bytes)
{
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value |= (uint64_t)((const unsigned char *)data)[i] << 8 * i;
    return value;
}

static inline void store_little(void *data, uint64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        ((unsigned char *)data)[i] = (unsigned char)(value >> 8 * i);
}

static inline void write_little(Writer *writer, uint64_t value, int bytes)
{
    unsigned char data[sizeof value];
    store_little(data, value, bytes);
    writer_bytes(writer, data, (size_t)bytes);
}

#endif
