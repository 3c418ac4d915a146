/* hloc: compiles, verifies, optimises and translates modules. */
#include <stdlib.h>
#include <string.h>

#include "api/platform.h"
#include "ir/text/printers.h"
#include "runtime/plan/cubin.h"
#include "tools/regress/regress.h"
#include "tools/report/progress.h"
#include "tools/report/report.h"
#include "tools/tool.h"

static bool check_module(const Flags *flags, Diag *diag)
{
    return flags->modules.count == 1 || flags->list_passes ||
           diag_error(diag, NO_LOCATION, "one module is needed, and %d were given", flags->modules.count);
}

static bool check_compile(const Flags *flags, Diag *diag)
{
    return check_module(flags, diag) &&
           (flags->output || flags->emit != EMIT_CUBIN ||
            diag_error(diag, NO_LOCATION, "say where the cubin goes, as in -o model.cubin"));
}

static bool check_translate(const Flags *flags, Diag *diag)
{
    return check_module(flags, diag) &&
           (flags->language != LANGUAGE_UNSET || diag_error(diag, NO_LOCATION, "say --to=hlo or --to=stablehlo"));
}

static bool check_reduce(const Flags *flags, Diag *diag)
{
    return check_module(flags, diag) &&
           (flags->platform != PLATFORM_INTERPRETER ||
            diag_error(diag, NO_LOCATION, "the interpreter is the reference, so --platform must be cuda or sim"));
}

static bool check_inspect(const Flags *flags, Diag *diag)
{
    return flags->modules.count == 1 ||
           diag_error(diag, NO_LOCATION, "one cubin or folder is needed, and %d were given", flags->modules.count);
}

static bool check_graph(const Flags *flags, Diag *diag)
{
    return check_module(flags, diag) && graph_check(flags, diag);
}

/* Loads the module, and writes the text that `work` makes of it unless there is none. */
static bool with_module(const Flags *flags, const char *path, bool (*work)(const Flags *, Module *, Writer *, Diag *),
                        Diag *diag)
{
    InputFile file;
    if (!input_open(&file, path, diag))
        return false;
    Module *module = tool_load(flags, &file, NULL, diag);
    input_close(&file);
    if (!module)
        return false;
    Writer text = {.arena = &module->arena};
    bool ok = !work || work(flags, module, &text, diag);
    progress_hide();
    ok = ok && (!text.data || file_write(flags->output ? flags->output : "-", text.data, text.length, diag));
    module_destroy(module);
    return ok;
}

static bool write_stats(const Flags *flags, const Plan *plan, Diag *diag)
{
    return !flags->stats || stats_write(plan, flags->stats, diag);
}

static bool write_cubin(const Flags *flags, const Plan *plan, Diag *diag)
{
    OutputFile file;
    bool ok = output_open(&file, flags->output, diag) && cubin_write(plan, &file, diag) && output_flush(&file, diag) &&
              write_stats(flags, plan, diag) && output_commit(&file, diag);
    output_discard(&file);
    return ok;
}

static bool emit(const Flags *flags, const Module *module, const Plan *plan, const char *source, Writer *text,
                 Diag *diag)
{
    progress_hide();
    switch (flags->emit) {
    case EMIT_HLO: print_hlo(module, text); break;
    case EMIT_CUDA: writer_string(text, source); break;
    case EMIT_PTX: print_ptx(plan, text); break;
    case EMIT_PLAN: plan_print(plan, text); break;
    default: return write_cubin(flags, plan, diag);
    }
    return write_stats(flags, plan, diag);
}

static CompileOptions options_of(const Flags *flags)
{
    return tool_options(flags, gpu_to_compile_for(flags->architecture));
}

/* Goes only as far as the outputs need. */
static bool compile(const Flags *flags, Module *module, Writer *text, Diag *diag)
{
    CompileOptions options = options_of(flags);
    bool needs_images = flags->stats || flags->emit == EMIT_CUBIN || flags->emit == EMIT_PTX;
    bool needs_plan = needs_images || flags->emit != EMIT_HLO;
    Plan plan = {0};
    const char *source = "";
    if (!tool_optimize(flags, module, NULL, options, diag))
        return false;
    tool_tune(flags, module, &options);
    bool ok = (!needs_plan || tool_generate(flags, module, options, &plan, &source, diag)) &&
              (!needs_images || tool_assemble(flags, &plan, source, diag)) &&
              emit(flags, module, &plan, source, text, diag);
    arena_release(&plan.arena);
    return ok;
}

