#include "tools/tool.h"

#include <string.h>
#include <sys/wait.h>

#include "api/interpret.h"
#include "ir/text/arguments.h"
#include "ir/text/printers.h"
#include "tools/parts.h"
#include "tools/reduce/shrink.h"
#include "tools/reduce/trial.h"
#include "tools/regress/claims.h"
#include "tools/report/progress.h"

/* Edits often make a loop endless, so a trial gets only so much longer than the first one took. */
static const double patience_factor = 4, patience_seconds = 10, running_patience_seconds = 0.25;

typedef struct {
    Verdict verdict;
    int stage; /* to blame */
} Fault;

typedef struct {
    Arena *arena;
    Trials trials, hasty_trials; /* the second, for candidates, limits the run alone too */
    Diag *diag;
    Verdict wanted; /* of a trial that goes through `last_stage`, or of the user's command */
    int last_stage, instructions, trial_count;
} Job;

static int whole_way(void)
{
    return stage_after_passes(STAGE_RUN);
}

/* An answer that a pass has changed stays changed, so the first such pass is found by halving. */
static bool find_fault(Job *job, const char *text, Fault *fault)
{
    progress_show("compiling, running and interpreting the module");
    if (!try_compiling(&job->trials, text, whole_way(), &fault->verdict, job->diag))
        return false;
    bool differs = fault->verdict.kind == VERDICT_MISMATCH;
    fault->stage = differs ? stage_after_passes(STAGE_GENERATE) : fault->verdict.stage;
    for (int first = 0; differs && first < fault->stage;) {
        int middle = (first + fault->stage) / 2;
        Verdict verdict;
        progress_show("interpreting the module after %s", stage_name(job->arena, middle));
        if (!try_compiling(&job->trials, text, middle, &verdict, job->diag))
            return false;
        if (verdict.kind == VERDICT_MISMATCH)
            fault->stage = middle;
        else
            first = middle + 1;
    }
    return true;
}

static bool still_fails(void *user, Module *module, const char *text)
{
    Job *job = user;
    Verdict verdict;
    progress_show("reducing: %d instructions left, trial %d", job->instructions, ++job->trial_count);
    bool fails =
        !job->diag->error &&
        (job->trials.flags->command ? try_command(&job->trials, text, &verdict, job->diag)
                                    : try_compiling(&job->hasty_trials, text, job->last_stage, &verdict, job->diag)) &&
        verdicts_agree(&verdict, &job->wanted);
    if (fails)
        job->instructions = count_instructions(module);
    return fails;
}

static bool find_first_failure(Job *job, const char *text, const char *name)
{
    Fault fault = {0};
    progress_show("running the command");
    if (job->trials.flags->command ? !try_command(&job->trials, text, &fault.verdict, job->diag)
                                   : !find_fault(job, text, &fault))
        return false;
    job->trials.seconds = patience_seconds + patience_factor * fault.verdict.seconds;
    job->hasty_trials = job->trials;
    job->hasty_trials.running_seconds = running_patience_seconds + patience_factor * fault.verdict.running_seconds;
    job->wanted = fault.verdict;
    job->last_stage = fault.stage;
    return fault.verdict.kind != VERDICT_PASSES ||
           diag_error(job->diag, NO_LOCATION, "there is nothing to reduce: %s '%s'",
                      job->trials.flags->command ? "the command succeeds on"
                                                 : "the interpreter agrees with the compiled",
                      name);
}

/* Trials stop after the pass to blame, which spares them NVRTC. If what they find then passes as a whole, because a
 * later stage undoes the difference, they start again and go the whole way. */
static const char *reduce_text(Job *job, const char *text, Fault *fault)
{
    const char *reduced = shrink(text, still_fails, job, job->arena);
    if (job->diag->error || !find_fault(job, reduced, fault))
        return NULL;
    if (job->trials.flags->command || fault->verdict.kind != VERDICT_PASSES || job->last_stage == whole_way())
        return reduced;
    job->last_stage = whole_way();
    return reduce_text(job, text, fault);
}

static const char *ending_of(Arena *arena, int status)
{
    return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : arena_format(arena, "status %d", WEXITSTATUS(status));
}

static const char *describe(const Job *job, const Fault *fault)
{
    const char *stage = stage_name(job->arena, fault->stage), *message = fault->verdict.message;
    int line = (int)strcspn(message, "\n");
    switch (fault->verdict.kind) {
    case VERDICT_MISMATCH:
        return arena_format(job->arena, "%s changes the answer:%.*s", stage, (int)strcspn(message + line + 1, "\n") - 1,
                            message + line + 2);
    case VERDICT_ERROR: return arena_format(job->arena, "%s fails: %.*s", stage, line, message);
    case VERDICT_CRASH:
        return arena_format(job->arena, "%s crashes (%s)%s%.*s", stage, ending_of(job->arena, fault->verdict.status),
                            line ? ": " : "", line, message);
    default:
        return job->trials.flags->command
                   ? arena_format(job->arena, "the command fails (%s)", ending_of(job->arena, job->wanted.status))
                   : "the fault comes and goes";
    }
}

