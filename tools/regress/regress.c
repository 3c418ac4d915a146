#include "tools/regress/regress.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/platform.h"
#include "support/os/file.h"
#include "tools/dump_folder.h"
#include "tools/outputs.h"
#include "tools/report/progress.h"

bool regress_check(const Flags *flags, Diag *diag)
{
    if (!flags->modules.count)
        return diag_error(diag, NO_LOCATION, "a report or a folder of reports is needed");
    for (int i = 0; i < flags->modules.count; i++)
        if (strcmp(flags->modules.at[i], "-") == 0)
            return diag_error(diag, NO_LOCATION, "a report is read several times, so it must be a file");
    return !flags->run_commands || flags->keep ||
           diag_error(diag, NO_LOCATION, "--run-commands needs --keep=DIR, for the files that the commands use");
}

static bool has_ending_of_report(const char *name)
{
    const char *ending = strrchr(name, '.');
    return ending && (!strcmp(ending, ".hlo") || !strcmp(ending, ".mlir") || !strcmp(ending, ".test"));
}

static bool is_kept_folder(const Flags *flags, const char *path, Arena *arena)
{
    FileIdentity folder, kept;
    return flags->keep && file_identify(arena, path, false, &folder) &&
           file_identify(arena, flags->keep, false, &kept) && same_file(folder, kept);
}

static bool find_reports(const Flags *flags, const char *path, Words *reports, Arena *arena, Diag *diag)
{
    Words names = {0};
    if (!is_folder(path))
        VEC_PUSH(arena, reports, path);
    else if (!list_folder(path, &names, arena, diag))
        return false;
    for (int i = 0; i < names.count; i++) {
        const char *inner = path_in_folder(path, names.at[i], arena);
        bool is_wanted = is_folder(inner) ? strcmp(names.at[i], "Inputs") != 0 && !is_kept_folder(flags, inner, arena)
                                          : has_ending_of_report(names.at[i]);
        if (is_wanted && !find_reports(flags, inner, reports, arena, diag))
            return false;
    }
    return true;
}

static bool start_harness(Harness *harness, Arena *arena, Diag *diag)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return diag_error(diag, NO_LOCATION, "cannot find the folder of hloc: %s", strerror(errno));
    harness->programs = arena_substring(arena, program, (size_t)(strrchr(program, '/') - program));
    free(program);
    Target target;
    if (harness->flags->platform != PLATFORM_AUTO) {
        VEC_PUSH(arena, &harness->platforms, harness->flags->platform);
        return target_choose(&target, (PlatformKind)harness->flags->platform, diag);
    }
    Diag ignored = {0};
    VEC_PUSH(arena, &harness->platforms, PLATFORM_INTERPRETER);
    VEC_PUSH(arena, &harness->platforms, PLATFORM_SIM);
    if (!target_choose(&target, PLATFORM_AUTO, &ignored) || target.kind == PLATFORM_CUDA)
        VEC_PUSH(arena, &harness->platforms, PLATFORM_CUDA);
    diag_release(&ignored);
    return true;
}

/* A line goes to `stream`, and the details to standard error. */
static void print_outcome(FILE *stream, const Outcome *outcome, Arena *arena)
{
    static const char *const words[] = {"PASS", "FAIL", "SKIP"};
    size_t line = strcspn(outcome->cause, "\n");
    progress_hide();
    fprintf(stream, "%s %s%s%.*s\n", words[outcome->kind], printable_name(arena, outcome->path), line ? ": " : "",
            (int)line, outcome->cause);
    fflush(stream);
    if (outcome->cause[line])
        fputs(outcome->cause + line + 1, stderr);
}

static bool replay_all(const Harness *harness, Words reports, Arena *arena, Diag *diag)
{
    const char *junit = harness->flags->junit;
    FILE *stream = junit && is_standard_output(junit) ? stderr : stdout;
    Outcome *outcomes = ARENA_ARRAY(arena, Outcome, reports.count);
    int counts[OUTCOME_COUNT] = {0};
    for (int i = 0; i < reports.count; i++) {
        progress_show("replaying report %d of %d", i + 1, reports.count);
        outcomes[i] = replay_report(harness, reports.at[i], arena);
        print_outcome(stream, &outcomes[i], arena);
        counts[outcomes[i].kind]++;
    }
    fprintf(stream, "%d passed, %d failed, %d skipped\n", counts[OUTCOME_PASS], counts[OUTCOME_FAIL],
            counts[OUTCOME_SKIP]);
    return (!junit || junit_write(outcomes, reports.count, junit, diag)) && !counts[OUTCOME_FAIL] &&
           (counts[OUTCOME_PASS] || diag_error(diag, NO_LOCATION, "no report was replayed in full"));
}

bool regress(const Flags *flags, Diag *diag)
{
    Arena arena = {0};
    Harness harness = {.flags = flags};
    Words reports = {0};
    bool ok = start_harness(&harness, &arena, diag);
    for (int i = 0; ok && i < flags->modules.count; i++) {
        int before = reports.count;
        ok =
            find_reports(flags, flags->modules.at[i], &reports, &arena, diag) &&
            (reports.count > before ||
             diag_error(diag, NO_LOCATION, "the folder '%s' holds no .hlo, .mlir or .test file", flags->modules.at[i]));
    }
    Flags with_reports = *flags;
    with_reports.modules = reports;
    ok = ok && outputs_prepare(&with_reports, diag) && replay_all(&harness, reports, &arena, diag);
    arena_release(&arena);
    return ok;
}
