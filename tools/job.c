#include "tools/job.h"

#include <inttypes.h>

#include "api/interpret.h"
#include "ir/text/arguments.h"
#include "runtime/plan/cubin.h"
#include "tools/interrupt.h"
#include "tools/regress/claims.h"
#include "tools/report/progress.h"
#include "tools/report/report.h"
#include "tools/tensors/compare.h"
#include "tools/tool.h"

typedef struct {
    const Flags *flags;
    const Target *target;
    const Inputs *inputs, *saved;
    Ranks ranks;
    FILE *report; /* standard output, unless the results go there */

    Arena arena;
    InputFile file;
    Claims claims;
    Module *interpreted; /* as the platform or the reference, else NULL */
    Plan plan;
    Cluster cluster;
    Signature signature;
    void **random; /* the arguments, when there is no --input */
    const void *const *arguments;
    void **results, **expected, **saved_results;
    bool *is_checked; /* for each result, whether any iteration compared a value in it */
} Job;

static bool is_interpreted(const Job *job)
{
    return job->target->kind == PLATFORM_INTERPRETER;
}

/* A module that leaves its count open takes the launcher's. */
static int device_count(const Job *job)
{
    return job->flags->devices || !job->flags->rendezvous ? job->flags->devices : job->ranks.size;
}

static bool load_for_interpreter(Job *job, Diag *diag)
{
    job->interpreted = tool_load(job->flags, &job->file, job->inputs, diag);
    if (!job->interpreted || !interpreter_prepare(job->interpreted, device_count(job), !is_interpreted(job), diag))
        return false;
    job->signature = host_signature(module_signature(job->interpreted, &job->arena), &job->arena);
    return true;
}

static bool compile(Job *job, Diag *diag)
{
    Module *module = tool_load(job->flags, &job->file, job->inputs, diag);
    if (!module)
        return false;
    CompileOptions options = tool_options(job->flags, job->target->gpu);
    options.device_count = device_count(job);
    const char *source;
    bool ok = tool_optimize(job->flags, module, NULL, options, diag);
    /* Ranks that each tuned could choose differently, and then round differently what has to be equal on all. */
    if (ok && job->target->kind == PLATFORM_CUDA && !job->flags->rendezvous)
        tool_tune(job->flags, module, &options);
    ok = ok && tool_generate(job->flags, module, options, &job->plan, &source, diag);
    module_destroy(module);
    return ok && tool_assemble(job->flags, &job->plan, source, diag);
}

/* The reference gets a module of its own, which no pass has changed. Its warnings would only repeat the first. */
static bool load_reference(Job *job, Diag *diag)
{
    Writer remarks = diag->remarks;
    diag->remarks = (Writer){0};
    bool ok = load_for_interpreter(job, diag);
    diag->remarks = remarks;
    return ok;
}

static bool load(Job *job, Diag *diag)
{
    const Flags *flags = job->flags;
    Bytes bytes = {job->file.data, (int64_t)job->file.size};
    if (is_cubin(bytes) && (is_interpreted(job) || flags->use_reference))
        return diag_error(diag, NO_LOCATION,
                          "the interpreter cannot run '%s', which is compiled: give it the module's text",
                          job->file.name);
    if (is_interpreted(job))
        return load_for_interpreter(job, diag);
    if (is_cubin(bytes) && flags->compile_flag)
        diag_note(diag, NO_LOCATION, "%s has no effect on '%s', which is already compiled", flags->compile_flag,
                  job->file.name);
    bool ok = (is_cubin(bytes) ? cubin_read(job->file.name, bytes, &job->plan, diag) : compile(job, diag)) &&
              (!flags->use_reference || load_reference(job, diag));
    job->signature = host_signature(plan_signature(&job->plan), &job->arena);
    return ok;
}

static bool allocate(Job *job, Arrays arrays, void ***data, Diag *diag)
{
    *data = values_allocate(arrays, &job->arena, diag);
    return *data;
}

static bool open_devices(Job *job, Diag *diag)
{
    ClusterOptions options = {job->flags->timeout, job->flags->rendezvous, job->ranks, job->flags->seed};
    if (!options.rendezvous && job->ranks.size > 1 && job->plan.extra_devices)
        diag_note(diag, NO_LOCATION, "this process drives all %d devices; with --rendezvous, each rank would drive one",
                  plan_device_count(&job->plan));
    if (!target_prepare(job->target, &job->plan, diag))
        return false;
    const char *own_file = options.rendezvous ? rank_file(&job->arena, options.rendezvous, job->ranks.rank) : NULL;
    interrupt_removes(own_file);
    bool ok = cluster_open(&job->cluster, &job->target->platform, &job->plan, options, diag);
    temporary_forget(own_file);
    return ok;
}

static bool has_given_arguments(const Job *job)
{
    return job->flags->inputs.count || job->claims.inputs.count || job->claims.results.count;
}

