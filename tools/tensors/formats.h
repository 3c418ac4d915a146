/* Tensor files: .npy, .npz and safetensors. */
#ifndef HLOC_TOOLS_TENSORS_FORMATS_H
#define HLOC_TOOLS_TENSORS_FORMATS_H

#include "api/tensors/tensor.h"
#include "support/os/file.h"

bool is_npy(Bytes file);
/* Returns NULL, or what is wrong. It fills in all but the names. */
const char *npy_parse(Arena *arena, Bytes file, Tensor *tensor);
bool npy_read(Arena *arena, const char *name, Bytes file, Tensor *tensor, Diag *diag);
/* What comes before the array's elements. */
void npy_write_header(const Array *array, Writer *writer);

/* Whether a result's name can be a key in either kind of file, and is safe as that of a member that is unpacked. */
bool is_fit_for_key(const char *name);

/* NumPy's archives: zip files of .npy members. */
bool is_npz(Bytes file);
/* Appends the members with their keys. Those that are not compressed point into `file`. */
bool npz_read(Arena *arena, const char *name, Bytes file, Tensors *tensors, Diag *diag);
/* Writes the arrays under their names. The caller commits the file. */
void npz_write(OutputFile *file, Arrays arrays, void *const *data, bool is_compressed);

/* An input is known by its content, and an output by its path, which may be NULL. */
bool is_safetensors_path(const char *path);
/* Whether the format has a type for each array. */
bool safetensors_can_hold(Arrays arrays, Diag *diag);
/* Writes such arrays under their names. The caller commits the file. */
void safetensors_write(OutputFile *file, Arrays arrays, void *const *data);

#endif
