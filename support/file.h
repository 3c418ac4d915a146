/* Reading whole files, and writing files that are never left half-written. The path "-" is standard input or output. */
#ifndef HLOC_SUPPORT_FILE_H
#define HLOC_SUPPORT_FILE_H

#include <stdio.h>

#include "support/diag.h"

/* A regular file is mapped; anything else is read. `data` is not NUL-terminated. */
typedef struct {
    const char *name; /* for messages: the path given, or "<stdin>" */
    const char *data;
    size_t size;
    bool is_mapped;
} InputFile;

bool input_open(InputFile *file, const char *path, Diag *diag);
/* Also takes a zeroed file, or one that failed to open. */
void input_close(InputFile *file);

/* Bytes go to a temporary file, which takes the place of the real one on commit. A symbolic link is followed, and a
 * device or a pipe is written directly. */
typedef struct {
    Arena arena;
    const char *path, *target, *temporary;
    FILE *stream;
    unsigned long long position; /* bytes written so far */
    int error;                   /* the errno of the first failed write */
} OutputFile;

bool is_standard_output(const char *path);
bool output_open(OutputFile *file, const char *path, Diag *diag);
/* A failure is reported by output_flush or output_commit. */
void output_write(OutputFile *file, const void *data, size_t bytes);
/* For those who commit several files: finds any failed write while the old file is still in place. */
bool output_flush(OutputFile *file, Diag *diag);
/* Closes the file, whatever the outcome. */
bool output_commit(OutputFile *file, Diag *diag);
/* Closes the file and leaves the old one as it was. Also takes a file that is zeroed or closed. */
void output_discard(OutputFile *file);

/* Opens, writes and commits. */
bool file_write(const char *path, const void *data, size_t bytes, Diag *diag);

#endif
