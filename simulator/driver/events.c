/* Events, which order streams among themselves and with the host. */
#include <time.h>

#include "simulator/driver/state.h"

/* A point in a stream. */
typedef struct {
    Operation operation;
    _Atomic bool reached;
    struct timespec time;
} Marker;

typedef struct {
    Operation operation;
    Marker *marker;
} Wait;

typedef struct {
    Object object;
    bool timed;
    Marker *marker;   /* of its latest record, unless that was captured */
    uint64_t capture; /* the tick of the capture that holds its latest record, or 0 */
    Clock clock;
} Event;

static Driver *const driver = &simulated_driver;

static bool run_marker(Operation *operation, Outcome *outcome)
{
    (void)outcome;
    Marker *marker = (Marker *)operation;
    clock_gettime(CLOCK_MONOTONIC, &marker->time);
    marker->reached = true;
    return true;
}

static bool run_wait(Operation *operation, Outcome *outcome)
{
    (void)outcome;
    return ((Wait *)operation)->marker->reached;
}

static void release_wait(Operation *operation)
{
    operation_release(&((Wait *)operation)->marker->operation);
}

static Operation *create_wait(Marker *marker)
{
    Wait *wait = operation_create(sizeof(Wait), "wait", 0, run_wait);
    wait->operation.release = release_wait;
    wait->marker = marker;
    marker->operation.references++;
    return &wait->operation;
}

static void enqueue(Stream *stream, Operation *operation)
{
    entries_append(&stream->queue, operation, ++driver->tick);
    stream->queued++;
    operation_release(operation);
}

void stream_follow(Stream *stream, Stream *leader)
{
    clock_merge(&stream->timelines[0].clock, &leader->timelines[0].clock);
    if (!leader->queued)
        return;
    Marker *marker = operation_create(sizeof(Marker), "marker", 0, run_marker);
    enqueue(stream, create_wait(marker));
    enqueue(leader, &marker->operation);
}

static void release_event(Object *object)
{
    Event *event = (Event *)object;
    operation_release((Operation *)event->marker);
    event->marker = NULL;
}

CUresult simulated_event_create(CUevent *handle, unsigned flags)
{
    ENTER(NEED_HEALTHY);
    if (flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "unknown event flags 0x%x", flags);
    Event *event = object_create(OBJECT_EVENT, sizeof(Event), release_event);
    event->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    *handle = (CUevent)event;
    return CUDA_SUCCESS;
}

CUresult simulated_event_destroy(CUevent handle)
{
    ENTER(NEED_INIT);
    return object_destroy_handle(handle, OBJECT_EVENT);
}

CUresult simulated_event_record(CUevent handle, CUstream stream_handle)
{
    ENTER(NEED_HEALTHY);
    Event *event = (Event *)handle;
    Stream *stream;
    TRY(stream_find(stream_handle, &stream));
    TRY(object_check(event, OBJECT_EVENT));
    if (event->object.context != stream->object.context)
        return call_fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream are of different contexts");
    release_event(&event->object);
    event->capture = stream->capture ? stream->capture->tick : 0;
    if (!stream->capture) {
        event->marker = operation_create(sizeof(Marker), "marker", 0, run_marker);
        event->marker->operation.references++;
        CUresult status = stream_submit(stream, &event->marker->operation);
        event->marker->reached = status != CUDA_SUCCESS;
        TRY(status);
    }
    event->clock = stream->timelines[stream->capture != NULL].clock;
    return stream->capture ? call_report(&stream->capture->invalid) : CUDA_SUCCESS;
}

/* The capture that an event was last recorded in, if it is still going on. */
static Capture *capture_of(const Event *event)
{
    for (int i = 0; i < driver->stream_bound; i++)
        if (driver->streams[i] && driver->streams[i]->capture && driver->streams[i]->capture->tick == event->capture)
            return driver->streams[i]->capture;
    return NULL;
}

static CUresult join_capture(Stream *stream, const Event *event)
{
    Capture *capture = capture_of(event);
    if (!capture && stream->capture)
        return capture_fail(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                            "a capturing stream waits for an event from outside its capture");
    if (!capture)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the event was last recorded in a capture that has ended");
    if (stream->capture && stream->capture != capture)
        return capture_fail(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "a stream waits for another capture");
    if (stream == stream->object.context->default_stream)
        return capture_fail(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream cannot join a capture");
    stream->capture = capture;
    clock_merge(&stream->timelines[1].clock, &event->clock);
    return call_report(&capture->invalid);
}

CUresult simulated_stream_wait_event(CUstream stream_handle, CUevent handle, unsigned flags)
{
    ENTER(NEED_HEALTHY);
    Event *event = (Event *)handle;
    Stream *stream;
    TRY(stream_find(stream_handle, &stream));
    TRY(object_check(event, OBJECT_EVENT));
    if (flags)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "unknown wait flags 0x%x", flags);
    if (!event->marker && !event->capture)
        return CUDA_SUCCESS;
    if (event->capture || stream->capture)
        return join_capture(stream, event);
    clock_merge(&stream->timelines[0].clock, &event->clock);
    return stream_submit(stream, create_wait(event->marker));
}

static CUresult check_not_captured(const Event *event)
{
    static const char cause[] = "the host uses an event that was last recorded during capture";
    TRY(object_check(event, OBJECT_EVENT));
    if (capture_of(event))
        return capture_fail(capture_of(event), CUDA_ERROR_CAPTURED_EVENT, cause);
    return event->capture ? call_fail(CUDA_ERROR_CAPTURED_EVENT, cause) : CUDA_SUCCESS;
}

static CUresult settle(Event *event, bool block)
{
    TRY(check_not_captured(event));
    Marker *marker = event->marker;
    if (marker) {
        Clock clock = event->clock;
        marker->operation.references++;
        bool reached = work_until(NULL, &marker->reached, block);
        operation_release(&marker->operation);
        if (!reached)
            return CUDA_ERROR_NOT_READY;
        host_observe(&clock);
    }
    return call_report(&event->object.context->fault);
}

CUresult simulated_event_synchronize(CUevent handle)
{
    ENTER(NEED_NO_CAPTURE);
    return settle((Event *)handle, true);
}

CUresult simulated_event_query(CUevent handle)
{
    ENTER(NEED_NO_CAPTURE);
    return settle((Event *)handle, false);
}

CUresult simulated_event_elapsed(float *milliseconds, CUevent start, CUevent end)
{
    ENTER(NEED_HEALTHY);
    const Event *events[] = {(Event *)start, (Event *)end};
    for (int i = 0; i < COUNT_OF(events); i++) {
        TRY(check_not_captured(events[i]));
        if (!events[i]->timed || !events[i]->marker)
            return call_fail(CUDA_ERROR_INVALID_HANDLE, "the event has no timing or was never recorded");
        if (!events[i]->marker->reached)
            return call_fail(CUDA_ERROR_NOT_READY, "the event has not been waited for");
    }
    struct timespec from = events[0]->marker->time, to = events[1]->marker->time;
    *milliseconds = (float)((double)(to.tv_sec - from.tv_sec) * 1e3 + (double)(to.tv_nsec - from.tv_nsec) / 1e6);
    return CUDA_SUCCESS;
}
