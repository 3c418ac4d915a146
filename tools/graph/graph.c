#include "tools/tool.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/compile.h"
#include "ir/text/printers.h"
#include "tools/graph/dot.h"
#include "tools/report/progress.h"

extern char **environ;

/* Graphviz takes seconds over more instructions than this, and nobody can read the picture. */
enum { LARGE_MODULE = 400, DEFAULT_RADIUS = 2 };

/* Graphviz's name for the format of a file: "" for DOT text, which is also for a name with no ending; else NULL. */
static const char *format_of(const char *path)
{
    static const char *const formats[][2] = {
        {".dot", ""}, {".gv", ""}, {".svg", "-Tsvg"}, {".png", "-Tpng"}, {".pdf", "-Tpdf"}};
    const char *ending = path ? strrchr(path, '.') : NULL;
    if (!ending || strchr(ending, '/'))
        return "";
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(ending, formats[i][0]) == 0)
            return formats[i][1];
    return NULL;
}

bool graph_check(const Flags *flags, Diag *diag)
{
    if (flags->before && flags->after)
        return diag_error(diag, NO_LOCATION, "give --before or --after, not both");
    if (flags->radius && !flags->focus)
        return diag_error(diag, NO_LOCATION, "--radius needs --focus");
    return format_of(flags->output) ||
           diag_error(diag, NO_LOCATION, "'%s' must end in .svg, .png, .pdf or .dot", flags->output);
}

static bool run_dot(const char *format, FILE *input, FILE *output, Diag *diag)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    pid_t child;
    int status, error = posix_spawnp(&child, "dot", &actions, NULL, (char *[]){"dot", (char *)format, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return diag_error(diag, NO_LOCATION,
                          "cannot run Graphviz's `dot`: %s; install the package graphviz, or write a .dot file",
                          strerror(error));
    return (waitpid(child, &status, 0) == child && status == 0) ||
           diag_error(diag, NO_LOCATION, "Graphviz's `dot` failed; write a .dot file to try it yourself");
}

static bool render(const Writer *text, const char *format, Writer *file, Diag *diag)
{
    FILE *input = tmpfile(), *output = tmpfile();
    bool ok = (input && output && fputs(text->data, input) >= 0 && fseek(input, 0, SEEK_SET) == 0) ||
              diag_error(diag, NO_LOCATION, "cannot write a temporary file: %s", strerror(errno));
    progress_show("laying out the graph");
    ok = ok && run_dot(format, input, output, diag) && fseek(output, 0, SEEK_SET) == 0;
    char piece[BUFSIZ];
    for (size_t bytes; ok && (bytes = fread(piece, 1, sizeof piece, output));)
        writer_bytes(file, piece, bytes);
    if (input)
        fclose(input);
    if (output)
        fclose(output);
    return ok;
}

static bool run_until(Module *module, const char *named, bool stops_before, const CompileOptions *options, Diag *diag)
{
    for (const Pass *const *pass = pipeline; named; pass++) {
        bool is_named = pass_is_called(*pass, named, strlen(named));
        progress_show("running the pass %s", (*pass)->name);
        if (!(is_named && stops_before) && !optimize_module(module, (*pass)->name, options, diag))
            return false;
        if (is_named)
            break;
    }
    return true;
}

static int count_where(Module *module, bool only_fusions)
{
    int count = 0;
    FOR_EACH_INSTR_IN(instr, module_computations(module, &module->arena))
        count += !only_fusions || instr->op == OP_FUSION;
    return count;
}

/* A copy as it is after fusion, or NULL. A module that the passes refuse is still worth a picture. */
static Module *fused_copy(const Module *module, const CompileOptions *options, Arena *arena, Diag *diag)
{
    Writer text = {.arena = arena};
    Diag refusal = {0};
    print_hlo(module, &text);
    Module *copy = load_module(module->name, text.data, text.length, NULL, &refusal);
    if (copy && run_until(copy, "fusion", false, options, &refusal))
        diag_note(diag, NO_LOCATION,
                  "the module is drawn after fusion, a node for each kernel; --collapse=off draws it as it is given");
    else
        diag_note(diag, NO_LOCATION, "the module cannot be fused, so it is drawn as it is given; `hloc opt` says why");
    if (refusal.error)
        module_destroy(copy), copy = NULL;
    diag_release(&refusal);
    return copy;
}

static bool draw(const Flags *flags, Module *module, bool collapses, Writer *file, Diag *diag)
{
    const char *format = format_of(flags->output);
    name_instructions_uniquely(module);
    View view = {.collapses = collapses};
    int radius = flags->radius ? flags->radius : DEFAULT_RADIUS;
    if (flags->focus && !(view.is_shown = find_neighbourhood(module, flags->focus, radius, file->arena)))
        return diag_error(diag, NO_LOCATION, "no instruction has the name, the scope or the source line '%s'",
                          flags->focus);
    Writer text = {.arena = file->arena};
    print_dot(module, view, *format ? &text : file);
    return !*format || render(&text, format, file, diag);
}

bool graph_module(const Flags *flags, Module *module, const CompileOptions *options, Writer *file, Diag *diag)
{
    const char *named = flags->before ? flags->before : flags->after;
    if (!run_until(module, named, flags->before, options, diag))
        return false;
    bool is_large = !flags->focus && count_where(module, false) > LARGE_MODULE, has_fusions = count_where(module, true);
    bool collapses = flags->collapse == COLLAPSE_AUTO ? is_large : flags->collapse == COLLAPSE_FUSIONS;
    if (collapses && has_fusions && flags->collapse == COLLAPSE_AUTO)
        diag_note(diag, NO_LOCATION, "the module is large, so each fusion is one node; --collapse=off opens them");
    Module *fused = collapses && !named && !has_fusions ? fused_copy(module, options, file->arena, diag) : NULL;
    bool ok = draw(flags, fused ? fused : module, collapses, file, diag);
    module_destroy(fused);
    return ok;
}
