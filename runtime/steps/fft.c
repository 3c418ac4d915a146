/* Fourier transforms through cuFFT. */
#include <inttypes.h>

#include "runtime/cuda/library_tables.h"
#include "runtime/execute/step.h"
#include "runtime/steps/fft.h"

enum { MOST_DIMENSIONS = 3 };

static ElementType complex_type(const Fft *fft)
{
    return fft->inverse ? fft->from : fft->to;
}

static bool holds_side(const Fft *fft, Buffer buffer, ElementType type)
{
    Dims dims = dims_join(DIMS(fft->batch), fft->lengths);
    if (fft->from != fft->to && type == complex_type(fft))
        dims.at[dims.count - 1] = dims.at[dims.count - 1] / 2 + 1;
    return buffer_holds(buffer, type, dims);
}

static const char *validate(const Plan *plan, const Step *step)
{
    (void)plan;
    const Fft *fft = step->payload;
    const Buffer *buffers = step->buffers.at;
    if (fft->from >= TYPE_COUNT || fft->to >= TYPE_COUNT || !type_is(complex_type(fft), CLASS_COMPLEX) ||
        type_real_part(fft->from) != type_real_part(fft->to))
        return "has types that do not go together";
    if (!(buffers[1].access & ACCESS_WRITE) || (fft->to != complex_type(fft) && buffers[0].access != ACCESS_UPDATE))
        return "overwrites a buffer that is not writable";
    if (!fft->lengths.count || fft->lengths.count > MOST_DIMENSIONS || !holds_side(fft, buffers[0], fft->from) ||
        !holds_side(fft, buffers[1], fft->to))
        return "has an array that does not fit its buffer";
    return NULL;
}

static void describe(const Plan *plan, const Step *step, Writer *writer)
{
    (void)plan;
    const Fft *fft = step->payload;
    writer_format(writer, " %s batch=%" PRId64 " lengths=%s %s->%s", fft->inverse ? "inverse" : "forward", fft->batch,
                  dims_text(writer->arena, fft->lengths), type_name(fft->from), type_name(fft->to));
}

static bool prepare(Executable *executable, Task *task, Diag *diag)
{
    if (!task_open_library(executable, task, &fft_library, diag))
        return false;
    OpenLibrary *transforms = task->library;
    const Fft *fft = task->step->payload;
    long long lengths[MOST_DIMENSIONS];
    for (int i = 0; i < fft->lengths.count; i++)
        lengths[i] = fft->lengths.at[i];
    cufftHandle *created = ARENA_NEW(&executable->arena, cufftHandle);
    size_t bytes = 0;
    if (!FFT_CALL(transforms, diag, create, created))
        return false;
    task->state = created;
    cufftHandle handle = *created;
    return FFT_CALL(transforms, diag, set_auto_allocation, handle, false) &&
           FFT_CALL(transforms, diag, make_plan, handle, fft->lengths.count, lengths, NULL, 1, 0,
                    cuda_data_type(fft->from), NULL, 1, 0, cuda_data_type(fft->to), fft->batch, &bytes,
                    cuda_data_type(complex_type(fft))) &&
           FFT_CALL(transforms, diag, set_stream, handle, executable->device->stream) &&
           library_reserve(transforms, (int64_t)bytes, diag);
}

/* The work area is set here, since preparing a later step may have moved it. */
static bool enqueue(Executable *executable, Task *task, Diag *diag)
{
    const OpenLibrary *transforms = task->library;
    const Fft *fft = task->step->payload;
    const Buffer *buffers = task->step->buffers.at;
    cufftHandle handle = *(cufftHandle *)task->state;
    return (!transforms->workspace ||
            FFT_CALL(transforms, diag, set_work_area, handle, as_pointer(transforms->workspace))) &&
           FFT_CALL(transforms, diag, execute, handle, as_pointer(executable_address(executable, buffers[0])),
                    as_pointer(executable_address(executable, buffers[1])),
                    fft->inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
}

static bool release(Task *task, Diag *diag)
{
    return FFT_CALL(task->library, diag, destroy, *(cufftHandle *)task->state);
}

/* clang-format off */
static const Field fft_fields[] = {
    FIELD(1, Fft, from, AS_ENUM),
    FIELD(2, Fft, to, AS_ENUM),
    FIELD(3, Fft, inverse, AS_BOOL),
    FIELD(4, Fft, batch, AS_WORD),
    FIELD(5, Fft, lengths, AS_DIMS),
    {0},
};
/* clang-format on */

/* From buffer 0 to buffer 1. */
static const char *library_title(const Step *step)
{
    (void)step;
    return fft_library.file.title;
}

const StepType fft_step = {"fft",
                           "library",
                           .buffer_count = 2,
                           .payload = PAYLOAD(10, Fft, fft_fields),
                           .validate = validate,
                           .describe = describe,
                           .library = library_title,
                           STEP_RUNNER(enqueue, prepare, release)};
