/* NumPy's file format for one array. */
#ifndef HLOC_TOOLS_NPY_H
#define HLOC_TOOLS_NPY_H

#include "runtime/plan.h"

/* An array as a file gives it, but dense, row-major and little-endian. */
typedef struct {
    Array array;      /* its name says where it came from */
    bool is_any_fp8;  /* NumPy stores both fp8 types as one void type */
    const void *data; /* at any alignment, in the file or in the arena */
} Tensor;

typedef VEC(Tensor) Tensors;

bool is_npy(Bytes file);
bool npy_read(Arena *arena, const char *name, Bytes file, Tensor *tensor, Diag *diag);
/* What comes before the array's elements. */
void npy_write_header(const Array *array, Writer *writer);

#endif
