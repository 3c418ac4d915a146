/* Reading whole files, and writing files that are never left half-written. The path "-" is standard input or output. */
#ifndef HLOC_SUPPORT_OS_FILE_H
#define HLOC_SUPPORT_OS_FILE_H

#include <stdio.h>
#include <sys/types.h>
#include <time.h>

#include "support/diag.h"

/* A regular file is mapped; anything else is read. `data` is not NUL-terminated. */
typedef struct {
    const char *name; /* for messages: the path given, or "<stdin>" */
    const char *data;
    size_t size;
    bool is_mapped;
    ino_t node; /* of a mapped file, as it was opened */
    struct timespec modified;
} InputFile;

bool input_open(InputFile *file, const char *path, Diag *diag);
/* A mapping shows what is written to its file later, so whoever has used one asks this. A file that was replaced by
 * another is unchanged. Reading past the end of one that was cut short raises SIGBUS. */
bool input_check_unchanged(const InputFile *file, Diag *diag);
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
/* Finds what would make output_open fail, and changes nothing. */
bool output_check(const char *path, Diag *diag);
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

/* Every temporary file is made by the first, and goes to the second once it is gone. They only call `open`, unless the
 * program defines its own, so as to remove such files when a signal ends it. */
enum { NEW_FILE_MODE = 0666 };
int temporary_open(const char *path, int flags);
void temporary_forget(const char *path);

/* The file that a path leads to, through any links. */
typedef struct {
    dev_t device;
    ino_t node;
    const char *new_name; /* for a file that does not exist yet, its name in the folder that `node` is */
    bool keeps_data;      /* it is no pipe or socket */
    bool is_replaced;     /* writing it renames a new file into its place */
} FileIdentity;

/* False if the path leads nowhere, or to a character device such as /dev/null, which any number may share. */
bool file_identify(Arena *arena, const char *path, bool is_output, FileIdentity *identity);
bool same_file(FileIdentity first, FileIdentity second);

#endif
