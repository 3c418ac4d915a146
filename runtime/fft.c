/* Fourier transforms through cuFFT. */
#include <inttypes.h>

#include "runtime/library_tables.h"
#include "runtime/step.h"
#include "support/library.h"

enum { MOST_DIMENSIONS = 3 };

#define SYMBOL(field, function, symbol) {symbol, offsetof(FftCalls, field)},
static const LibrarySymbol symbols[] = {FFT_CALLS(SYMBOL)};

static const Library fft_library = {
    .title = "cuFFT",
    .files = {"libcufft.so.12", "libcufft.so.11"},
    .remedy = "install the CUDA 12 or 13 toolkit, or NVIDIA's nvidia-cufft wheel, and set CUDA_HOME to its folder",
    .symbols = symbols,
    .symbol_count = COUNT_OF(symbols),
};

static const cudaDataType data_types[TYPE_COUNT] = {
    [TYPE_F32] = CUDA_R_32F, [TYPE_F64] = CUDA_R_64F, [TYPE_C64] = CUDA_C_32F, [TYPE_C128] = CUDA_C_64F};

/* What an executable's transforms share. They run on one stream, so one work area serves. */
typedef struct {
    const Device *device; /* NULL until the library is open */
    FftCalls calls;
    Workspace workspace;
} Transforms;

/* The library has no call that names a result. */
static const char *result_name(cufftResult result)
{
#define NAME(name) \
    case CUFFT_##name: return "CUFFT_" #name
    switch (result) {
        NAME(INVALID_PLAN);
        NAME(ALLOC_FAILED);
        NAME(INVALID_TYPE);
        NAME(INVALID_VALUE);
        NAME(INTERNAL_ERROR);
        NAME(EXEC_FAILED);
        NAME(SETUP_FAILED);
        NAME(INVALID_SIZE);
        NAME(INVALID_DEVICE);
        NAME(NO_WORKSPACE);
        NAME(NOT_SUPPORTED);
    default: return "an error of cuFFT's";
    }
}

static bool check(const Transforms *transforms, size_t field, cufftResult result, Diag *diag)
{
    return result == CUFFT_SUCCESS ||
           device_report(transforms->device, symbols[field / sizeof(void (*)(void))].name, result_name(result), diag);
}

#define FFT_CALL(transforms, diag, field, ...) \
    check(transforms, offsetof(FftCalls, field), (transforms)->calls.field(__VA_ARGS__), diag)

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
    const Fft *fft = &step->fft;
    const Buffer *buffers = step->buffers.at;
    if (step->buffers.count != 2 || step->bodies.count)
        return "has the wrong number of buffers or bodies";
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
    const Fft *fft = &step->fft;
    writer_format(writer, " %s batch=%" PRId64 " lengths=%s %s->%s", fft->inverse ? "inverse" : "forward", fft->batch,
                  dims_text(writer->arena, fft->lengths), type_name(fft->from), type_name(fft->to));
}

static bool prepare(Executable *executable, Task *task, Diag *diag)
{
    Transforms *transforms = executable_shared(executable, STEP_FFT, sizeof(Transforms));
    const Device *device = executable->device;
    if (device->platform->fft)
        transforms->calls = *device->platform->fft;
    else if (!transforms->device && !library_open(&fft_library, &transforms->calls, diag))
        return false;
    transforms->device = device;

    const Fft *fft = &task->step->fft;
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
           FFT_CALL(transforms, diag, make_plan, handle, fft->lengths.count, lengths, NULL, 1, 0, data_types[fft->from],
                    NULL, 1, 0, data_types[fft->to], fft->batch, &bytes, data_types[complex_type(fft)]) &&
           FFT_CALL(transforms, diag, set_stream, handle, device->stream) &&
           workspace_reserve(device, &transforms->workspace, (int64_t)bytes, "cuFFT's work area", diag);
}

/* The work area is set here, since preparing a later step may have moved it. */
static bool enqueue(Executable *executable, Task *task, Diag *diag)
{
    const Transforms *transforms = executable->shared[STEP_FFT];
    const Buffer *buffers = task->step->buffers.at;
    cufftHandle handle = *(cufftHandle *)task->state;
    return (!transforms->workspace.bytes ||
            FFT_CALL(transforms, diag, set_work_area, handle, as_pointer(transforms->workspace.address))) &&
           FFT_CALL(transforms, diag, execute, handle, as_pointer(executable_address(executable, buffers[0])),
                    as_pointer(executable_address(executable, buffers[1])),
                    task->step->fft.inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
}

static bool release(Executable *executable, Task *task, Diag *diag)
{
    const Transforms *transforms = executable->shared[STEP_FFT];
    return FFT_CALL(transforms, diag, destroy, *(cufftHandle *)task->state);
}

static bool release_shared(Executable *executable, void *shared, Diag *diag)
{
    return device_free(executable->device, ((Transforms *)shared)->workspace.address, diag);
}

const StepType fft_step = {
    .name = "fft",
    .launch_kind = "library",
    .validate = validate,
    .prepare = prepare,
    .enqueue = enqueue,
    .release = release,
    .release_shared = release_shared,
    .describe = describe,
};