static bool optimize(const Flags *flags, Module *module, Writer *text, Diag *diag)
{
    CompileOptions options = options_of(flags);
    options.verify_each = true;
    if (!tool_optimize(flags, module, flags->passes, options, diag))
        return false;
    print_hlo(module, text);
    return true;
}

static bool translate(const Flags *flags, Module *module, Writer *text, Diag *diag)
{
    /* StableHLO cannot hold all the attributes of the library calls in XLA's dumps. */
    if (flags->language == LANGUAGE_STABLEHLO)
        return run_passes(module, "read-dumps,expand-solvers", &(CompileOptions){0}, diag) &&
               print_stablehlo(module, text, diag);
    print_hlo(module, text);
    return true;
}

static bool draw(const Flags *flags, Module *module, Writer *file, Diag *diag)
{
    CompileOptions options = options_of(flags);
    return graph_module(flags, module, &options, file, diag);
}

static bool run_compile(const Flags *flags, Diag *diag)
{
    return with_module(flags, flags->modules.at[0], compile, diag);
}

static bool run_verify(const Flags *flags, Diag *diag)
{
    bool ok = true;
    for (int i = 0; i < flags->modules.count; i++) {
        ok &= with_module(flags, flags->modules.at[i], NULL, diag);
        tool_report(diag);
    }
    return ok;
}

static bool run_opt(const Flags *flags, Diag *diag)
{
    if (!flags->list_passes)
        return with_module(flags, flags->modules.at[0], optimize, diag);
    for (const Pass *const *pass = pipeline; *pass; pass++)
        printf("%-32s %s\n", (*pass)->name, (*pass)->summary);
    return true;
}

static bool run_translate(const Flags *flags, Diag *diag)
{
    return with_module(flags, flags->modules.at[0], translate, diag);
}

static bool run_reduce(const Flags *flags, Diag *diag)
{
    return with_module(flags, flags->modules.at[0], reduce_module, diag);
}

static bool run_graph(const Flags *flags, Diag *diag)
{
    return with_module(flags, flags->modules.at[0], draw, diag);
}

static const Tool tools[] = {
    {"hloc compile", "MODULE -o model.cubin", "Compile a module to a self-contained cubin.", COMMAND_COMPILE,
     check_compile, run_compile},
    {"hloc verify", "MODULE", "Check a module, and print nothing if it is valid.", COMMAND_VERIFY, check_module,
     run_verify},
    {"hloc opt", "MODULE", "Run passes, verifying after each, and print the module.", COMMAND_OPT, check_module,
     run_opt},
    {"hloc translate", "MODULE --to=hlo|stablehlo", "Write a module in either language.", COMMAND_TRANSLATE,
     check_translate, run_translate},
    {"hloc reduce", "MODULE", "Shrink a module that fails to a small test, and name the pass to blame.", COMMAND_REDUCE,
     check_reduce, run_reduce},
    {"hloc graph", "MODULE -o graph.svg", "Draw a module, as .svg, .png, .pdf or .dot.", COMMAND_GRAPH, check_graph,
     run_graph},
    {"hloc inspect", "model.cubin|FOLDER",
     "Show what a cubin takes, gives and needs, or list the modules of an XLA dump.", COMMAND_INSPECT, check_inspect,
     inspect},
    {"hloc regress", "REPORT|FOLDER...", "Replay regression reports, and print a line for each.", COMMAND_REGRESS,
     regress_check, regress},
};

static void print_commands(FILE *stream)
{
    fputs("usage: hloc COMMAND MODULE [flags]\n\n", stream);
    for (int i = 0; i < COUNT_OF(tools); i++)
        fprintf(stream, "  %-16s %s\n", tools[i].name, tools[i].summary);
    fputs("\nA module is HLO or StableHLO text, or a folder that XLA dumped, and - is standard input.\n`hloc COMMAND "
          "--help` lists the flags.\n",
          stream);
}

int main(int count, char **words)
{
    tool_start();
    const char *command = count > 1 ? words[1] : "";
    for (int i = 0; i < COUNT_OF(tools); i++)
        if (strcmp(tools[i].name + strlen("hloc "), command) == 0)
            return tool_main(&tools[i], count - 2, words + 2);
    Diag diag = {0};
    if (strcmp(command, "--version") == 0) {
        tool_print_version();
    } else if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0) {
        print_commands(stdout);
    } else {
        if (count > 1)
            diag_record_error(&diag, NO_LOCATION, "unknown command '%s'", command);
        tool_report(&diag);
        print_commands(stderr);
        return EXIT_USAGE;
    }
    return tool_finish(EXIT_SUCCESS, &diag);
}
