/* Allocating, copying and filling memory. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/driver/state.h"

/* A copy of pageable memory up to this size is staged, and a larger one waits for its stream. */
enum { MAX_STAGED_BYTES = 64 << 10, PAGE_BYTES = 4096 };

typedef struct {
    Object object;
    Allocation *allocation; /* of device memory */
    uint8_t *host;
    uint64_t bytes;
} Memory;

/* A missing source is `host`, or failing that `word`. A missing target is `host`. */
typedef struct {
    CUdeviceptr target, source;
    uint64_t bytes;
    void *host;
    uint32_t word; /* repeated; a fill of bytes has four alike */
} Transfer;

typedef struct {
    Operation operation;
    Transfer transfer;
    uint8_t staged[];
} Copy;

static Driver *const driver = &simulated_driver;

static void fill(uint8_t *data, uint32_t word, uint64_t bytes)
{
    for (uint64_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)(word >> i % sizeof word * 8);
}

static uint64_t free_bytes(const Context *context)
{
    return driver->memory_bytes > context->allocated_bytes ? driver->memory_bytes - context->allocated_bytes : 0;
}

CUresult simulated_memory_info(size_t *available, size_t *total)
{
    ENTER(NEED_HEALTHY);
    *available = free_bytes(current_context());
    *total = driver->memory_bytes;
    return CUDA_SUCCESS;
}

static void release_memory(Object *object)
{
    Memory *memory = (Memory *)object;
    if (memory->allocation) {
        object->context->allocated_bytes -= memory->bytes;
        allocation_destroy(memory->allocation);
    }
    free(memory->host);
}

CUresult simulated_allocate(CUdeviceptr *address, size_t bytes)
{
    ENTER(NEED_NO_CAPTURE);
    Context *context = current_context();
    if (!bytes)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    if (allocations_are_exhausted())
        return call_fail(CUDA_ERROR_NOT_SUPPORTED,
                         "the simulator holds at most %d buffers at once, where a GPU has no such limit",
                         MOST_ALLOCATIONS);
    Allocation *allocation = bytes <= free_bytes(context) ? allocation_create(context->device, bytes) : NULL;
    if (!allocation)
        return call_fail(CUDA_ERROR_OUT_OF_MEMORY, "cannot allocate %zu bytes with %" PRIu64 " free on the device",
                         bytes, free_bytes(context));
    Memory *memory = object_create(OBJECT_MEMORY, sizeof(Memory), release_memory);
    memory->allocation = allocation;
    context->allocated_bytes += memory->bytes = bytes;
    *address = allocation->address;
    return CUDA_SUCCESS;
}

CUresult simulated_host_allocate(void **pointer, size_t bytes, unsigned flags)
{
    ENTER(NEED_NO_CAPTURE);
    if (flags & ~(unsigned)(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_WRITECOMBINED))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "host allocation flags 0x%x are not simulated", flags);
    *pointer = NULL;
    if (!bytes)
        return CUDA_SUCCESS;
    if (posix_memalign(pointer, PAGE_BYTES, bytes) != 0)
        return call_fail(CUDA_ERROR_OUT_OF_MEMORY, "cannot allocate %zu bytes on the host", bytes);
    Memory *memory = object_create(OBJECT_HOST_MEMORY, sizeof(Memory), release_memory);
    memory->host = *pointer;
    memory->bytes = bytes;
    return CUDA_SUCCESS;
}

static uint64_t start_of(const Memory *memory)
{
    return memory->allocation ? memory->allocation->address : (uintptr_t)memory->host;
}

/* The memory of any context that holds an address, or NULL. */
static Memory *find_memory(ObjectKind kind, uint64_t address)
{
    for (int device = 0; device < MAX_DEVICES; device++)
        for (Object *object = LIST_FIRST(&driver->contexts[device].objects); object; object = LIST_NEXT(object, link))
            if (object->kind == kind && address - start_of((Memory *)object) < ((Memory *)object)->bytes)
                return (Memory *)object;
    return NULL;
}

/* Freeing waits for the context's work, as it does on hardware. It also works after a fault, so as to leak nothing. */
static CUresult free_memory(ObjectKind kind, uint64_t address)
{
    ENTER(NEED_CONTEXT);
    TRY(capture_allows_synchronising());
    Memory *memory = find_memory(kind, address);
    if (!memory || start_of(memory) != address)
        return address ? call_fail(CUDA_ERROR_INVALID_VALUE, "0x%" PRIx64 " is not the start of an allocation", address)
                       : CUDA_SUCCESS;
    context_finish(memory->object.context);
    object_destroy(&memory->object);
    return CUDA_SUCCESS;
}

CUresult simulated_free(CUdeviceptr address)
{
    return free_memory(OBJECT_MEMORY, address);
}

CUresult simulated_host_free(void *pointer)
{
    return free_memory(OBJECT_HOST_MEMORY, (uintptr_t)pointer);
}