static const void **bind_inputs(const Job *job, Module *module, const Inputs *inputs, Diag *diag)
{
    Arrays arguments = host_signature(module_signature(module, job->arena), job->arena).arguments;
    return inputs_bind(inputs, arguments, module_reads_arguments(module, job->arena), job->arena, diag);
}

/* Names each parameter's arrays, so that they can be found again when others have gone. With no inputs, they
 * are the first trial's random ones. */
static bool name_arguments(const Job *job, Module *module, const Inputs *inputs, Diag *diag)
{
    if (!interpreter_prepare(module, job->trials.flags->devices, true, diag))
        return false;
    const void **given = inputs ? bind_inputs(job, module, inputs, diag) : NULL;
    Signature signature = trial_signature(module);
    const void **data =
        inputs ? given : (const void **)trial_arguments(&job->trials, signature.arguments, job->arena, diag);
    Tensor *tensors = ARENA_ARRAY(job->arena, Tensor, signature.arguments.count);
    for (int i = signature.arguments.count - 1; data && i >= 0; i--) {
        tensors[i] = (Tensor){signature.arguments.at[i], .data = data[i]};
        *map_string_slot(job->trials.given, tensors[i].array.name) = &tensors[i];
    }
    return data;
}

/* If the module came from a report, takes its FLAGS line, and its INPUT lines unless there is --input. */
static bool take_report(Job *job, const Source *source, Flags *joined, Inputs *inputs)
{
    const Flags *given = job->trials.flags;
    InputFile file = {.name = source->name, .data = source->text, .size = source->length};
    Claims claims;
    if (!is_report(&file) || file_has_parts(&file))
        return true;
    if (!claims_read(&file, given->inputs.count, &claims, &inputs->arena, job->diag))
        return false;
    if (!given->inputs.count)
        inputs->tensors = claims.inputs;
    job->trials.flags = joined;
    return flags_with_report(joined, given, split_words(claims.flags.text, job->arena), claims.flags.location,
                             job->diag);
}

static bool take_inputs(const Job *job, Module *module, Inputs *inputs)
{
    const Flags *flags = job->trials.flags;
    for (int i = 0; i < flags->inputs.count; i++)
        if (!inputs_add(inputs, flags->inputs.at[i], job->diag))
            return false;
    return (!flags->inputs.count && !inputs->tensors.count) || name_arguments(job, module, inputs, job->diag);
}

/* The passes that give the signature may be what fails, so this waits until a trial has been through them. */
static void keep_random_arguments(const Job *job, Module *module)
{
    Diag ignored = {0};
    if (!job->trials.given->count && job->wanted.stage >= stage_after_passes(STAGE_RUN))
        name_arguments(job, module, NULL, &ignored);
    diag_release(&ignored);
}

bool reduce_module(const Flags *flags, Module *module, Writer *test, Diag *diag)
{
    Arena *arena = &module->arena;
    Writer text = {.arena = arena};
    Inputs inputs = {0};
    Flags joined = {0};
    Fault fault;
    Diag repeated = {0};
    int original_count = count_instructions(module);
    Job job = {arena, {flags, .given = &(Map){.arena = arena}}, .diag = diag, .instructions = original_count};
    print_hlo(module, &text);
    /* As printed, since that makes the parameters' names unique. */
    Module *printed = load_module("module", text.data, text.length, NULL, &repeated);
    bool ok = (printed || diag_error(diag, NO_LOCATION, "internal error: the printed module does not read back: %s",
                                     repeated.error)) &&
              take_report(&job, module->entry->location.source, &joined, &inputs) &&
              take_inputs(&job, printed, &inputs) && find_first_failure(&job, text.data, flags->modules.at[0]);
    if (ok)
        keep_random_arguments(&job, printed);
    const char *reduced = ok ? reduce_text(&job, text.data, &fault) : NULL;
    if (reduced) {
        diag_note(diag, NO_LOCATION, "reduced %d instructions to %d in %d trials", original_count, job.instructions,
                  job.trial_count);
        diag_note(diag, NO_LOCATION, "%s", describe(&job, &fault));
        write_report(&job.trials, describe(&job, &fault), reduced, test);
    }
    diag_release(&repeated);
    module_destroy(printed);
    inputs_release(&inputs);
    arena_release(&joined.arena);
    return reduced;
}
