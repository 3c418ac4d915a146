/* Device memory, and the record of which bytes have been written.
 *
 * Device addresses are not host addresses: their top bits number the allocation. Allocations are created and destroyed
 * under the driver's lock; the rest may be called from any thread. */
#ifndef HLOC_SIMULATOR_MEMORY_H
#define HLOC_SIMULATOR_MEMORY_H

#include "simulator/fault.h"
#include "support/arena.h"

typedef struct {
    CUdeviceptr address;
    uint64_t bytes;
    uint8_t *data;
    uint8_t *written; /* one bit a byte */
    int device;
    bool is_variable; /* of a module, so that every launch may use it */
} Allocation;

enum { MOST_ALLOCATIONS = (1 << 14) - 1 };

/* Whether there are that many, over all devices. */
bool allocations_are_exhausted(void);
/* Unwritten memory aligned to 256 bytes and no more, or NULL. */
Allocation *allocation_create(int device, uint64_t bytes);
void allocation_destroy(Allocation *allocation);
/* The allocation that holds the whole range, or NULL. */
Allocation *allocation_find(CUdeviceptr address, uint64_t bytes);
/* The same on one device, with a fault that calls the range `what`. */
Allocation *allocation_require(int device, CUdeviceptr address, uint64_t bytes, const char *what, Fault *fault);

/* Ranges below lie inside the allocation. */
void memory_mark(const Allocation *allocation, CUdeviceptr address, uint64_t bytes, bool written);
/* The address of the range's first unwritten byte, or 0. */
CUdeviceptr memory_first_unwritten(const Allocation *allocation, CUdeviceptr address, uint64_t bytes);
/* Copies bytes along with their written state. The ranges are disjoint. */
void memory_copy(const Allocation *to, CUdeviceptr target, const Allocation *from, CUdeviceptr source, uint64_t bytes);

static inline uint8_t *memory_at(const Allocation *allocation, CUdeviceptr address)
{
    return allocation->data + (address - allocation->address);
}

static inline bool ranges_overlap(Permission a, Permission b)
{
    return a.bytes && b.bytes && a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

static inline void counters_add(Counters *total, const Counters *more)
{
    total->thread_instructions += more->thread_instructions;
    for (int i = 0; i < COUNT_OF(total->bytes_by_width); i++)
        total->bytes_by_width[i] += more->bytes_by_width[i];
    total->needed_bytes += more->needed_bytes;
    total->sectors += more->sectors;
    total->shared_requests += more->shared_requests;
    total->bank_conflicts += more->bank_conflicts;
}

#endif
