/* hloc compiles HLO or StableHLO text for NVIDIA GPUs, and runs it.
 *
 * A function that can fail returns NULL on success, or else an error for the caller to free. A handle that it was to
 * make is then NULL. Any thread may use any handle, and handles may be freed in any order, since each keeps what it
 * needs of the others. The free functions take NULL. Calls leave the thread's locale, floating-point environment and
 * CUDA context as they were, and depend on none of them.
 *
 * libhloc has everything. libhloc-runtime lacks hloc_compile and the simulator. */
#ifndef HLOC_H
#define HLOC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Such as "0.1.0". */
const char *hloc_version(void);

typedef struct hloc_error hloc_error;

/* For people: one or more lines, with no final newline. It lives as long as the error. */
const char *hloc_error_message(const hloc_error *error);
void hloc_error_free(hloc_error *error);

/* ---- Models: compiled programs, on the host ---- */

typedef struct hloc_model hloc_model;

/* Start one as {.size = sizeof(hloc_options)}. Zero is the default of every other field, now and later. */
typedef struct {
    size_t size;
    int architecture;      /* 90 for sm_90; by default that of the first GPU, or 80 if there is none */
    int highest_precision; /* keep TF32 out of f32 dots and convolutions */
    int strict;            /* round after every 16-bit op, and divide as IEEE does */
    int deterministic;     /* make floating-point scatters add in a fixed order, and by default do not tune */
    /* With a GPU of the architecture present, the compiler times kernels on the first GPU for about so long: 4 seconds
     * by default. A negative number turns that off, and INFINITY times every candidate. */
    double tuning_seconds;
    const char *shapes; /* the symbolic sizes of a module from jax.export, as in "b=6,n=128" */
    int devices;        /* by default those that the module names; 1 runs a sharded module whole */
} hloc_options;

/* The text needs no final NUL. `name` is what messages call it. `name` and `options` may be NULL. */
hloc_error *hloc_compile(const char *name, const char *text, size_t length, const hloc_options *options,
                         hloc_model **model);
/* The compiler's warnings, each ending in a newline, or "". A cubin does not keep them. */
const char *hloc_model_warnings(const hloc_model *model);
/* Maps a cubin file, which may be replaced or deleted while the model lives, but not written to. */
hloc_error *hloc_model_load(const char *path, hloc_model **model);
/* Copies a cubin's bytes. */
hloc_error *hloc_model_from_bytes(const void *data, size_t size, hloc_model **model);
/* An old file is replaced only on success. */
hloc_error *hloc_model_save(const hloc_model *model, const char *path);
/* The cubin's bytes, which live as long as the model. */
const void *hloc_model_bytes(const hloc_model *model, size_t *size);
/* How many devices run it together. */
int hloc_model_device_count(const hloc_model *model);
void hloc_model_free(hloc_model *model);

typedef enum {
    HLOC_PRED = 0, /* a byte that is 0 or 1 */
    HLOC_S8 = 1,
    HLOC_S16 = 2,
    HLOC_S32 = 3,
    HLOC_S64 = 4,
    HLOC_U8 = 5,
    HLOC_U16 = 6,
    HLOC_U32 = 7,
    HLOC_U64 = 8,
    HLOC_F16 = 9,
    HLOC_BF16 = 10,
    HLOC_F32 = 11,
    HLOC_F64 = 12,
    HLOC_F8E4M3FN = 13,
    HLOC_F8E5M2 = 14,
    HLOC_C64 = 15,
    HLOC_C128 = 16,
    /* Elements narrower than a byte are packed, as in XLA: in row-major order, the first in the lowest bits of the
     * first byte. Only the end of the array is padded to a whole byte, with bits that mean nothing. */
    HLOC_S4 = 19,
    HLOC_U4 = 20,
    HLOC_S2 = 21,
    HLOC_U2 = 22,
    HLOC_S1 = 23,
    HLOC_U1 = 24,
    HLOC_F4E2M1FN = 25,
    /* More floats of one byte. */
    HLOC_F8E8M0FNU = 26,
    HLOC_F8E4M3 = 27,
    HLOC_F8E3M4 = 28,
    HLOC_F8E4M3FNUZ = 29,
    HLOC_F8E5M2FNUZ = 30,
    HLOC_F8E4M3B11FNUZ = 31
} hloc_type;

/* An argument or a result as each device holds it: dense and row-major. It belongs to its model, and later versions may
 * add fields. */
typedef struct {
    const char *name;
    hloc_type type;
    int rank;
    const int64_t *dims;
    size_t bytes;
    int donor; /* the donated argument that this result overwrites, or -1 */
    /* The array of which each device holds a shard. Replicas' arrays are stacked along a new first dimension. */
    int whole_rank;
    const int64_t *whole_dims;
    size_t whole_bytes;
    const void *internal;
} hloc_array;

/* Tuples are flattened depth-first, and tokens are left out. An index that is out of range gives NULL. */
int hloc_argument_count(const hloc_model *model);
int hloc_result_count(const hloc_model *model);
const hloc_array *hloc_argument(const hloc_model *model, int index);
const hloc_array *hloc_result(const hloc_model *model, int index);
/* The index of the array of that name, or -1 if there is none or several fit. The name may be spelled as a key of a
 * checkpoint is: "h.0.w" finds params['h'][0]['w']. A result is also found as "out_N". */
