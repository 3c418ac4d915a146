#include "support/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_READ_BYTES = 64 * 1024, MAX_LINKS = 40, MAX_TEMPORARY_NAMES = 1000 };

/* Leaves errno set on failure. */
static bool read_stream(InputFile *file, int descriptor)
{
    for (size_t capacity = 0;;) {
        if (file->size == capacity) {
            capacity = capacity ? 2 * capacity : FIRST_READ_BYTES;
            char *grown = realloc((char *)file->data, capacity);
            if (!grown)
                return false;
            file->data = grown;
        }
        ssize_t count = read(descriptor, (char *)file->data + file->size, capacity - file->size);
        if (count > 0)
            file->size += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return count == 0;
    }
}

static bool map_regular(InputFile *file, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return false;
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return false;
    *file = (InputFile){file->name, data, (size_t)status.st_size, true, status.st_ino, status.st_mtim};
    return true;
}

bool input_open(InputFile *file, const char *path, Diag *diag)
{
    bool standard = strcmp(path, "-") == 0;
    *file = (InputFile){.name = standard ? "<stdin>" : path};
    int descriptor = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    bool ok = descriptor >= 0 && ((!standard && map_regular(file, descriptor)) || read_stream(file, descriptor));
    if (!ok) {
        diag_record_error(diag, NO_LOCATION, "cannot read '%s': %s", file->name, strerror(errno));
        input_close(file);
    }
    if (!standard && descriptor >= 0)
        close(descriptor);
    return ok;
}

bool input_check_unchanged(const InputFile *file, Diag *diag)
{
    struct stat now;
    if (!file->is_mapped || stat(file->name, &now) != 0 || now.st_ino != file->node)
        return true;
    bool has_same_time = now.st_mtim.tv_sec == file->modified.tv_sec && now.st_mtim.tv_nsec == file->modified.tv_nsec;
    return (has_same_time && (size_t)now.st_size == file->size) ||
           diag_error(diag, NO_LOCATION, "'%s' was rewritten while it was in use", file->name);
}

void input_close(InputFile *file)
{
    if (file->is_mapped)
        munmap((void *)file->data, file->size);
    else
        free((void *)file->data);
    *file = (InputFile){0};
}

static const char *in_folder_of(Arena *arena, const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    return arena_format(arena, "%.*s%s", slash && *name != '/' ? (int)(slash + 1 - path) : 0, path, name);
}

/* The regular file, existing or not, that a path leads to. NULL if it leads to anything else, or to an open
 * descriptor: that may be a regular file too, but whoever opened it would not see one that was renamed into place. */
static const char *replaceable_target(Arena *arena, const char *path)
{
    for (int links = 0; links < MAX_LINKS; links++) {
        struct stat status;
        char link[PATH_MAX] = {0};
        if (strncmp(path, "/proc/", strlen("/proc/")) == 0 || strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0)
            return NULL;
        if (lstat(path, &status) != 0 || S_ISREG(status.st_mode))
            return path;
        if (readlink(path, link, sizeof link - 1) < 0)
            return NULL;
        path = in_folder_of(arena, path, link);
    }
    return NULL;
}

__attribute__((weak)) int temporary_open(const char *path, int flags)
{
    return open(path, flags, NEW_FILE_MODE);
}

__attribute__((weak)) void temporary_forget(const char *path)
{
    (void)path;
}

static int create_temporary(OutputFile *file)
{
    struct stat old;
    bool exists = stat(file->target, &old) == 0;
    if (exists ? access(file->target, W_OK) != 0 : errno != ENOENT)
        return -1;
    for (int attempt = 0; attempt < MAX_TEMPORARY_NAMES; attempt++) {
        const char *name = arena_format(&file->arena, ".hloc-%ld-%d.tmp", (long)getpid(), attempt);
        const char *path = in_folder_of(&file->arena, file->target, name);
        int descriptor = temporary_open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC);
        if (descriptor >= 0) {
            file->temporary = path;
            if (exists)
                fchmod(descriptor, old.st_mode & 0777);
        }
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
    return -1;
}

