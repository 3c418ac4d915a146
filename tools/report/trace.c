#include "tools/report/report.h"

#include "runtime/plan/step_type.h"

static json_t *title(const char *of, const char *text)
{
    return json_pack("{s:s, s:s, s:i, s:i, s:{s:o}}", "ph", "M", "name", of, "pid", 1, "tid", 1, "args", "name",
                     json_text(text));
}

static json_t *slice(const Plan *plan, const StepProfile *row, double start, double microseconds)
{
    Arena arena = {0};
    const Step *step = row->step;
    json_t *name = json_text(step_label(plan, step, &arena));
    arena_release(&arena);
    return json_pack("{s:s, s:o, s:s, s:i, s:i, s:f, s:f, s:{s:o, s:o, s:o, s:I, s:f}}", "ph", "X", "name", name, "cat",
                     step_type(step)->launch_kind, "pid", 1, "tid", 1, "ts", start, "dur", microseconds, "args",
                     "instruction", json_text(step->name), "scope", json_text(step->scope), "source",
                     json_text(step->source), "runs", (json_int_t)row->runs, "bytes",
                     (double)row->runs * (double)step->bytes_moved);
}

static json_t *counters(const Counters *counts, double start)
{
    return json_pack("{s:s, s:s, s:i, s:f, s:{s:I, s:I, s:I}}", "ph", "C", "name", "simulated", "pid", 1, "ts", start,
                     "args", "instructions", (json_int_t)counts->thread_instructions, "sectors",
                     (json_int_t)counts->sectors, "bank conflicts", (json_int_t)counts->bank_conflicts);
}

bool trace_write(const Plan *plan, Profile profile, const char *gpu, const char *path, Diag *diag)
{
    json_t *events = json_pack("[o, o]", title("process_name", gpu ? gpu : "simulator: no GPU was timed"),
                               title("thread_name", gpu ? "launches, each summed over the run"
                                                        : "launches in order: their widths are not times"));
    double start = 0;
    bool ok = events;
    for (int i = 0; i < profile.count && ok; i++) {
        const StepProfile *row = profile.at[i];
        double width = gpu ? row->milliseconds * 1e3 : 1;
        if (!row->runs)
            continue;
        ok = json_array_append_new(events, slice(plan, row, start, width)) == 0 &&
             (gpu || json_array_append_new(events, counters(&row->counters, start)) == 0);
        start += width;
    }
    ok = ok && (gpu || json_array_append_new(events, counters(&(Counters){0}, start)) == 0);
    ok = json_write(ok ? json_pack("{s:O}", "traceEvents", events) : NULL, path, diag);
    json_decref(events);
    return ok;
}
