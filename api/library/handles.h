/* What the files behind hloc.h share. Only the names that start with hloc_ are visible in the installed libraries. */
#ifndef HLOC_API_LIBRARY_HANDLES_H
#define HLOC_API_LIBRARY_HANDLES_H

#include <fenv.h>
#include <locale.h>
#include <stdatomic.h>

#include "api/hloc.h"
#include "runtime/cuda/device.h"
#include "runtime/plan/plan.h"
#include "runtime/steps/callback.h"
#include "support/os/file.h"
#include "support/rescue.h"

/* Nothing but the count of references changes in a model or a device, so threads share them freely. */
struct hloc_model {
    atomic_int references;
    InputFile cubin;
    Plan plan; /* points into the cubin */
    hloc_array *arguments, *results;
    const char *warnings;
};

struct hloc_device {
    atomic_int references;
    Platform platform;
    int ordinal;
    Device device; /* its stream is for copies only, and so is never capturing */
};

struct hloc_buffer {
    hloc_device *owner;
    CUdeviceptr address;
    size_t bytes;
    bool is_wrapped;
};

/* One call of the library: its diagnostics, and what it must give back to the calling thread. */
typedef struct {
    const char *function;
    Diag diag;
    locale_t locale;
    fenv_t floating_point;
    CUcontext context;
    CUresult (*restore_context)(CUcontext context);
} ApiCall;

/* Switches the thread to the C locale and the default floating-point environment, which new threads inherit. */
ApiCall api_begin(const char *function);
/* Comes before anything that changes the thread's CUDA context. */
void api_keep_context(ApiCall *call, const Platform *platform);
/* Keeps the thread's context, and selects the device's. */
bool api_select(ApiCall *call, const Device *device);
/* Restores the thread, and returns the error if there is one. */
hloc_error *api_end(ApiCall *call);

/* Records the caller's mistake, after the function's name. It is false, as diag_error is. */
void api_record_misuse(ApiCall *call, const char *format, ...) PRINTF_LIKE(2);
#define API_MISUSE(...) (api_record_misuse(__VA_ARGS__), diag_failed())
#define API_NEEDS(call, pointer) ((pointer) || API_MISUSE(call, "`%s` is NULL", #pointer))
/* Checks and clears the place where a new handle will go. */
#define API_CLEARS(call, place) (API_NEEDS(call, place) && (*(place) = NULL, true))
/* A zeroed handle from calloc, or NULL with an error. */
void *allocate_handle(size_t bytes, Diag *diag);

bool answer_callback(hloc_callback *function, void *user, const Callback *callback, void *const *data, Diag *diag);
hloc_array *describe_arrays(Arena *arena, const Array *arrays, int count);
/* Only the tools take "-" for standard input and output. */
const char *literal_path(const char *path);
/* Whether there is a buffer of the array's size for each of its model's devices. */
bool check_shards(ApiCall *call, const hloc_array *array, hloc_buffer *const *shards, int count);
/* Writes a whole array that has a byte or more for each element. */
bool write_unpacked_shards(ApiCall *call, const Array *array, const void *whole, hloc_buffer *const *shards, int count);
/* Makes a model of a cubin, which it closes whatever the outcome. */
void model_adopt(ApiCall *call, InputFile cubin, hloc_model **model);
/* Fills the tables. This and hloc_compile are all that differs in the runtime-only library. */
bool api_open_platform(hloc_platform kind, Platform *platform, Diag *diag);

#endif
