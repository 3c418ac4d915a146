/* Accesses to shared memory: bounds, unwritten bytes, races and bank conflicts. */
#include <inttypes.h>

#include "simulator/ptx/machine.h"

enum { BANKS = 32, BANK_BYTES = 4 };

/* Visit.who is a thread, a warp's first thread with SEVERAL_LANES, or that of one of SEVERAL_WARPS. */
enum { THREAD_BITS = 1023, SEVERAL_LANES = 1024, SEVERAL_WARPS = 2048 };

static void create_cells(Block *block, Extent array)
{
    uint32_t first = (array.offset + (1U << block->cell_shift) - 1) >> block->cell_shift;
    for (uint32_t cell = first; cell < (array.offset + array.bytes) >> block->cell_shift; cell++)
        block->cells[cell] = (Cell){.exists = true};
}

void shared_reset(Block *block)
{
    const Kernel *kernel = block->launch->kernel;
    for (int i = 0; i < kernel->shared_arrays.count; i++)
        create_cells(block, kernel->shared_arrays.at[i]);
    create_cells(block, (Extent){kernel->dynamic_shared_offset, block->launch->dynamic_shared_bytes});
    for (int i = 0; i < block->warp_count; i++)
        memset(block->warps[i].synchronised, 0, sizeof(block->warps[i].synchronised));
    block->time = 0;
}

void shared_set_in_flight(Block *block, uint32_t offset, uint32_t bytes, bool in_flight)
{
    for (uint32_t cell = offset >> block->cell_shift; cell < (offset + bytes) >> block->cell_shift; cell++) {
        block->cells[cell].in_flight = in_flight;
        block->cells[cell].write.time = block->time;
    }
}

/* Whether a visit is sure to come before what a thread does now. */
INLINE bool ordered(const Warp *warp, Visit visit, uint32_t thread)
{
    if (visit.time < warp->block->barrier_time || visit.who == thread)
        return true;
    return (visit.who & ~SEVERAL_LANES) / LANES == thread / LANES && visit.time < warp->synchronised[thread % LANES] &&
           (visit.who & SEVERAL_LANES || visit.time < warp->synchronised[visit.who % LANES]);
}

INLINE void add_visit(const Warp *warp, Visit *visit, uint32_t thread)
{
    if (ordered(warp, *visit, thread))
        visit->who = (uint16_t)thread;
    else
        visit->who |= (visit->who & THREAD_BITS) / LANES == thread / LANES ? SEVERAL_LANES : SEVERAL_WARPS;
    visit->time = warp->block->time;
}

static _Noreturn void fail(const Request *request, Warp *warp, uint32_t lane, const char *cause)
{
    warp_fail(warp, request->in, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "%s of %u bytes at shared address %" PRId64 " %s",
              use_name(request->use), request->bytes, (int64_t)request->addresses[lane], cause);
}

static _Noreturn void fail_race(const Request *request, Warp *warp, uint32_t lane, Visit other, const char *use)
{
    char cause[100];
    snprintf(cause, sizeof(cause), "races with a %s by thread %d%s: no barrier lies between them", use,
             other.who & THREAD_BITS, other.who > THREAD_BITS ? " and others" : "");
    fail(request, warp, lane, cause);
}

/* Atomics do not race with one another, nor do writes of the same value. */
INLINE void visit_cell(const Request *request, Warp *warp, uint32_t lane, Cell *cell, Use use)
{
    const Block *block = warp->block;
    uint32_t thread = (uint32_t)warp->index * LANES + lane;
    bool written = cell->write.time >= block->start_time;
    if (!cell->exists)
        fail(request, warp, lane, "is out of bounds");
    if (written && cell->in_flight)
        fail(request, warp, lane, "races with a cp.async that has not been waited for");
    if (!written && use != USE_WRITE)
        fail(request, warp, lane, "finds unwritten memory");
    if (!ordered(warp, cell->write, thread) && !(use == USE_ATOMIC && cell->atomic) &&
        (use != USE_WRITE || memcmp(block->shared + request->addresses[lane],
                                    request->data + (size_t)lane * request->bytes, request->bytes) != 0))
        fail_race(request, warp, lane, cell->write, "write");
    if (use == USE_READ) {
        add_visit(warp, &cell->read, thread);
        return;
    }
    if (!ordered(warp, cell->read, thread))
        fail_race(request, warp, lane, cell->read, "read");
    add_visit(warp, &cell->write, thread);
    cell->atomic = use == USE_ATOMIC;
    cell->in_flight = false;
}

/* The passes that some lanes need, less one. Lanes that use the same word share a pass. */
static int count_conflicts(const Request *request, uint32_t mask)
{
    int shift = __builtin_ctz(request->bytes < BANK_BYTES ? BANK_BYTES : request->bytes), worst = 1;
    uint32_t banks = BANKS * BANK_BYTES >> shift, words[BANKS][LANES];
    uint8_t counts[BANKS] = {0};
    FOR_MASK(lane, mask) {
        uint32_t word = (uint32_t)request->addresses[lane] >> shift, bank = word & (banks - 1);
        int at = 0;
        while (at < counts[bank] && words[bank][at] != word)
            at++;
        words[bank][at] = word;
        counts[bank] += at == counts[bank];
        worst = at + 1 > worst ? at + 1 : worst;
    }
    return worst - 1;
}

INLINE void visit_lanes(Request *request, Warp *warp, uint32_t mask, Use use)
{
    Block *block = warp->block;
    uint32_t cells = request->bytes >> block->cell_shift;
    FOR_MASK(lane, mask) {
        uint64_t address = request->addresses[lane];
        if (address >= block->shared_bytes || address + request->bytes > block->shared_bytes)
            fail(request, warp, lane, "is out of bounds");
        for (uint32_t i = 0; i < cells; i++)
            visit_cell(request, warp, lane, &block->cells[(address >> block->cell_shift) + i], use);
        request_transfer(request, lane, block->shared + address);
    }
}

void shared_access(Request *request, Warp *warp, uint32_t mask)
{
    if (request->use == USE_READ)
        visit_lanes(request, warp, mask, USE_READ);
    else
        visit_lanes(request, warp, mask, request->use);
    /* A pass serves 128 bytes, so wide accesses go by half or quarter warps. */
    int lanes = request->bytes <= BANK_BYTES ? LANES : BANKS * BANK_BYTES / (int)request->bytes;
    warp->block->counters.shared_requests++;
    for (int first = 0; first < LANES; first += lanes)
        warp->block->counters.bank_conflicts +=
            (uint64_t)count_conflicts(request, mask & ALL_LANES >> (LANES - lanes) << first);
}