static bool fail(OutputFile *file, int error, Diag *diag)
{
    diag_record_error(diag, NO_LOCATION, "cannot write '%s': %s", file->path, strerror(error));
    output_discard(file);
    return false;
}

bool is_standard_output(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

bool output_open(OutputFile *file, const char *path, Diag *diag)
{
    bool standard = is_standard_output(path);
    *file = (OutputFile){.path = standard ? "<stdout>" : path};
    int descriptor;
    if (standard) {
        fflush(stdout);
        descriptor = dup(STDOUT_FILENO);
    } else {
        file->target = replaceable_target(&file->arena, path);
        descriptor = file->target ? create_temporary(file) : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    }
    if (descriptor < 0)
        return fail(file, errno, diag);
    file->stream = fdopen(descriptor, "wb");
    if (!file->stream) {
        int error = errno;
        close(descriptor);
        return fail(file, error, diag);
    }
    return true;
}

static bool is_pipe(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* Opening a pipe would wait for its reader, and closing it would send that reader away. */
bool output_check(const char *path, Diag *diag)
{
    OutputFile file = {.path = path};
    if (is_pipe(path))
        return access(path, W_OK) == 0 || is_standard_output(path) || fail(&file, errno, diag);
    bool ok = output_open(&file, path, diag);
    output_discard(&file);
    return ok;
}

void output_write(OutputFile *file, const void *data, size_t bytes)
{
    if (!file->error && bytes && fwrite(data, 1, bytes, file->stream) != bytes)
        file->error = errno;
    file->position += bytes;
}

bool output_flush(OutputFile *file, Diag *diag)
{
    if (!file->error && fflush(file->stream) != 0)
        file->error = errno;
    return !file->error || fail(file, file->error, diag);
}

bool output_commit(OutputFile *file, Diag *diag)
{
    if (!output_flush(file, diag))
        return false;
    FILE *stream = file->stream;
    file->stream = NULL;
    if (fclose(stream) != 0 || (file->temporary && rename(file->temporary, file->target) != 0))
        return fail(file, errno, diag);
    if (file->temporary)
        temporary_forget(file->temporary);
    file->temporary = NULL;
    output_discard(file);
    return true;
}

void output_discard(OutputFile *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary) {
        unlink(file->temporary);
        temporary_forget(file->temporary);
    }
    arena_release(&file->arena);
    *file = (OutputFile){0};
}

bool file_write(const char *path, const void *data, size_t bytes, Diag *diag)
{
    OutputFile file;
    if (!output_open(&file, path, diag))
        return false;
    output_write(&file, data, bytes);
    return output_commit(&file, diag);
}

bool file_identify(Arena *arena, const char *path, bool is_output, FileIdentity *identity)
{
    struct stat status;
    bool is_standard = is_output ? is_standard_output(path) : strcmp(path, "-") == 0;
    const char *target = is_output && !is_standard ? replaceable_target(arena, path) : NULL, *new_name = NULL;
    if ((is_standard ? fstat(is_output ? STDOUT_FILENO : STDIN_FILENO, &status) : stat(path, &status)) != 0) {
        if (!target || stat(in_folder_of(arena, target, "."), &status) != 0)
            return false;
        new_name = strrchr(target, '/') ? strrchr(target, '/') + 1 : target;
    }
    *identity = (FileIdentity){status.st_dev, status.st_ino, new_name,
                               .keeps_data = !S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode),
                               .is_replaced = target != NULL};
    return !S_ISCHR(status.st_mode);
}

bool same_file(FileIdentity first, FileIdentity second)
{
    return first.device == second.device && first.node == second.node &&
           strcmp(first.new_name ? first.new_name : "", second.new_name ? second.new_name : "") == 0;
}