static bool bind_saved_results(Job *job, Diag *diag)
{
    if (!has_given_arguments(job) && job->signature.arguments.count)
        return diag_error(diag, NO_LOCATION, "--expected needs --input, with the arguments that gave those results");
    if (!job->saved->tensors.count)
        return diag_error(diag, NO_LOCATION, "--expected gives no arrays");
    return (job->saved_results = inputs_as_results(job->saved, job->signature.results, &job->arena, diag));
}

/* In the order that gives the most useful error first: wrong arguments, then a full GPU, then a full host. */
static bool prepare(Job *job, Diag *diag)
{
    if (is_safetensors_path(job->flags->output) && !safetensors_can_hold(job->signature.results, diag))
        return false;
    progress_show("loading");
    if (job->saved->files.count && !bind_saved_results(job, diag))
        return false;
    if (has_given_arguments(job)) {
        const bool *is_read = is_interpreted(job) ? module_reads_arguments(job->interpreted, &job->arena)
                                                  : plan_reads_arguments(&job->plan, &job->arena);
        job->arguments = inputs_bind(job->inputs, job->signature.arguments, is_read, &job->arena, diag);
        if (!job->arguments)
            return false;
    }
    if (!is_interpreted(job) && !open_devices(job, diag))
        return false;
    if (!job->arguments) {
        if (!allocate(job, job->signature.arguments, &job->random, diag))
            return false;
        job->arguments = (const void *const *)job->random;
    }
    return allocate(job, job->signature.results, &job->results, diag) &&
           (!job->flags->use_reference || allocate(job, job->signature.results, &job->expected, diag));
}

/* Under a launcher, the devices have taken rank 0's seed. */
static RandomState random_state(const Job *job, int iteration)
{
    return (RandomState){is_interpreted(job) ? job->flags->seed : job->cluster.seed, (uint64_t)iteration};
}

static bool check_results(Job *job, RandomState random, Diag *diag)
{
    Tolerance tolerance = flags_tolerance(job->flags, job->interpreted);
    progress_show("running the interpreter");
    bool ok = interpret_module(job->interpreted, random, job->arguments, job->expected, diag);
    progress_hide();
    Arrays results = job->signature.results;
    for (int i = 0; ok && i < results.count; i++)
        job->is_checked[i] = job->is_checked[i] || comparison_checks(&results.at[i], job->expected[i], tolerance);
    ok = ok && compare_results(results, job->results, job->expected, tolerance, "the interpreter's", diag);
    if (!ok && module_draws(job->interpreted))
        diag_note(diag, NO_LOCATION, "--seed=%" PRIu64 " makes rng draw the same numbers again", random.seed);
    return ok;
}

static bool check_saved_results(Job *job, Diag *diag)
{
    Arrays results = job->signature.results;
    Tolerance tolerance = is_interpreted(job)
                              ? flags_tolerance(job->flags, job->interpreted)
                              : flags_amend_tolerance(job->flags, (Tolerance){.floor = job->plan.tolerance});
    bool *is_checked = ARENA_ARRAY(&job->arena, bool, results.count);
    Array *compared = arena_copy(&job->arena, results.at, sizeof(Array) * (size_t)results.count);
    for (int i = 0; i < results.count; i++) {
        is_checked[i] = job->saved_results[i] && comparison_checks(&results.at[i], job->saved_results[i], tolerance);
        compared[i].dims = job->saved_results[i] ? compared[i].dims : DIMS(0);
    }
    if (!compare_results(results, job->results, job->saved_results, tolerance, "the expected", diag) ||
        !require_checked((Arrays){compared, results.count}, is_checked, tolerance, "--expected", diag))
        return false;
    fputs("the results match the expected\n", job->report);
    return true;
}

static bool steps_read_arguments(const Steps *steps)
{
    for (const Step *step = steps->at; steps->count && step < steps->at + steps->count; step++) {
        for (int i = 0; i < step->buffers.count; i++)
            if (step->buffers.at[i].space == SPACE_ARGUMENT && step->buffers.at[i].access & ACCESS_READ)
                return true;
        for (int i = 0; i < step->bodies.count; i++)
            if (steps_read_arguments(&step->bodies.at[i]))
                return true;
    }
    return false;
}

static bool check_claims(const Job *job, Diag *diag)
{
    const Claims *claims = &job->claims;
    const char *platform = platform_names[job->target->kind].title;
    if (claims->error.text)
        return diag_error(diag, claims->error.location, "%s should refuse the module with this error", platform);
    if (!claims->results.count)
        return true;
    if (!claims_check_results(claims, job->signature.results, job->results, platform, diag))
        return false;
    if (!is_interpreted(job) && !claims->folding.text && !steps_read_arguments(&job->plan.steps))
        diag_warning(diag, NO_LOCATION, FOLDED_AWAY ", as no launch reads an argument: make its data INPUTs");
    fputs("the results match the report's\n", job->report);
    return true;
}

