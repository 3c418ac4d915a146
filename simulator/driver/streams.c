/* Streams: queues of operations that can block, and the check that operations on two streams do not race. */
#include <stdlib.h>
#include <time.h>

#include "simulator/driver/state.h"

/* A stream with more queued than this is run without being waited for. */
enum { MAX_QUEUED = 4096 };

static Driver *const driver = &simulated_driver;

void *operation_create(size_t bytes, const char *name, int range_count, bool (*run)(Operation *, Outcome *))
{
    Operation *operation = allocate_zeroed(bytes);
    *operation = (Operation){1, "", allocate_zeroed(sizeof(Permission) * (size_t)range_count), range_count, .run = run};
    snprintf(operation->name, sizeof(operation->name), "%s", name);
    return operation;
}

void operation_release(Operation *operation)
{
    if (!operation || --operation->references)
        return;
    if (operation->release)
        operation->release(operation);
    free(operation->ranges);
    free(operation);
}

void entries_append(Entries *entries, Operation *operation, uint64_t tick)
{
    Entry *entry = allocate_zeroed(sizeof(Entry));
    *entry = (Entry){operation, .tick = tick};
    operation->references++;
    TAILQ_INSERT_TAIL(entries, entry, link);
}

/* Drops the entries up to a tick. */
static void entries_drop(Entries *entries, uint64_t tick)
{
    for (Entry *entry = TAILQ_FIRST(entries), *next; entry && entry->tick <= tick; entry = next) {
        next = TAILQ_NEXT(entry, link);
        TAILQ_REMOVE(entries, entry, link);
        operation_release(entry->operation);
        free(entry);
    }
}

void entries_clear(Entries *entries)
{
    entries_drop(entries, UINT64_MAX);
}

/* Tries the operation at the head of a stream. After a fault, work that touches memory is skipped. */
static bool run_next(Stream *stream, int *idle)
{
    Context *context = stream->object.context;
    Entry *entry = TAILQ_FIRST(&stream->queue);
    Outcome outcome = {0};
    bool skipped = context->fault.status && entry->operation->range_count;
    stream->running = true;
    pthread_mutex_unlock(&driver->lock);
    bool finished = skipped || entry->operation->run(entry->operation, &outcome);
    pthread_mutex_lock(&driver->lock);
    stream->running = false;
    counters_add(&context->counters, &outcome.counters);
    if (outcome.fault.status && !context->fault.status)
        context->fault = outcome.fault;
    *idle = outcome.has_advanced ? 0 : *idle;
    if (finished) {
        entries_drop(&stream->queue, entry->tick);
        stream->queued--;
        driver->finished++;
        pthread_cond_broadcast(&driver->progress);
    }
    return finished;
}

bool work_until(const Stream *stream, const _Atomic bool *flag, bool block)
{
    /* Streams are tried in turn from the awaited one, which keeps its turn for as long as it can go on. */
    for (int number = stream ? stream->number : 0, idle = 0; stream ? stream->queued > 0 : !*flag;) {
        Stream *next = driver->streams[number];
        uint64_t finished = driver->finished;
        bool ran = next && next->queued && !next->running && run_next(next, &idle);
        idle = driver->finished == finished ? idle : 0;
        if (ran)
            continue;
        number = (number + 1) % driver->stream_bound;
        if (++idle <= driver->stream_bound)
            continue;
        if (!block)
            return false;
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + 1000000) / 1000000000;
        until.tv_nsec = (until.tv_nsec + 1000000) % 1000000000;
        pthread_cond_timedwait(&driver->progress, &driver->lock, &until);
        idle = 0;
    }
    return true;
}

void clock_merge(Clock *clock, const Clock *other)
{
    for (int i = 0; i < driver->stream_bound; i++)
        clock->ticks[i] = other->ticks[i] > clock->ticks[i] ? other->ticks[i] : clock->ticks[i];
}

void host_observe(const Clock *clock)
{
    clock_merge(&driver->host, clock);
    for (int i = 0; i < driver->stream_bound; i++)
        if (driver->streams[i])
            entries_drop(&driver->streams[i]->timelines[0].history, driver->host.ticks[i]);
}

/* An address that one operation writes and the other touches, or 0. */
static CUdeviceptr find_conflict(const Operation *first, const Operation *second)
{
    for (const Permission *a = first->ranges; a < first->ranges + first->range_count; a++)
        for (const Permission *b = second->ranges; b < second->ranges + second->range_count; b++)
            if ((a->written || b->written) && ranges_overlap(*a, *b))
                return a->address > b->address ? a->address : b->address;
    return 0;
}

static bool check_races(const Stream *stream, const Operation *operation, Fault *fault)
{
    int captured = stream->capture != NULL;
    for (int i = 0; i < driver->stream_bound; i++) {
        Stream *other = driver->streams[i];
        if (!other || (captured && other->capture != stream->capture))
            continue;
        for (Entry *entry = TAILQ_LAST(&other->timelines[captured].history, Entries);
             entry && entry->tick > stream->timelines[captured].clock.ticks[i];
             entry = TAILQ_PREV(entry, Entries, link)) {
            CUdeviceptr address = find_conflict(entry->operation, operation);
            if (address)
                return FAULT(fault, CUDA_ERROR_ILLEGAL_STATE,
                             "'%s' races with '%s' on another stream at 0x%llx: no event lies between them",
                             operation->name, entry->operation->name, address);
        }
    }
    return true;
}

