#include "tools/dump_folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support/cursor.h"

typedef struct {
    const char *stem; /* what its files' names start with, as module_0008 */
    int64_t number;
    const char *name, *file;
    int rank; /* of the file among `endings` */
} DumpedModule;

typedef VEC(DumpedModule) DumpedModules;

/* The best first. What XLA was given shows a fault of XLA's or ours alike, and has nothing particular to one device. */
static const char *const endings[] = {".before_optimizations.txt", "_compile.mlir", "after_optimizations.txt"};

bool is_folder(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *path_in_folder(const char *folder, const char *name, Arena *arena)
{
    return arena_format(arena, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

bool list_folder(const char *path, Words *names, Arena *arena, Diag *diag)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0)
        return diag_error(diag, NO_LOCATION, "cannot read '%s': %s", path, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            VEC_PUSH(arena, names, arena_string(arena, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return true;
}

/* [TIME.]module_0008.jit_f[.sm_8.0_gpu_]ENDING, or jax_ir0008_jit_f_compile.mlir. */
static bool read_file_name(const char *file, DumpedModule *module, Arena *arena)
{
    bool is_of_jax = strncmp(file, "jax_ir", strlen("jax_ir")) == 0;
    const char *word = is_of_jax ? "jax_ir" : "module_", *start = strstr(file, word);
    Cursor rest = cursor_of(start ? start + strlen(word) : "");
    *module = (DumpedModule){.file = file};
    if (!isdigit((unsigned char)*rest.at) || !cursor_integer(&rest, &module->number))
        return false;
    module->stem = arena_substring(arena, file, (size_t)(rest.at - file));
    for (; module->rank < COUNT_OF(endings); module->rank++) {
        size_t length = strlen(endings[module->rank]);
        if (cursor_length(rest) <= length || strcmp(rest.end - length, endings[module->rank]) != 0)
            continue;
        size_t name_length = is_of_jax ? cursor_length(rest) - length - 1 : strcspn(rest.at + 1, ".");
        module->name = printable_name(arena, arena_substring(arena, rest.at + 1, name_length));
        return true;
    }
    return false;
}

static bool find_modules(const char *path, DumpedModules *modules, Arena *arena, Diag *diag)
{
    Words files = {0};
    if (!list_folder(path, &files, arena, diag))
        return false;
    for (int i = 0; i < files.count; i++) {
        DumpedModule found, *last = modules->count ? &modules->at[modules->count - 1] : NULL;
        if (!read_file_name(files.at[i], &found, arena))
            continue;
        if (!last || strcmp(last->stem, found.stem) != 0 || strcmp(last->name, found.name) != 0)
            VEC_PUSH(arena, modules, found);
        else if (found.rank < last->rank)
            *last = found;
    }
    return modules->count || diag_error(diag, NO_LOCATION,
                                        "the folder '%s' holds no module_N.NAME%s; XLA writes those with "
                                        "--xla_dump_to=FOLDER --xla_dump_hlo_as_text",
                                        path, endings[0]);
}

/* Each line comes after a line break. */
static const char *listing(const char *path, DumpedModules modules, Arena *arena)
{
    Writer text = {.arena = arena};
    for (int i = 0; i < modules.count; i++) {
        const DumpedModule *module = &modules.at[i];
        struct stat status = {0};
        stat(path_in_folder(path, module->file, arena), &status);
        writer_format(&text, "\n%6" PRId64 "  %-32s %10lld bytes  %s", module->number, module->name,
                      (long long)status.st_size, printable_name(arena, module->file));
    }
    return writer_text(&text);
}

bool describe_dump_folder(const char *path, Writer *text, Diag *diag)
{
    DumpedModules modules = {0};
    if (!find_modules(path, &modules, text->arena, diag))
        return false;
    writer_line(text, "%s", listing(path, modules, text->arena) + 1);
    return true;
}

static bool is_called(const DumpedModule *module, const char *wanted)
{
    Cursor text = cursor_of(wanted);
    int64_t number;
    if (cursor_integer(&text, &number) && !cursor_length(text))
        return number == module->number;
    return strcmp(wanted, module->name) == 0 || strcmp(wanted, module->stem) == 0;
}

static bool add_modules(Flags *flags, const char *path, bool takes_one, Diag *diag)
{
    Arena *arena = &flags->arena;
    DumpedModules all = {0}, chosen = {0};
    if (!find_modules(path, &all, arena, diag))
        return false;
    for (int i = 0; i < all.count; i++)
        if (!flags->module_name || is_called(&all.at[i], flags->module_name))
            VEC_PUSH(arena, &chosen, all.at[i]);
    if (!chosen.count)
        return diag_error(diag, NO_LOCATION, "'%s' has no module '%s'. It holds:%s", path, flags->module_name,
                          listing(path, all, arena));
    if (takes_one && chosen.count > 1)
        return diag_error(diag, NO_LOCATION,
                          "this takes one module of '%s'; choose it with --module=NUMBER or --module=NAME:%s", path,
                          listing(path, chosen, arena));
    for (int i = 0; i < chosen.count; i++)
        VEC_PUSH(arena, &flags->modules, path_in_folder(path, chosen.at[i].file, arena));
    return true;
}

bool expand_dump_folders(Flags *flags, bool takes_one, Diag *diag)
{
    Words given = flags->modules;
    flags->modules = (Words){0};
    for (int i = 0; i < given.count; i++) {
        if (!is_folder(given.at[i]))
            VEC_PUSH(&flags->arena, &flags->modules, given.at[i]);
        else if (add_modules(flags, given.at[i], takes_one, diag))
            flags->module_number = 0;
        else
            return false;
    }
    return true;
}
