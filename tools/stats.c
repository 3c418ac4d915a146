#include "tools/stats.h"

#include <jansson.h>

#include "runtime/step.h"
#include "support/file.h"

/* JSON holds only UTF-8, so a name in any other encoding keeps just its ASCII. */
static json_t *name_value(const char *name)
{
    json_t *value = json_string(name);
    if (value)
        return value;
    Arena arena = {0};
    char *copy = arena_string(&arena, name ? name : "");
    for (char *letter = copy; *letter; letter++)
        if (*letter & 0x80)
            *letter = '?';
    value = json_string(copy);
    arena_release(&arena);
    return value;
}

static json_t *launch_value(const Plan *plan, const Step *step, int64_t repeats)
{
    json_t *launch =
        json_pack("{s:o, s:s, s:I, s:I}", "name", name_value(step->name), "kind", step_types[step->kind]->launch_kind,
                  "repeats", (json_int_t)repeats, "bytes", (json_int_t)step->bytes_moved);
    if (step->kind != STEP_KERNEL)
        return launch;
    const Kernel *kernel = &plan->kernels.at[step->kernel];
    json_t *figures = json_pack("{s:I, s:I, s:I, s:I, s:I}", "blocks", (json_int_t)kernel->blocks, "threads",
                                (json_int_t)kernel->threads, "registers", (json_int_t)kernel->registers, "shared_bytes",
                                (json_int_t)kernel->shared_bytes + kernel->dynamic_shared_bytes, "spill_bytes",
                                (json_int_t)kernel->spill_bytes);
    if (json_object_update_new(launch, figures) == 0)
        return launch;
    json_decref(launch);
    return NULL;
}

static bool add_launches(json_t *launches, const Plan *plan, const Steps *steps, int64_t repeats)
{
    for (int i = 0; i < steps->count; i++) {
        const Step *step = &steps->at[i];
        if (step_types[step->kind]->launch_kind &&
            json_array_append_new(launches, launch_value(plan, step, repeats)) != 0)
            return false;
        int64_t inner = repeats;
        if (step->kind == STEP_REPEAT && __builtin_mul_overflow(repeats, step->count, &inner))
            inner = INT64_MAX;
        for (int j = 0; j < step->bodies.count; j++)
            if (!add_launches(launches, plan, &step->bodies.at[j], inner))
                return false;
    }
    return true;
}

static int write_piece(const char *text, size_t size, void *writer)
{
    writer_bytes(writer, text, size);
    return 0;
}

bool stats_write(const Plan *plan, const char *path, Diag *diag)
{
    Writer text = {.arena = &(Arena){0}};
    json_t *stats = json_pack("{s:I, s:[]}", "temp_bytes", (json_int_t)plan->temp_bytes, "launches");
    bool ok = stats && add_launches(json_object_get(stats, "launches"), plan, &plan->steps, 1) &&
              json_dump_callback(stats, write_piece, &text, JSON_INDENT(2)) == 0;
    json_decref(stats);
    writer_string(&text, "\n");
    ok = ok ? file_write(path, text.data, text.length, diag)
            : diag_error(diag, NO_LOCATION, "not enough memory for '%s'", path);
    arena_release(text.arena);
    return ok;
}
