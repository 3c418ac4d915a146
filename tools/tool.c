#include "tools/tool.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/interpret.h"
#include "api/version.h"
#include "ir/text/printers.h"
#include "runtime/plan/cubin.h"
#include "support/rescue.h"
#include "tools/dump_folder.h"
#include "tools/interrupt.h"
#include "tools/outputs.h"
#include "tools/report/progress.h"

void tool_start(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    interrupt_start();
}

/* Any thread may get here, and with locks held, so nothing is flushed or freed. */
void memory_exhausted(void)
{
    fputs(OUT_OF_MEMORY_TEXT "\n", stderr);
    interrupt_clean_up();
    _exit(EXIT_FAILURE);
}

void tool_report(Diag *diag)
{
    progress_hide();
    fflush(stdout);
    fprintf(stderr, "%s%s", writer_text(&diag->remarks), diag->error ? diag->error : "");
    diag_release(diag);
}

int tool_finish(int status, Diag *diag)
{
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
        diag_record_error(diag, NO_LOCATION, "cannot write to standard output");
        status = EXIT_FAILURE;
    }
    tool_report(diag);
    return status;
}

void tool_print_version(void)
{
    printf("hloc %s (cubin format %d)\n", HLOC_VERSION, CUBIN_FORMAT_VERSION);
}

static void print_help(const Tool *tool, Arena *arena)
{
    Writer writer = {.arena = arena};
    flags_describe(tool->command, &writer);
    printf("usage: %s %s [flags]\n\n%s\n\n%s", tool->name, tool->arguments, tool->summary, writer_text(&writer));
}

static bool has_folder(Words paths)
{
    for (int i = 0; i < paths.count; i++)
        if (is_folder(paths.at[i]))
            return true;
    return false;
}

static bool check_usage(const Tool *tool, const Flags *flags, Diag *diag)
{
    if (flags->module_name && !flags->module_number && !has_folder(flags->modules))
        return diag_error(diag, NO_LOCATION, "--module takes a positive integer for a file, not '%s'",
                          flags->module_name);
    return tool->check(flags, diag);
}

/* hloc inspect and hloc regress have their own use for a folder. */
static bool open_folders(Command command, Flags *flags, Diag *diag)
{
    bool has_files_of_one =
        flags->inputs.count || flags->expected.count || flags->output || flags->stats || flags->dump_to || flags->trace;
    bool takes_several = command == COMMAND_VERIFY || (command == COMMAND_RUN && !has_files_of_one);
    return command == COMMAND_INSPECT || command == COMMAND_REGRESS || expand_dump_folders(flags, !takes_several, diag);
}

int tool_main(const Tool *tool, int count, char **words)
{
    Flags flags;
    Diag diag = {0};
    int status = EXIT_SUCCESS;
    bool parsed = flags_parse(&flags, tool->command, count, words, &diag);
    if (parsed && flags.help) {
        print_help(tool, &flags.arena);
    } else if (parsed && flags.version) {
        tool_print_version();
    } else if (!parsed || !check_usage(tool, &flags, &diag)) {
        tool_report(&diag);
        fprintf(stderr, "usage: %s %s [flags]; --help lists the flags\n", tool->name, tool->arguments);
        status = EXIT_USAGE;
    } else if (!open_folders(tool->command, &flags, &diag) || !outputs_prepare(&flags, &diag) ||
               !tool->run(&flags, &diag)) {
        status = EXIT_FAILURE;
    }
    arena_release(&flags.arena);
    return tool_finish(status, &diag);
}

typedef struct {
    const Inputs *inputs;
    Arena arena;
} ShapeSearch;

static int array_count(const Shape *shape)
{
    int count = shape_is_array(shape);
    for (int i = 0; i < shape->element_count; i++)
        count += array_count(shape->elements[i]);
    return count;
}

/* What is worth a note here comes up again when the inputs are bound. */
static const char *shapes_of_inputs(void *user, const Module *module, Diag *diag)
{
    ShapeSearch *search = user;
    Arrays arguments = module_signature(module, &search->arena).arguments;
    bool *is_read = memset(ARENA_ARRAY(&search->arena, bool, arguments.count), true, (size_t)arguments.count);
    Writer remarks = diag->remarks, text = {.arena = &search->arena};
    diag->remarks = (Writer){0};
    const Tensor *const *tensors = match_tensors(search->inputs->tensors, arguments, is_read, &search->arena, diag);
    diag->remarks = remarks;
    const Computation *entry = module->entry;
    for (int i = 0, leaf = 0; tensors && i < entry->parameters.count; i++) {
        const Shape *shape = entry->parameters.at[i]->shape;
        for (int d = 0; d < shape->dims.count; d++) {
            writer_format(&text, d ? "x" : text.length ? ",%d=" : "%d=", i);
            writer_format(&text, "%" PRId64, tensors[leaf]->array.dims.at[d]);
        }
        leaf += array_count(shape);
    }
    return tensors ? writer_text(&text) : NULL;
}