/* Work on the default stream comes after that of the streams that follow it, and before their later work. */
static CUresult order_with_default(Stream *stream)
{
    Stream *default_stream = stream->object.context->default_stream;
    if (stream->follows_default && !stream->capture)
        stream_follow(stream, default_stream);
    for (int i = 0; stream == default_stream && i < driver->stream_bound; i++) {
        Stream *other = driver->streams[i];
        if (!other || !other->follows_default || other->object.context != stream->object.context)
            continue;
        if (other->capture)
            return capture_fail(other->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                "the default stream is used while a blocking stream captures");
        stream_follow(stream, other);
    }
    return CUDA_SUCCESS;
}

static CUresult submit(Stream *stream, Operation *operation)
{
    Capture *capture = stream->capture;
    Timeline *timeline = &stream->timelines[capture != NULL];
    Fault race;
    if (capture && capture->invalid.status)
        return call_report(&capture->invalid);
    TRY(order_with_default(stream));
    if (!capture)
        clock_merge(&timeline->clock, &driver->host);
    if (!check_races(stream, operation, &race))
        return capture ? capture_fail(capture, race.status, race.message) : call_report(&race);
    uint64_t tick = timeline->clock.ticks[stream->number] = ++driver->tick;
    if (operation->range_count)
        entries_append(&timeline->history, operation, tick);
    entries_append(capture ? &capture->entries : &stream->queue, operation, tick);
    stream->queued += !capture;
    return CUDA_SUCCESS;
}

CUresult stream_submit(Stream *stream, Operation *operation)
{
    CUresult status = submit(stream, operation);
    operation_release(operation);
    return status;
}

static CUresult settle(Stream *stream, bool block, bool observed)
{
    if (stream->capture)
        return capture_fail(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                            "the host waits for a stream that is capturing");
    TRY(order_with_default(stream));
    if (!work_until(stream, NULL, block))
        return CUDA_ERROR_NOT_READY;
    if (observed)
        host_observe(&stream->timelines[0].clock);
    return call_report(&stream->object.context->fault);
}

CUresult stream_finish(Stream *stream, bool observed)
{
    return settle(stream, true, observed);
}

void context_finish(Context *context)
{
    for (int i = 0; i < driver->stream_bound; i++)
        if (driver->streams[i] && driver->streams[i]->object.context == context) {
            work_until(driver->streams[i], NULL, true);
            host_observe(&driver->streams[i]->timelines[0].clock);
        }
}

static void release_stream(Object *object)
{
    Stream *stream = (Stream *)object;
    if (stream->capture)
        capture_close(stream->capture);
    work_until(stream, NULL, true);
    entries_clear(&stream->timelines[0].history);
    driver->streams[stream->number] = NULL;
}

CUresult stream_open(bool follows_default, Stream **result)
{
    int number = 0;
    while (number < MAX_STREAMS && driver->streams[number])
        number++;
    if (number == MAX_STREAMS)
        return call_fail(CUDA_ERROR_OUT_OF_MEMORY, "the simulator has at most %d streams", MAX_STREAMS);
    Stream *stream = *result = driver->streams[number] = object_create(OBJECT_STREAM, sizeof(Stream), release_stream);
    driver->stream_bound += number == driver->stream_bound;
    stream->number = number;
    stream->follows_default = follows_default;
    TAILQ_INIT(&stream->queue);
    TAILQ_INIT(&stream->timelines[0].history);
    TAILQ_INIT(&stream->timelines[1].history);
    return CUDA_SUCCESS;
}

CUresult stream_find(CUstream handle, Stream **stream)
{
    *stream = !handle || handle == CU_STREAM_LEGACY ? current_context()->default_stream : (Stream *)handle;
    TRY(object_check(*stream, OBJECT_STREAM));
    if ((*stream)->object.context != current_context())
        return call_fail(CUDA_ERROR_INVALID_HANDLE, "the stream is of device %d, but the current context of device %d",
                         (*stream)->object.context->device, current_context()->device);
    if ((*stream)->queued > MAX_QUEUED)
        work_until(*stream, NULL, false);
    return CUDA_SUCCESS;
}

CUresult simulated_stream_create(CUstream *handle, unsigned flags)
{
    ENTER(NEED_HEALTHY);
    if (flags & ~(unsigned)CU_STREAM_NON_BLOCKING)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "unknown stream flags 0x%x", flags);
    Stream *stream = NULL;
    TRY(stream_open(!flags, &stream));
    *handle = (CUstream)stream;
    return CUDA_SUCCESS;
}

CUresult simulated_stream_destroy(CUstream handle)
{
    ENTER(NEED_INIT);
    return object_destroy_handle(handle, OBJECT_STREAM);
}

CUresult simulated_stream_synchronize(CUstream handle)
{
    ENTER(NEED_HEALTHY);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    return settle(stream, true, true);
}

CUresult simulated_stream_query(CUstream handle)
{
    ENTER(NEED_HEALTHY);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    return settle(stream, false, true);
}
