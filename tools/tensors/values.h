/* Arguments and results on the host: reading, inventing and printing them. */
#ifndef HLOC_TOOLS_TENSORS_VALUES_H
#define HLOC_TOOLS_TENSORS_VALUES_H

#include <stdio.h>

#include "api/signature.h"
#include "support/os/file.h"
#include "tools/tensors/formats.h"

/* The arrays of some files, in order. A zeroed one is empty. */
typedef struct {
    Arena arena;
    VEC(InputFile) files;
    Tensors tensors;
} Inputs;

/* Adds a .npy, .npz or safetensors file. */
bool inputs_add(Inputs *inputs, const char *path, Diag *diag);
void inputs_release(Inputs *inputs);
bool inputs_check_unchanged(const Inputs *inputs, Diag *diag);
/* The data for each argument as match_tensors finds it, or NULL. One that is left out gets zeros. */
const void **inputs_bind(const Inputs *inputs, Arrays arguments, const bool *is_read, Arena *arena, Diag *diag);

/* The data, not to be written, of each result that saved arrays give, and NULL for the others; or NULL. */
void **inputs_as_results(const Inputs *saved, Arrays results, Arena *arena, Diag *diag);

/* Zeroed memory for each array, or NULL. */
void **values_allocate(Arrays arrays, Arena *arena, Diag *diag);
/* Floats are uniform in [-1, 1), and integers in [0, 8) so that they can serve as indices and trip counts. */
void values_randomize(Arrays arrays, void *const *data, uint64_t seed);

/* An element as HLO spells it. The data needs no alignment. */
const char *element_text(Arena *arena, ElementType type, const void *data, int64_t index);
/* "out_0", or with a name of its own "out_0 (loss)". */
const char *result_label(const Array *result, int number, Arena *arena);
/* A line for each array. A large one is summarised unless `in_full`. */
void values_print(FILE *stream, bool are_results, Arrays arrays, const void *const *data, bool in_full);

#endif
