#include "tools/outputs.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/ranks.h"
#include "passes/pass.h"
#include "support/os/file.h"

typedef enum {
    USE_READ,
    USE_WRITE,
    USE_DUMP,
    USE_REPORT, /* standard output, where no flag names it */
} FileUse;

typedef struct {
    FileUse use;
    const char *role, *path;
    FileIdentity identity;
} NamedFile;

typedef struct {
    Arena arena;
    VEC(NamedFile) files;
} Listing;

static void add_file(Listing *listing, FileUse use, const char *role, const char *path)
{
    FileIdentity identity;
    if (path && file_identify(&listing->arena, path, use != USE_READ, &identity))
        VEC_PUSH(&listing->arena, &listing->files, (NamedFile){use, role, path, identity});
}

/* How many passes will run is not known yet, so any NN-NAME.hlo counts. */
static bool is_name_of_dump(const char *name)
{
    size_t digits = strspn(name, "0123456789");
    const char *ending = strrchr(name, '.');
    bool is_of_pass = digits >= 2 && name[digits] == '-' && ending && strcmp(ending, ".hlo") == 0;
    return is_of_pass || !strcmp(name, DUMP_OF_PLAN) || !strcmp(name, DUMP_OF_SOURCE) || !strcmp(name, DUMP_OF_PTX);
}

static void add_dump(Listing *listing, const char *folder, const char *name)
{
    if (name && is_name_of_dump(name))
        add_file(listing, USE_DUMP, "--dump-to", arena_format(&listing->arena, "%s/%s", folder, name));
}

/* Only a dump that exists, or that is called like an output that does not, can be another file too. */
static void add_dumps(Listing *listing, const char *folder)
{
    for (int i = 0, count = listing->files.count; i < count; i++)
        add_dump(listing, folder, listing->files.at[i].identity.new_name);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        add_dump(listing, folder, entry->d_name);
    if (entries)
        closedir(entries);
}

static void add_rendezvous(Listing *listing, const char *path)
{
    Ranks ranks;
    Diag ignored = {0};
    add_file(listing, USE_WRITE, "--rendezvous", path);
    if (ranks_from_environment(&ranks, &ignored) && ranks.rank)
        add_file(listing, USE_WRITE, "--rendezvous", rank_file(&listing->arena, path, ranks.rank));
    diag_release(&ignored);
}

static void list_files(Listing *listing, const Flags *flags)
{
    for (int i = 0; i < flags->modules.count; i++)
        add_file(listing, USE_READ, "the module", flags->modules.at[i]);
    for (int i = 0; i < flags->inputs.count; i++)
        add_file(listing, USE_READ, "--input", flags->inputs.at[i]);
    for (int i = 0; i < flags->expected.count; i++)
        add_file(listing, USE_READ, "--expected", flags->expected.at[i]);
    add_file(listing, USE_WRITE, "the output", flags->output);
    add_file(listing, USE_WRITE, "--junit", flags->junit);
    add_file(listing, USE_WRITE, "--stats", flags->stats);
    add_file(listing, USE_WRITE, "--trace", flags->trace);
    if (flags->rendezvous)
        add_rendezvous(listing, flags->rendezvous);
    if (flags->dump_to)
        add_dumps(listing, flags->dump_to);
    add_file(listing, USE_REPORT, "standard output", "-");
}

/* `later` is written. A pipe or a terminal may be read and written, and a flag may name standard output. */
static bool clash(const NamedFile *earlier, const NamedFile *later)
{
    if (!same_file(earlier->identity, later->identity))
        return false;
    if (earlier->use == USE_READ)
        return earlier->identity.keeps_data;
    if (later->use == USE_REPORT)
        return earlier->identity.is_replaced;
    return earlier->use != USE_DUMP;
}

static bool check_distinct(const Listing *listing, Diag *diag)
{
    const NamedFile *files = listing->files.at;
    for (int i = 0; i < listing->files.count; i++)
        for (int j = 0; j < i && files[i].use != USE_READ; j++)
            if (clash(&files[j], &files[i]))
                return diag_error(diag, NO_LOCATION, "%s ('%s') would overwrite %s ('%s'): they are the same file",
                                  files[i].role, files[i].path, files[j].role, files[j].path);
    return true;
}

void make_folders(const char *folder, Arena *arena)
{
    char *path = arena_format(arena, "%s/", folder);
    for (char *slash = path + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
}

static bool prepare_dumps(Arena *arena, const char *folder, Diag *diag)
{
    make_folders(folder, arena);
    return output_check(arena_format(arena, "%s/00-input.hlo", folder), diag);
}

/* Only a name that hloc could have written: NN-PASS.hlo with a pass that it has. */
static bool is_own_dump(const char *name)
{
    const char *pass = name + strspn(name, "0123456789") + 1;
    if (!is_name_of_dump(name) || pass == name + 1)
        return is_name_of_dump(name);
    for (int i = 0; pipeline[i]; i++)
        if (pass_is_called(pipeline[i], pass, strlen(pass) - strlen(".hlo")))
            return true;
    return strcmp(pass, "input.hlo") == 0;
}

static void remove_old_dumps(const Listing *listing)
{
    for (int i = 0; i < listing->files.count; i++) {
        const NamedFile *file = &listing->files.at[i];
        struct stat status;
        bool is_regular = file->use == USE_DUMP && lstat(file->path, &status) == 0 && S_ISREG(status.st_mode);
        if (is_regular && is_own_dump(strrchr(file->path, '/') + 1))
            unlink(file->path);
    }
}

bool outputs_prepare(const Flags *flags, Diag *diag)
{
    Listing listing = {0};
    bool ok = !flags->dump_to || prepare_dumps(&listing.arena, flags->dump_to, diag);
    list_files(&listing, flags);
    ok = ok && check_distinct(&listing, diag);
    const char *paths[] = {flags->output, flags->stats, flags->trace, flags->junit};
    for (int i = 0; ok && i < COUNT_OF(paths); i++)
        ok = !paths[i] || output_check(paths[i], diag);
    if (ok)
        remove_old_dumps(&listing);
    arena_release(&listing.arena);
    return ok;
}