static bool run_once(Job *job, int iteration, Diag *diag)
{
    const Flags *flags = job->flags;
    RandomState random = random_state(job, iteration);
    if (job->random)
        values_randomize(job->signature.arguments, job->random, (uint64_t)iteration);
    if (flags->print_literals)
        values_print(job->report, false, job->signature.arguments, job->arguments, true);
    progress_show("running (%d of %d)", iteration + 1, flags->iterations);
    if (!(is_interpreted(job) ? interpret_module(job->interpreted, random, job->arguments, job->results, diag)
                              : cluster_run(&job->cluster, job->arguments, job->results, diag)))
        return false;
    progress_hide();
    if (flags->print_literals || (!flags->output && iteration == flags->iterations - 1))
        values_print(job->report, true, job->signature.results, (const void *const *)job->results,
                     flags->print_literals);
    return !flags->use_reference || check_results(job, random, diag);
}

static bool run(Job *job, Diag *diag)
{
    const Flags *flags = job->flags;
    tool_report(diag);
    job->is_checked = ARENA_ARRAY(&job->arena, bool, job->signature.results.count);
    for (int i = 0; i < flags->iterations; i++)
        if (!run_once(job, i, diag))
            return false;
    if (!check_claims(job, diag) || (job->saved_results && !check_saved_results(job, diag)))
        return false;
    if (flags->use_reference && !require_checked(job->signature.results, job->is_checked,
                                                 flags_tolerance(flags, job->interpreted), "the interpreter", diag))
        return false;
    if (flags->use_reference)
        fputs("the results match the interpreter's\n", job->report);
    return (!flags->benchmark || print_benchmark(job->report, &job->cluster, job->arguments, diag)) &&
           (!flags->profile || print_profile(job->report, flags->trace, &job->cluster, job->arguments, diag));
}

/* The results under the keys that they have in --output. */
static Arrays keyed_results(Job *job)
{
    Arrays results = job->signature.results;
    Array *keyed = arena_copy(&job->arena, results.at, sizeof(Array) * (size_t)results.count);
    for (int i = 0; i < results.count; i++)
        if (!job->flags->output_names || !is_fit_for_key(keyed[i].name))
            keyed[i].name = arena_format(&job->arena, "out_%d", i);
    return (Arrays){keyed, results.count};
}

/* The output is committed last, once nothing else can fail. */
static bool run_job(Job *job, Diag *diag)
{
    const Flags *flags = job->flags;
    OutputFile output = {0};
    bool ok = load(job, diag) && prepare(job, diag) && run(job, diag);
    ok &= cluster_close(&job->cluster, diag);
    ok = ok && input_check_unchanged(&job->file, diag) && inputs_check_unchanged(job->inputs, diag) &&
         inputs_check_unchanged(job->saved, diag);
    if (ok && flags->output && (ok = output_open(&output, flags->output, diag))) {
        if (is_safetensors_path(flags->output))
            safetensors_write(&output, keyed_results(job), job->results);
        else
            npz_write(&output, keyed_results(job), job->results, flags->compress);
        ok = output_flush(&output, diag);
    }
    ok = ok && (!flags->stats || stats_write(&job->plan, flags->stats, diag)) &&
         (!flags->output || output_commit(&output, diag));
    output_discard(&output);
    if (job->interpreted)
        module_destroy(job->interpreted);
    arena_release(&job->plan.arena);
    return ok;
}

/* --input takes the place of the report's values. */
static bool run_reported(Job *job, Flags *flags, Inputs *reported, Diag *diag)
{
    Claims *claims = &job->claims;
    bool has_inputs = job->flags->inputs.count;
    bool ok = claims_read(&job->file, has_inputs, claims, &job->arena, diag) &&
              flags_with_report(flags, job->flags, split_words(claims->flags.text, &job->arena), claims->flags.location,
                                diag);
    if (ok && has_inputs && claims->results.count)
        diag_note(diag, NO_LOCATION, "with --input, the report's INPUT and EXPECT lines do not apply");
    if (has_inputs)
        claims->results.count = 0;
    reported->tensors = claims->inputs;
    job->inputs = has_inputs ? job->inputs : reported;
    job->flags = flags;
    if (is_interpreted(job))
        flags->benchmark = flags->profile = flags->use_reference = false;
    return ok && run_job(job, diag);
}

bool job_run(const Setup *setup, const InputFile *file, bool is_in_report, Diag *diag)
{
    Job job = {setup->flags, setup->target, setup->inputs, setup->saved, setup->ranks, setup->report, .file = *file};
    Flags flags = {0};
    Inputs reported = {0};
    bool ok = is_in_report ? run_reported(&job, &flags, &reported, diag) : run_job(&job, diag);
    arena_release(&flags.arena);
    arena_release(&job.arena);
    return ok;
}
