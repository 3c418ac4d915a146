/* hloc inspect: what a cubin takes, gives and needs. */
#include "tools/tool.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/plan/cubin.h"
#include "runtime/plan/step_type.h"
#include "tools/dump_folder.h"

static void list_arrays(Writer *text, const char *heading, Arrays arrays, const bool *is_read)
{
    int width = 0;
    for (int i = 0; i < arrays.count; i++) {
        int length = (int)strlen(array_text(text->arena, &arrays.at[i]));
        width = length > width ? length : width;
    }
    writer_format(text, "\n%s (%d)\n", heading, arrays.count);
    for (int i = 0; i < arrays.count; i++) {
        const Array *array = &arrays.at[i];
        writer_format(text, "%5d  %-*s  %s", i, width, array_text(text->arena, array),
                      printable_name(text->arena, array->name));
        if (array->split.counts.count)
            writer_format(text, ", a part of [%s]", dims_text(text->arena, split_whole(&array->split, array->dims)));
        if (array->is_donated)
            writer_format(text, ", overwrites argument %" PRId64, array->donor);
        writer_string(text, is_read && !is_read[i] ? ", not read\n" : "\n");
    }
}

static double bytes_of_own(Arrays arrays)
{
    double bytes = 0;
    for (int i = 0; i < arrays.count; i++)
        bytes += arrays.at[i].is_donated ? 0 : (double)array_device_bytes(&arrays.at[i]);
    return bytes;
}

static void list_memory(Writer *text, const Plan *plan)
{
    Signature signature = plan_signature(plan);
    struct {
        const char *name;
        double bytes;
    } rows[] = {{"arguments", bytes_of_own(signature.arguments)},
                {"results", bytes_of_own(signature.results)},
                {"constants", (double)plan->constants.size},
                {"temporaries", (double)(plan->temp_bytes + plan->counter_bytes)},
                {"total, without the libraries' workspaces", 0}};
    writer_format(text, "\nmemory of a run%s\n", plan->extra_devices ? ", on each device" : "");
    for (int i = 0; i < COUNT_OF(rows); i++) {
        writer_format(text, "%16.0f bytes %10.1f MB  %s\n", rows[i].bytes, rows[i].bytes / 1e6, rows[i].name);
        rows[COUNT_OF(rows) - 1].bytes += rows[i].bytes;
    }
}

static void list_libraries(const Steps *steps, Map *seen, Writer *text)
{
    for (int i = 0; i < steps->count; i++) {
        const Step *step = &steps->at[i];
        const char *title = step_type(step)->library ? step_type(step)->library(step) : NULL;
        if (title && !map_get_string(seen, title)) {
            *map_string_slot(seen, title) = text;
            writer_format(text, ", %s", title);
        }
        for (int j = 0; j < step->bodies.count; j++)
            list_libraries(&step->bodies.at[j], seen, text);
    }
}

static void describe_plan(const Plan *plan, Writer *text)
{
    Signature signature = plan_signature(plan);
    writer_format(text, "model      %s\n", printable_name(text->arena, plan->name));
    writer_format(text, "target     sm_%" PRId64 ", %d device%s%s\n", plan->architecture, plan_device_count(plan),
                  plan->extra_devices ? "s" : "", plan->dependent_launch ? ", with dependent launch" : "");
    writer_string(text, "libraries  the CUDA driver");
    list_libraries(&plan->steps, &(Map){.arena = text->arena}, text);
    writer_string(text, "\n");
    list_arrays(text, "arguments", signature.arguments, plan_reads_arguments(plan, text->arena));
    list_arrays(text, "results", signature.results, NULL);
    list_memory(text, plan);
    writer_string(text, "\nplan\n");
    text->depth++;
    plan_print_steps(plan, &plan->steps, text);
}

static bool describe_cubin(const char *path, Writer *text, Diag *diag)
{
    InputFile file;
    Plan plan = {0};
    if (!input_open(&file, path, diag))
        return false;
    Bytes bytes = {file.data, (int64_t)file.size};
    bool ok = (is_cubin(bytes) ||
               diag_error(diag, NO_LOCATION, "'%s' is not a cubin; `hloc compile` makes one of a module", file.name)) &&
              cubin_read(file.name, bytes, &plan, diag);
    if (ok)
        describe_plan(&plan, text);
    arena_release(&plan.arena);
    input_close(&file);
    return ok;
}

bool inspect(const Flags *flags, Diag *diag)
{
    const char *path = flags->modules.at[0];
    Writer text = {.arena = &(Arena){0}};
    bool ok = (is_folder(path) ? describe_dump_folder : describe_cubin)(path, &text, diag) &&
              file_write("-", text.data, text.length, diag);
    arena_release(text.arena);
    return ok;
}