static bool run_copy(Operation *operation, Outcome *outcome)
{
    Transfer copy = ((Copy *)operation)->transfer;
    const Allocation *to = allocation_find(copy.target, copy.bytes), *from = allocation_find(copy.source, copy.bytes);
    CUdeviceptr unwritten = from && !to ? memory_first_unwritten(from, copy.source, copy.bytes) : 0;
    if ((copy.target && !to) || (copy.source && !from)) {
        FAULT(&outcome->fault, CUDA_ERROR_ILLEGAL_ADDRESS, "a %s uses memory that has been freed", operation->name);
    } else if (unwritten) {
        FAULT(&outcome->fault, CUDA_ERROR_ILLEGAL_ADDRESS,
              "a copy to the host of %" PRIu64 " bytes at 0x%llx finds unwritten memory at offset %llu", copy.bytes,
              copy.source, unwritten - copy.source);
    } else if (from && to) {
        memory_copy(to, copy.target, from, copy.source, copy.bytes);
    } else if (from) {
        memcpy(copy.host, memory_at(from, copy.source), copy.bytes);
    } else if (to) {
        if (copy.host)
            memcpy(memory_at(to, copy.target), copy.host, copy.bytes);
        else
            fill(memory_at(to, copy.target), copy.word, copy.bytes);
        memory_mark(to, copy.target, copy.bytes, true);
    }
    return true;
}

/* A copy on the device may reach another device's memory. */
static CUresult check_range(const char *what, CUdeviceptr address, uint64_t bytes, bool any_device)
{
    Fault fault;
    if (!bytes || (any_device && allocation_find(address, bytes)) ||
        allocation_require(current_context()->device, address, bytes, what, &fault))
        return CUDA_SUCCESS;
    return call_fail(CUDA_ERROR_INVALID_VALUE, "%s", fault.message);
}

static CUresult submit_copy(const char *name, Transfer transfer, CUstream handle)
{
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (!transfer.bytes)
        return CUDA_SUCCESS;
    const Memory *pinned = transfer.host ? find_memory(OBJECT_HOST_MEMORY, (uintptr_t)transfer.host) : NULL;
    if (pinned && transfer.bytes > pinned->bytes - ((uintptr_t)transfer.host - start_of(pinned)))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a %s runs past the end of its host allocation", name);
    bool pageable = transfer.host && !pinned && !stream->capture;
    bool staged = pageable && transfer.target && transfer.bytes <= MAX_STAGED_BYTES;
    Copy *copy = operation_create(sizeof(Copy) + (staged ? transfer.bytes : 0), name, 2, run_copy);
    if (staged)
        transfer.host = memcpy(copy->staged, transfer.host, transfer.bytes);
    copy->transfer = transfer;
    copy->operation.leaves_device = transfer.host && !pinned;
    copy->operation.ranges[0] = (Permission){transfer.target, transfer.target ? transfer.bytes : 0, .written = true};
    copy->operation.ranges[1] = (Permission){transfer.source, transfer.source ? transfer.bytes : 0, .read = true};
    TRY(stream_submit(stream, &copy->operation));
    return pageable && !staged ? stream_finish(stream, !transfer.target) : CUDA_SUCCESS;
}

static CUresult check_host(const void *host, size_t bytes)
{
    return host || !bytes ? CUDA_SUCCESS : call_fail(CUDA_ERROR_INVALID_VALUE, "the host pointer of a copy is NULL");
}

CUresult simulated_copy_to_device(CUdeviceptr target, const void *source, size_t bytes, CUstream stream)
{
    ENTER(NEED_HEALTHY);
    TRY(check_host(source, bytes));
    TRY(check_range("a copy's target", target, bytes, false));
    return submit_copy("copy to the device", (Transfer){.target = target, .bytes = bytes, .host = (void *)source},
                       stream);
}

CUresult simulated_copy_to_host(void *target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    ENTER(NEED_HEALTHY);
    TRY(check_host(target, bytes));
    TRY(check_range("a copy's source", source, bytes, false));
    return submit_copy("copy to the host", (Transfer){.source = source, .bytes = bytes, .host = target}, stream);
}

CUresult simulated_copy_on_device(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    ENTER(NEED_HEALTHY);
    TRY(check_range("a copy's target", target, bytes, true));
    TRY(check_range("a copy's source", source, bytes, true));
    if (ranges_overlap((Permission){target, .bytes = bytes}, (Permission){source, .bytes = bytes}))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a copy's source 0x%llx and target 0x%llx overlap", source, target);
    return submit_copy("copy on the device", (Transfer){target, source, .bytes = bytes}, stream);
}

CUresult simulated_set_bytes(CUdeviceptr target, unsigned char value, size_t bytes, CUstream stream)
{
    ENTER(NEED_HEALTHY);
    TRY(check_range("a fill", target, bytes, false));
    return submit_copy("fill", (Transfer){.target = target, .bytes = bytes, .word = value * 0x01010101U}, stream);
}

CUresult simulated_set_words(CUdeviceptr target, unsigned word, size_t count, CUstream stream)
{
    ENTER(NEED_HEALTHY);
    if (target % sizeof word)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a fill of words at 0x%llx is misaligned", target);
    TRY(check_range("a fill", target, count * sizeof word, false));
    return submit_copy("fill", (Transfer){.target = target, .bytes = count * sizeof word, .word = word}, stream);
}
