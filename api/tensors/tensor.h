/* The arrays of a file, and which argument each is for. */
#ifndef HLOC_API_TENSORS_TENSOR_H
#define HLOC_API_TENSORS_TENSOR_H

#include "api/signature.h"

/* An array as a file gives it, but dense, row-major and little-endian. */
typedef struct {
    Array array;            /* its name says where it came from */
    bool is_any_byte;       /* NumPy stores fp8 and all narrower types as one void type */
    const void *data;       /* at any alignment, in the file or in the arena */
    const char *key, *file; /* a .npy file has no key */
    const char *problem;    /* why it has no data, which is an error only if an argument takes it */
} Tensor;

typedef VEC(Tensor) Tensors;

/* Mends data as a file stored it, copying it only if need be. Returns false if there is no memory. */
bool tensor_normalize(Arena *arena, Tensor *tensor, bool is_fortran_order, bool is_big_endian);

/* A safetensors file starts with the length of its header. */
enum { SAFETENSORS_LENGTH_BYTES = 8 };
/* The format's name for each type, or NULL. */
extern const char *const safetensors_types[TYPE_COUNT];
bool is_safetensors(Bytes file);
/* Appends the tensors with their keys. They point into `file`. */
bool safetensors_read(Arena *arena, const char *name, Bytes file, Tensors *tensors, Diag *diag);

/* Whether it has data of the type and shape of `array`, which is that "argument" or "result". */
bool tensor_fits(const Tensor *tensor, const Array *array, const char *role, int number, Arena *arena, Diag *diag);
/* The tensor of each argument, of the right type and shape; or NULL. An argument that is not read may have none.
 * What is skipped or left out gets a note. */
const Tensor *const *match_tensors(Tensors tensors, Arrays arguments, const bool *is_read, Arena *arena, Diag *diag);

/* The array that a key names, as match_tensors would have it but with no prefix; or -1. A result is also out_N. */
int find_array(Arrays arrays, const char *key, bool are_results, Arena *arena);

#endif
