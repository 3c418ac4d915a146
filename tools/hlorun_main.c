/* hlorun: runs a module or a compiled model on a GPU, the simulator or the interpreter. */
#include <string.h>
#include <strings.h>

#include "tools/job.h"
#include "tools/parts.h"
#include "tools/regress/claims.h"
#include "tools/tool.h"

static bool has_flag_for_one_module(const Flags *flags)
{
    return flags->output || flags->stats || flags->dump_to || flags->expected.count;
}

/* With --module=N, only the Nth part runs. Otherwise one part's failure does not stop the others. */
static bool run_parts(Setup setup, const InputFile *file, Diag *diag)
{
    Flags flags = *setup.flags;
    int wanted = flags.module_number, count = 0, failures = 0;
    if (!wanted && has_flag_for_one_module(&flags))
        return diag_error(diag, NO_LOCATION,
                          "--output, --expected, --stats and --dump-to take one module, and '%s' has several",
                          file->name);
    flags.module_number = 0;
    setup.flags = &flags;
    Arena arena = {0};
    size_t offset = 0;
    for (Part part; next_part(file, &offset, &arena, &part); arena_release(&arena)) {
        if (++count == wanted || !wanted)
            failures += !job_run(&setup, &part.file, part.name, diag);
        tool_report(diag);
    }
    if (!count)
        return diag_error(diag, NO_LOCATION, "'%s' holds only comments", file->name);
    if (count < wanted)
        return diag_error(diag, NO_LOCATION, "%s has no module %d: it holds %d", file->name, wanted, count);
    return !failures || (!wanted && diag_error(diag, NO_LOCATION, "%d of the %d modules in '%s' failed", failures,
                                               count, file->name));
}

static bool run_file(const Setup *setup, const char *path, Diag *diag)
{
    InputFile file;
    bool ok = input_open(&file, path, diag) &&
              (file_has_parts(&file) ? run_parts(*setup, &file, diag)
                                     : job_run(setup, &file, may_be_text(&file) && is_report(&file), diag));
    input_close(&file);
    return ok;
}

static bool find_ranks(const Flags *flags, Ranks *ranks, Diag *diag)
{
    Diag ignored = {0};
    bool found = ranks_from_environment(ranks, flags->rendezvous ? diag : &ignored);
    diag_release(&ignored);
    if (flags->rendezvous && found && !ranks->size)
        return diag_error(diag, NO_LOCATION,
                          "--rendezvous needs a rank and a size from mpirun or srun: OMPI_COMM_WORLD_RANK and "
                          "OMPI_COMM_WORLD_SIZE, PMI_RANK and PMI_SIZE, or SLURM_PROCID and SLURM_NTASKS");
    return found || !flags->rendezvous;
}

/* One file's failure does not stop the others. */
static bool run_files(const Flags *flags, const Target *target, const Inputs *inputs, const Inputs *saved, Diag *diag)
{
    int failures = 0, count = flags->modules.count;
    bool is_output_taken =
        (flags->output && is_standard_output(flags->output)) || (flags->trace && is_standard_output(flags->trace));
    FILE *report = is_output_taken ? stderr : stdout;
    Ranks ranks;
    if (flags->use_reference && target->kind == PLATFORM_INTERPRETER)
        return diag_error(diag, NO_LOCATION,
                          "nothing would be checked, as the interpreter is both the platform and the reference; use "
                          "--platform=cuda or sim");
    if (!find_ranks(flags, &ranks, diag))
        return false;
    /* Every rank has the same to say, so only the first does. */
    bool is_silent = flags->rendezvous && ranks.rank;
    if (is_silent && !(report = fopen("/dev/null", "w")))
        return diag_error(diag, NO_LOCATION, "cannot open /dev/null");
    Writer failed = {.arena = &(Arena){0}};
    for (int i = 0; i < count; i++) {
        tool_report(diag);
        if (count > 1)
            fprintf(report, "%s:\n", flags->modules.at[i]);
        if (!run_file(&(Setup){flags, target, inputs, saved, ranks, report}, flags->modules.at[i], diag))
            failures++, writer_format(&failed, "\n  %s", printable_name(failed.arena, flags->modules.at[i]));
    }
    if (is_silent)
        fclose(report);
    tool_report(diag);
    if (failures && count > 1)
        diag_record_error(diag, NO_LOCATION, "%d of %d modules failed:%s", failures, count, failed.data);
    arena_release(failed.arena);
    return !failures;
}

static bool run_all(const Flags *flags, Diag *diag)
{
    if (flags->input_format && strncasecmp(flags->input_format, "pb", strlen("pb")) == 0)
        return diag_error(diag, NO_LOCATION,
                          "hlorun does not read protobuf (--input_format=%s): give it the module as text, "
                          "which XLA dumps with --xla_dump_hlo_as_text",
                          flags->input_format);
    Inputs inputs = {0}, saved = {0};
    Target target;
    bool ok = true;
    for (int i = 0; i < flags->inputs.count && ok; i++)
        ok = inputs_add(&inputs, flags->inputs.at[i], diag);
    for (int i = 0; i < flags->expected.count && ok; i++)
        ok = inputs_add(&saved, flags->expected.at[i], diag);
    ok = ok && target_choose(&target, (PlatformKind)flags->platform, diag) &&
         run_files(flags, &target, &inputs, &saved, diag);
    inputs_release(&saved);
    inputs_release(&inputs);
    return ok;
}

static bool check_flags(const Flags *flags, Diag *diag)
{
    if (!flags->modules.count)
        return diag_error(diag, NO_LOCATION, "a module or a cubin is needed");
    if (flags->modules.count > 1 && has_flag_for_one_module(flags))
        return diag_error(diag, NO_LOCATION,
                          "--output, --expected, --stats and --dump-to take one module, and %d were given",
                          flags->modules.count);
    if (flags->compress && (!flags->output || is_safetensors_path(flags->output)))
        return diag_error(diag, NO_LOCATION, "--compress needs --output=FILE.npz");
    if (flags->output_names && !flags->output)
        return diag_error(diag, NO_LOCATION, "--output-names needs --output");
    if (flags->trace && (!flags->profile || flags->modules.count > 1))
        return diag_error(diag, NO_LOCATION, "--trace needs --profile and one module");
    if (flags->platform == PLATFORM_INTERPRETER && (flags->benchmark || flags->profile || flags->stats))
        return diag_error(
            diag, NO_LOCATION,
            "--benchmark, --profile and --stats need --platform=cuda or sim, as the interpreter launches nothing");
    if (flags->platform == PLATFORM_INTERPRETER && flags->rendezvous)
        return diag_error(diag, NO_LOCATION,
                          "--rendezvous needs --platform=cuda or sim, as the interpreter is one process");
    return true;
}

int main(int count, char **words)
{
    static const Tool hlorun = {
        "hlorun",
        "MODULE|model.cubin|REPORT|FOLDER...",
        "Run HLO or StableHLO text, a compiled model, a regression report, or the modules of an XLA dump. - is "
        "standard input.",
        COMMAND_RUN,
        check_flags,
        run_all,
    };
    tool_start();
    return tool_main(&hlorun, count - 1, words + 1);
}
