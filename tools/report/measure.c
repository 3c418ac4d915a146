#include "tools/report/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/plan/step_type.h"
#include "support/integer.h"
#include "support/map.h"
#include "tools/report/progress.h"

enum { FEWEST_RUNS = 5, MOST_RUNS = 1000, BUDGET_MILLISECONDS = 1000, SECTOR_BYTES = 32, WIDEST_NAME = 48 };

static int compare_times(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* The first run here captures the graphs, so it is not counted. */
bool print_benchmark(FILE *stream, Cluster *cluster, const void *const *arguments, Diag *diag)
{
    bool is_simulated = cluster->platform->monitor;
    float times[MOST_RUNS], total = 0;
    int count = 0;
    progress_show("timing");
    if (!cluster_time(cluster, arguments, &times[0], diag))
        return false;
    for (; count < FEWEST_RUNS || (!is_simulated && count < MOST_RUNS && total < BUDGET_MILLISECONDS);
         total += times[count++])
        if (!cluster_time(cluster, arguments, &times[count], diag))
            return false;
    progress_hide();
    qsort(times, (size_t)count, sizeof *times, compare_times);
    fprintf(stream, "median %.4f ms over %d runs (fastest %.4f, slowest %.4f) on %s\n",
            (times[count / 2] + times[(count - 1) / 2]) / 2, count, times[0], times[count - 1],
            is_simulated ? "the simulator: this is no GPU timing" : cluster->sessions[0].device.name);
    return true;
}

static void print_times(FILE *stream, double milliseconds, double bytes)
{
    fprintf(stream, " %12.1f %9.1f", milliseconds * 1e3, milliseconds > 0 ? bytes / milliseconds / 1e6 : 0);
}

/* Only kernels have counters. Returns how many columns it filled. */
static int print_counters(FILE *stream, const Counters *counters)
{
    uint64_t moved = 0;
    for (int i = 0; i < COUNT_OF(counters->bytes_by_width); i++)
        moved += counters->bytes_by_width[i];
    if (!counters->thread_instructions)
        return 0;
    int columns = fprintf(stream, " %14" PRIu64, counters->thread_instructions);
    for (int i = COUNT_OF(counters->bytes_by_width) - 1; i >= 0; i--)
        columns += fprintf(stream, " %3.0f%%", moved ? 100 * (double)counters->bytes_by_width[i] / (double)moved : 0);
    double needed = (double)counters->needed_bytes / SECTOR_BYTES;
    return columns + fprintf(stream, " %14.2f %14" PRIu64, needed > 0 ? (double)counters->sectors / needed : 1,
                             counters->bank_conflicts);
}

static const char *name_of(const StepProfile *row)
{
    return row->step->name ? row->step->name : "";
}

/* Sums over launches. */
typedef struct {
    const char *source;
    int64_t runs;
    double bytes, milliseconds;
    double cost; /* its time, or on the simulator its bytes */
} Total;

static void add_row(Total *total, const StepProfile *row, bool is_simulated)
{
    total->runs += row->runs;
    total->bytes += (double)row->runs * (double)row->step->bytes_moved;
    total->milliseconds += row->milliseconds;
    total->cost = is_simulated ? total->bytes : total->milliseconds;
}

static void print_launches(FILE *stream, const Plan *plan, Profile profile, bool is_simulated, Arena *arena)
{
    static const char counter_headings[] = "   instructions  16B   8B   4B   2B   1B sectors/needed bank-conflicts";
    int width = (int)strlen("launch");
    for (int i = 0; i < profile.count; i++)
        width = (int)max_of(width, min_of((int64_t)strlen(name_of(profile.at[i])), WIDEST_NAME));
    fprintf(stream, "%-*s %-7s %7s %14s%s  what\n", width, "launch", "kind", "runs", "bytes",
            is_simulated ? counter_headings : " microseconds      GB/s");
    Total total = {0};
    for (int i = 0; i < profile.count; i++) {
        const StepProfile *row = profile.at[i];
        Total own = {0};
        add_row(&own, row, is_simulated);
        add_row(&total, row, is_simulated);
        fprintf(stream, "%-*s %-7s %7" PRId64 " %14.0f", width, name_of(row), step_type(row->step)->launch_kind,
                row->runs, own.bytes);
        if (is_simulated)
            fprintf(stream, "%*s",
                    (int)max_of((int)strlen(counter_headings) - print_counters(stream, &row->counters), 0), "");
        else
            print_times(stream, own.milliseconds, own.bytes);
        const char *config = row->step->config ? row->step->config : "";
        fprintf(stream, "  %s%s%s\n", step_label(plan, row->step, arena), *config ? "  config=" : "", config);
    }
    fprintf(stream, "%-*s %-7s %7" PRId64 " %14.0f", width, "total", "", total.runs, total.bytes);
    if (!is_simulated)
        print_times(stream, total.milliseconds, total.bytes);
    fputs(plan->dependent_launch ? "\nthe plan uses dependent launch, so a real run overlaps these\n" : "\n", stream);
}

/* The costliest first. */
static int compare_totals(const void *first, const void *second)
{
    const Total *a = first, *b = second;
    return a->cost != b->cost ? (a->cost < b->cost) - (a->cost > b->cost) : strcmp(a->source, b->source);
}

static void print_source_lines(FILE *stream, Profile profile, bool is_simulated, Arena *arena)
{
    static const char unknown[] = "(unknown)";
    Total *lines = ARENA_ARRAY(arena, Total, profile.count), all = {0};
    Map by_source = {.arena = arena};
    int count = 0, width = (int)strlen("source line");
    for (int i = 0; i < profile.count; i++) {
        const Step *step = profile.at[i]->step;
        const char *source = step->source && *step->source ? printable_name(arena, step->source) : unknown;
        void **line = map_string_slot(&by_source, source);
        if (!*line)
            lines[count].source = source, *line = &lines[count++];
        add_row(*line, profile.at[i], is_simulated);
        add_row(&all, profile.at[i], is_simulated);

        width = (int)max_of(width, min_of((int64_t)strlen(source), WIDEST_NAME));
    }
    if (!count || (count == 1 && lines->source == unknown))
        return;
    qsort(lines, (size_t)count, sizeof *lines, compare_totals);
    fprintf(stream, "\n%-*s %7s %14s%s  share of %s\n", width, "source line", "runs", "bytes",
            is_simulated ? "" : " microseconds      GB/s", is_simulated ? "bytes" : "time");
    for (const Total *line = lines; line < lines + count; line++) {
        fprintf(stream, "%-*s %7" PRId64 " %14.0f", width, line->source, line->runs, line->bytes);
        if (!is_simulated)
            print_times(stream, line->milliseconds, line->bytes);
        fprintf(stream, " %5.1f%%\n", all.cost > 0 ? 100 * line->cost / all.cost : 0);
    }
}

bool print_profile(FILE *stream, const char *trace, Cluster *cluster, const void *const *arguments, Diag *diag)
{
    bool is_simulated = cluster->platform->monitor;
    Profile profile;
    progress_show("profiling");
    if (!cluster_profile(cluster, arguments, &profile, diag))
        return false;
    progress_hide();
    Arena arena = {0};
    print_launches(stream, cluster->plan, profile, is_simulated, &arena);
    print_source_lines(stream, profile, is_simulated, &arena);
    arena_release(&arena);
    return !trace ||
           trace_write(cluster->plan, profile, is_simulated ? NULL : cluster->sessions[0].device.name, trace, diag);
}
