#include "backend_cuda/device_library.h"

#include <string.h>

/* Each file, and up to three words of which any kernel that needs it has one. Parsing the rest would only cost time. */
/* clang-format off */
#define DEVICE_FILES(X) \
    X(scalar,  "",          NULL) \
    X(complex, "c64",       "c128") \
    X(memory,  "",          NULL) \
    X(reduce,  "combine",   "arrives_last", "convolve") \
    X(attention, "Attention<", NULL) \
    X(sort,    "Item",      NULL) \
    X(dot,     "multiply_tiles", "convolve") \
    X(convolution, "convolve", NULL)

#define EMBED(name, ...) \
    __asm__(".pushsection .rodata\n" \
            "device_file_" #name ": .incbin \"kernels/" #name ".cuh\"\n.byte 0\n" \
            ".popsection"); \
    extern const char device_file_##name[] __attribute__((visibility("hidden")));
DEVICE_FILES(EMBED)

static const struct {
    const char *text, *words[3];
} files[] = {
#define ROW(name, ...) {device_file_##name, {__VA_ARGS__}},
    DEVICE_FILES(ROW)
};
/* clang-format on */

void write_device_library(Writer *writer, const char *kernels)
{
    for (int i = 0; i < COUNT_OF(files); i++)
        for (int j = 0; j < COUNT_OF(files[i].words) && files[i].words[j]; j++)
            if (strstr(kernels, files[i].words[j])) {
                writer_format(writer, "%s\n", files[i].text);
                break;
            }
}
