#include "simulator/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SLOT_SHIFT = 42, SLOT_COUNT = MOST_ALLOCATIONS + 1 };

/* An allocation starts in the middle of its slot, so that an overrun either way stays in the slot. */
static const uint64_t slot_start = (UINT64_C(1) << (SLOT_SHIFT - 1)) + 256;

/* Slots are handed out in rotation, so that a freed address stays invalid for long. Slot 0 holds NULL. */
static Allocation *_Atomic slots[SLOT_COUNT];
static int last_slot, allocation_count;

static uint64_t mapped_bytes(uint64_t bytes)
{
    return bytes + bytes / 8 + 1;
}

bool allocations_are_exhausted(void)
{
    return allocation_count == MOST_ALLOCATIONS;
}

Allocation *allocation_create(int device, uint64_t bytes)
{
    if (allocations_are_exhausted() || bytes > slot_start / 2)
        return NULL;
    do
        last_slot = last_slot % MOST_ALLOCATIONS + 1;
    while (slots[last_slot]);
    Allocation *allocation = malloc(sizeof(*allocation));
    if (!allocation)
        return NULL;
    uint8_t *data =
        mmap(NULL, mapped_bytes(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) {
        free(allocation);
        return NULL;
    }
    *allocation =
        (Allocation){((uint64_t)last_slot << SLOT_SHIFT) + slot_start, bytes, data, data + bytes, device, false};
    slots[last_slot] = allocation;
    allocation_count++;
    return allocation;
}

void allocation_destroy(Allocation *allocation)
{
    slots[allocation->address >> SLOT_SHIFT] = NULL;
    allocation_count--;
    munmap(allocation->data, mapped_bytes(allocation->bytes));
    free(allocation);
}

static Allocation *allocation_near(CUdeviceptr address)
{
    return address >> SLOT_SHIFT < SLOT_COUNT ? slots[address >> SLOT_SHIFT] : NULL;
}

Allocation *allocation_find(CUdeviceptr address, uint64_t bytes)
{
    Allocation *near = allocation_near(address);
    return near && bytes <= near->bytes && address - near->address <= near->bytes - bytes ? near : NULL;
}

Allocation *allocation_require(int device, CUdeviceptr address, uint64_t bytes, const char *what, Fault *fault)
{
    Allocation *near = allocation_near(address);
    if (!near)
        FAULT(fault, CUDA_ERROR_ILLEGAL_ADDRESS, "%s of %" PRIu64 " bytes at 0x%llx is out of bounds: in no allocation",
              what, bytes, address);
    else if (near->device != device)
        FAULT(fault, CUDA_ERROR_ILLEGAL_ADDRESS, "%s at 0x%llx is in the memory of device %d, not of device %d", what,
              address, near->device, device);
    else if (!allocation_find(address, bytes))
        FAULT(fault, CUDA_ERROR_ILLEGAL_ADDRESS,
              "%s of %" PRIu64 " bytes at 0x%llx is out of bounds: at offset %lld of an allocation of %" PRIu64
              " bytes",
              what, bytes, address, (long long)(address - near->address), near->bytes);
    else
        return near;
    return NULL;
}

/* The bits for the bytes from `offset` to `end` that share one byte of the record. */
static uint8_t record_bits(uint64_t offset, uint64_t end)
{
    return (uint8_t)((end - offset < 8 ? (1U << (end - offset)) - 1 : 0xffU) << offset % 8);
}

/* Blocks on other cores may be writing the neighbouring bytes, so part of a record byte changes atomically. */
void memory_mark(const Allocation *allocation, CUdeviceptr address, uint64_t bytes, bool written)
{
    for (uint64_t offset = address - allocation->address, end = offset + bytes; offset < end;) {
        uint8_t *record = &allocation->written[offset / 8], bits = record_bits(offset, end);
        uint64_t whole = bits == 0xff ? (end - offset) / 8 : 1;
        if (bits == 0xff)
            memset(record, written ? 0xff : 0, whole);
        else if (!written)
            __atomic_fetch_and(record, (uint8_t)~bits, __ATOMIC_RELAXED);
        else if (~__atomic_load_n(record, __ATOMIC_RELAXED) & bits)
            __atomic_fetch_or(record, bits, __ATOMIC_RELAXED);
        offset = (offset / 8 + whole) * 8;
    }
}

CUdeviceptr memory_first_unwritten(const Allocation *allocation, CUdeviceptr address, uint64_t bytes)
{
    for (uint64_t offset = address - allocation->address, end = offset + bytes; offset < end;) {
        const uint8_t *record = &allocation->written[offset / 8];
        if (end - offset >= 64 && memcmp(record, &(uint64_t){UINT64_MAX}, 8) == 0) {
            offset = offset / 8 * 8 + 64;
            continue;
        }
        unsigned missing = record_bits(offset, end) & ~(unsigned)__atomic_load_n(record, __ATOMIC_RELAXED);
        if (missing)
            return allocation->address + offset / 8 * 8 + (unsigned)__builtin_ctz(missing);
        offset = offset / 8 * 8 + 8;
    }
    return 0;
}

void memory_copy(const Allocation *to, CUdeviceptr target, const Allocation *from, CUdeviceptr source, uint64_t bytes)
{
    memcpy(memory_at(to, target), memory_at(from, source), bytes);
    memory_mark(to, target, bytes, true);
    for (CUdeviceptr at = source, end = source + bytes, gap; (gap = memory_first_unwritten(from, at, end - at));) {
        for (at = gap + 1; at < end && memory_first_unwritten(from, at, 1);)
            at++;
        memory_mark(to, target + (gap - source), at - gap, false);
    }
}