/* Each gets the values of hlorun's random arguments, from a seed that is its number among them. */
static bool fill_constants(Module *module, Diag *diag)
{
    int count = 0;
    FOR_EACH_INSTR_IN(instr, module_computations(module, &module->arena)) {
        if (instr->op != OP_CONSTANT || instr->literal)
            continue;
        Arrays constant = {&(Array){instr->name, instr_type(instr), .dims = instr->shape->dims}, 1};
        void **data = values_allocate(constant, &module->arena, diag);
        if (!data)
            return false;
        values_randomize(constant, data, UINT32_MAX - (uint64_t)count++);
        instr->literal = *data;
    }
    if (count)
        diag_note(diag, NO_LOCATION, "%d elided constant%s seeded values, so the results are not the model's", count,
                  count == 1 ? " has" : "s have");
    return true;
}

Module *tool_load(const Flags *flags, const InputFile *file, const Inputs *inputs, Diag *diag)
{
    progress_show("reading the module");
    if (is_cubin((Bytes){file->data, (int64_t)file->size})) {
        diag_record_error(diag, NO_LOCATION, "'%s' is already compiled, and this needs the module's text", file->name);
        return NULL;
    }
    ShapeSearch search = {.inputs = inputs};
    ReadOptions options = {flags->module_number, flags->shapes,
                           inputs && inputs->tensors.count ? shapes_of_inputs : NULL, &search};
    Module *module = load_module(file->name, file->data, file->size, &options, diag);
    arena_release(&search.arena);
    if (!module || !flags->fill_constants || fill_constants(module, diag))
        return module;
    module_destroy(module);
    return NULL;
}

CompileOptions tool_options(const Flags *flags, Gpu gpu)
{
    return (CompileOptions){
        .gpu = !flags->architecture || flags->architecture == gpu.architecture ? gpu : gpu_of(flags->architecture),
        .highest_precision = flags->highest_precision,
        .strict = flags->strict,
        .deterministic = flags->deterministic,
        .dependent_launch = flags->dependent_launch,
        .candidate = flags->candidate,
        .device_count = flags->devices,
        .disabled_passes = flags->disabled_passes,
    };
}

/* Releases the writer's arena. */
static bool dump(const char *folder, const char *name, Writer *text, Diag *diag)
{
    bool ok = file_write(arena_format(text->arena, "%s/%s", folder, name), text->data, text->length, diag);
    arena_release(text->arena);
    return ok;
}

typedef struct {
    const char *folder;
    int count;
} Dumps;

static bool after_pass(void *user, const char *pass, const Module *module, Diag *diag)
{
    Dumps *dumps = user;
    progress_show("running passes: %s is done", pass);
    if (!dumps->folder)
        return true;
    Writer text = {.arena = &(Arena){0}};
    print_hlo(module, &text);
    return dump(dumps->folder, arena_format(text.arena, "%02d-%s.hlo", dumps->count++, pass), &text, diag);
}

bool tool_optimize(const Flags *flags, Module *module, const char *passes, CompileOptions options, Diag *diag)
{
    Dumps dumps = {flags->dump_to, 0};
    options.after_pass = after_pass;
    options.user = &dumps;
    return after_pass(&dumps, "input", module, diag) && optimize_module(module, passes, &options, diag);
}

static void show_tuning(int done, int total)
{
    progress_show("tuning: %d of %d choices are made", done, total);
}

void tool_tune(const Flags *flags, Module *module, CompileOptions *options)
{
    tune_on_gpu(module, options, (Tuning){flags->tuning_seconds, show_tuning});
}

static bool dump_plan(const Flags *flags, const char *name, void (*print)(const Plan *, Writer *), const Plan *plan,
                      Diag *diag)
{
    if (!flags->dump_to)
        return true;
    Writer text = {.arena = &(Arena){0}};
    print(plan, &text);
    return dump(flags->dump_to, name, &text, diag);
}

bool tool_generate(const Flags *flags, const Module *module, CompileOptions options, Plan *plan, const char **source,
                   Diag *diag)
{
    progress_show("generating kernels");
    if (!generate_plan(module, &options, plan, source, diag) || !dump_plan(flags, DUMP_OF_PLAN, plan_print, plan, diag))
        return false;
    if (!flags->dump_to)
        return true;
    Writer text = {.arena = &(Arena){0}};
    writer_string(&text, *source);
    return dump(flags->dump_to, DUMP_OF_SOURCE, &text, diag);
}

void print_ptx(const Plan *plan, Writer *writer)
{
    for (int i = 0; i < plan->images.count; i++)
        writer_string(writer, plan->images.at[i].ptx.data);
}

bool tool_assemble(const Flags *flags, Plan *plan, const char *source, Diag *diag)
{
    progress_show("compiling %d kernels with NVRTC", plan->kernels.count);
    return backend_assemble(plan, source, diag) && dump_plan(flags, DUMP_OF_PTX, print_ptx, plan, diag);
}
