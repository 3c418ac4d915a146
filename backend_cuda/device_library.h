/* The device code of kernels/, embedded in the binary. */
#ifndef HLOC_BACKEND_CUDA_DEVICE_LIBRARY_H
#define HLOC_BACKEND_CUDA_DEVICE_LIBRARY_H

#include "support/writer.h"

/* Writes the files that `kernels`, the generated code, needs. */
void write_device_library(Writer *writer, const char *kernels);

#endif