int hloc_find_argument(const hloc_model *model, const char *name);
int hloc_find_result(const hloc_model *model, const char *name);

/* ---- Devices and their memory ---- */

typedef struct hloc_device hloc_device;
typedef struct hloc_buffer hloc_buffer;

typedef enum {
    HLOC_AUTO = 0, /* a GPU if one answers, else the simulator */
    HLOC_CUDA = 1,
    HLOC_SIM = 2
} hloc_platform;

/* GPUs count from 0. Work is done in the GPU's primary context, which the CUDA runtime uses too. */
hloc_error *hloc_device_open(hloc_platform platform, int ordinal, hloc_device **device);
const char *hloc_device_name(const hloc_device *device);
void hloc_device_free(hloc_device *device);

/* Every buffer's address is a multiple of this, as those from cudaMalloc are. */
#define HLOC_ALIGNMENT 256

/* The contents are undefined until they are written. */
hloc_error *hloc_buffer_create(hloc_device *device, size_t bytes, hloc_buffer **buffer);
/* Refers to device memory that stays the caller's. The address must be a multiple of HLOC_ALIGNMENT. */
hloc_error *hloc_buffer_wrap(hloc_device *device, void *address, size_t bytes, hloc_buffer **buffer);
void *hloc_buffer_address(const hloc_buffer *buffer);
/* Both are complete on return. They do not wait for work from hloc_enqueue. */
hloc_error *hloc_buffer_write(hloc_buffer *buffer, size_t offset, const void *data, size_t bytes);
hloc_error *hloc_buffer_read(const hloc_buffer *buffer, size_t offset, void *data, size_t bytes);
void hloc_buffer_free(hloc_buffer *buffer);

/* These copy between a whole array on the host and its shards, a buffer for each of the model's devices. */
hloc_error *hloc_shards_write(const hloc_array *array, hloc_buffer *const *shards, int count, const void *whole,
                              size_t bytes);
hloc_error *hloc_shards_read(const hloc_array *array, hloc_buffer *const *shards, int count, void *whole, size_t bytes);

/* Fills arguments from safetensors files, whose keys go to them by the rules of hlorun. The buffers are laid out as for
 * hloc_run. An argument whose buffers are NULL is left to the caller. The files must hold every other one that the
 * model reads, and nothing is written unless they do. Keys that name no argument are skipped. The files are mapped, and
 * must not be written to during the call. */
hloc_error *hloc_arguments_load(const hloc_model *model, const char *const *paths, int path_count,
                                hloc_buffer *const *arguments, int argument_count);

/* ---- Executables: models on their devices ---- */

typedef struct hloc_executable hloc_executable;

/* Takes all the device memory that runs need. The runs of one executable take turns; separate executables run side by
 * side, and may share a model, a device and any buffers that they only read. */
hloc_error *hloc_executable_create(hloc_model *model, hloc_device *device, hloc_executable **executable);
/* The same for a model of any number of devices. Runs on several devices take turns across the process, and one that
 * fails after it has started ends its executable. */
hloc_error *hloc_executable_create_on(hloc_model *model, hloc_device *const *devices, int count,
                                      hloc_executable **executable);
/* The numbers of HLO's `rng` come from a seed, and advance with each run. An executable starts with a fresh seed. This
 * starts them again from the given one, which repeats them bit for bit. Runs already enqueued are not affected. */
hloc_error *hloc_executable_set_seed(hloc_executable *executable, uint64_t seed);

/* A program's call back to the host, such as JAX's pure_callback or debug.print. Tokens are left out. */
typedef struct {
    int64_t index; /* which of the program's callbacks it is: `index` in the custom call's configuration */
    int argument_count, result_count;
    const hloc_array *const *arrays; /* the arguments and then the results */
    void *const *data;               /* of each, on the host */
} hloc_call;

/* Fills in the results and returns NULL, or returns a message that fails the run. The message need only last until the
 * run returns. It must not use that executable. It is called on the thread of the run, but with several devices on a
 * thread for each, and must then not start another run on several. */
typedef const char *hloc_callback(void *user, const hloc_call *call);

/* With no function, which is how an executable starts, a run fails if it reaches a callback. */
hloc_error *hloc_executable_set_callback(hloc_executable *executable, hloc_callback *function, void *user);

/* Runs, and waits for the results. Each buffer has its array's size exactly. A result with a donor is given as the
 * donor's buffer or as NULL. Apart from that, no result or donated argument may overlap another buffer.
 *
 * With several devices, each array has a buffer on each: device d's shard of argument i is arguments[i * devices + d].
 * The counts are those of the buffers. */
hloc_error *hloc_run(hloc_executable *executable, hloc_buffer *const *arguments, int argument_count,
                     hloc_buffer *const *results, int result_count);
/* The same, but as work on a CUstream or cudaStream_t: after what is already there, and before what follows. NULL is
 * the default stream. A stream that is capturing is refused, and so is a model of several devices. It waits only where
 * the host must see a loop's or a branch's condition, or a callback's arguments. */
hloc_error *hloc_enqueue(hloc_executable *executable, hloc_buffer *const *arguments, int argument_count,
                         hloc_buffer *const *results, int result_count, void *stream);
/* Waits for its work first. */
void hloc_executable_free(hloc_executable *executable);

#ifdef __cplusplus
}
#endif

#endif
