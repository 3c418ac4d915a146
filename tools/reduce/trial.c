#include "tools/reduce/trial.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/cluster.h"
#include "api/interpret.h"
#include "api/platform.h"
#include "support/os/clock.h"
#include "tools/child.h"
#include "tools/interrupt.h"
#include "tools/tensors/compare.h"
#include "tools/tool.h"

/* Memory that the two processes share. */
typedef struct {
    Verdict verdict;
    double running_since; /* or 0 */
} Record;

typedef struct {
    const Trials *trials;
    const char *text, *path;
    int last_stage;
    Record *record;
} Trial;

int stage_after_passes(int stage)
{
    int count = 0;
    while (pipeline[count])
        count++;
    return count + stage;
}

const char *stage_name(Arena *arena, int stage)
{
    static const char *const names[] = {"code generation", "the run", "the interpreter"};
    if (stage >= stage_after_passes(0))
        return names[stage - stage_after_passes(0)];
    int earlier = 0;
    for (int i = 0; i < stage; i++)
        earlier += pipeline[i] == pipeline[stage];
    return earlier ? arena_format(arena, "run %d of the pass '%s'", earlier + 1, pipeline[stage]->name)
                   : arena_format(arena, "the pass '%s'", pipeline[stage]->name);
}

Signature trial_signature(Module *module)
{
    for (int i = 0; i < module->entry->parameters.count; i++) {
        Instr *parameter = module->entry->parameters.at[i];
        parameter->annotations = annotation_set(module, parameter->annotations, "metadata", NULL);
    }
    return host_signature(module_signature(module, &module->arena), &module->arena);
}

void **trial_arguments(const Trials *trials, Arrays parameters, Arena *arena, Diag *diag)
{
    void **data = values_allocate(parameters, arena, diag);
    const Tensor *given = NULL;
    uint64_t seed = 0;
    for (int i = 0; data && i < parameters.count; i++) {
        const Array *array = &parameters.at[i];
        bool is_next_leaf = i && strcmp(array->name, array[-1].name) == 0;
        given = !is_next_leaf ? map_get_string(trials->given, array->name) : given ? given + 1 : NULL;
        seed = is_next_leaf ? seed + 1 : hash_bytes(0, array->name, strlen(array->name));
        if (given && array_bytes(array) && array_bytes(array) <= array_bytes(&given->array))
            memcpy(data[i], given->data, (size_t)array_bytes(array));
        else if (trials->given->count)
            values_randomize((Arrays){array, 1}, &data[i], seed);
    }
    if (data && !trials->given->count)
        values_randomize(parameters, data, 0);
    return data;
}

/* The child. It ends with the trial, so it frees nothing. */

static void start_running(const Trial *trial, int stage)
{
    trial->record->verdict.stage = stage_after_passes(stage);
    if (trial->record->running_since != 0)
        return;
    trial->record->running_since = clock_seconds();
    if (trial->trials->running_seconds != 0)
        child_stop_after(trial->trials->running_seconds);
}

static bool run_plan(const Trial *trial, const Module *module, const Target *target, const CompileOptions *options,
                     const void *const *arguments, void *const *results, Diag *diag)
{
    Plan plan = {0};
    Cluster cluster;
    ClusterOptions seating = {.timeout = trial->trials->flags->timeout, .seed = trial->trials->flags->seed};
    const char *source;
    trial->record->verdict.stage = stage_after_passes(STAGE_GENERATE);
    if (!generate_plan(module, options, &plan, &source, diag) || !backend_assemble(&plan, source, diag))
        return false;
    start_running(trial, STAGE_RUN);
    return target_prepare(target, &plan, diag) && cluster_open(&cluster, &target->platform, &plan, seating, diag) &&
           cluster_run(&cluster, arguments, results, diag);
}

static bool interpret_so_far(Module *module, const Flags *flags, const void *const *arguments, void *const *results,
                             Diag *diag)
{
    return ((module->properties & IR_PER_DEVICE) || interpreter_prepare(module, flags->devices, true, diag)) &&
           interpret_module(module, (RandomState){.seed = flags->seed}, arguments, results, diag);
}

static bool compile_and_compare(const Trial *trial, Diag *diag)
{
    const Flags *flags = trial->trials->flags;
    bool runs = trial->last_stage >= stage_after_passes(STAGE_GENERATE);
    Arena arena = {0};
    Target target;
    Module *module = load_module("module", trial->text, strlen(trial->text), NULL, diag);
    Module *reference = load_module("module", trial->text, strlen(trial->text), NULL, diag);
    if (!module || !reference || !target_choose(&target, (PlatformKind)flags->platform, diag))
        return false;
    CompileOptions options = tool_options(flags, target.gpu);
    options.verify_each = true;
    for (int stage = 0; stage <= trial->last_stage && pipeline[stage]; stage++) {
        trial->record->verdict.stage = stage;
        if (!run_passes(module, pipeline[stage]->name, &options, diag))
            return false;
    }
    if (!interpreter_prepare(reference, flags->devices, true, diag))
        return false;
    Signature signature = trial_signature(reference);
    const void *const *arguments =
        (const void *const *)trial_arguments(trial->trials, signature.arguments, &arena, diag);
    void **got = values_allocate(signature.results, &arena, diag);
    void **want = values_allocate(signature.results, &arena, diag);
    if (!arguments || !got || !want || (runs && !run_plan(trial, module, &target, &options, arguments, got, diag)))
        return false;
    start_running(trial, STAGE_INTERPRET);
    if ((!runs && !interpret_so_far(module, flags, arguments, got, diag)) ||
        !interpret_module(reference, (RandomState){.seed = flags->seed}, arguments, want, diag))
        return false;
    if (!compare_results(signature.results, got, want, flags_tolerance(flags, reference), "the interpreter's", diag))
        trial->record->verdict.kind = VERDICT_MISMATCH;
    return true;
}

static int be_compiler(const void *user)
{
    const Trial *trial = user;
    Diag diag = {0};
    if (!compile_and_compare(trial, &diag))
        trial->record->verdict.kind = VERDICT_ERROR;
    const char *cause = diag.error ? strstr(diag.error, "error: ") + strlen("error: ") : "";
    bool has_excerpt = diag.error && cause != diag.error + strlen("error: ");
    snprintf(trial->record->verdict.message, sizeof trial->record->verdict.message, "%.*s",
             (int)(has_excerpt ? strcspn(cause, "\n") : strlen(cause)), cause);
    return EXIT_SUCCESS;
}

static int be_command(const void *user)
{
    const Trial *trial = user;
    return child_become((const char *[]){"/bin/sh", "-c", trial->trials->flags->command, "sh", trial->path, NULL},
                        open(trial->path, O_RDONLY));
}

/* The parent. */

static bool hold_trial(Trial trial, int (*work)(const void *), Verdict *verdict, Diag *diag)
{
    FILE *log = tmpfile();
    int status = 0;
    double start = clock_seconds();
    trial.record = mmap(NULL, sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool ok = (log && trial.record != MAP_FAILED && child_run(work, &trial, trial.trials->seconds, log, &status)) ||
              diag_error(diag, NO_LOCATION, "cannot start a process for a trial: %s", strerror(errno));
    Record record = ok ? *trial.record : (Record){0};
    *verdict = record.verdict;
    verdict->seconds = clock_seconds() - start;
    verdict->running_seconds = record.running_since != 0 ? clock_seconds() - record.running_since : 0;
    if (status) {
        verdict->kind = child_was_late(status) ? VERDICT_SLOW : work == be_command ? VERDICT_COMMAND : VERDICT_CRASH;
        verdict->status = status;
        if (fseek(log, 0, SEEK_SET) != 0 || !fgets(verdict->message, sizeof verdict->message, log))
            *verdict->message = '\0';
    }
    if (trial.record != MAP_FAILED)
        munmap(trial.record, sizeof(Record));
    if (log)
        fclose(log);
    return ok;
}

bool try_compiling(const Trials *trials, const char *text, int last_stage, Verdict *verdict, Diag *diag)
{
    return hold_trial((Trial){trials, text, .last_stage = last_stage}, be_compiler, verdict, diag);
}

bool try_command(const Trials *trials, const char *text, Verdict *verdict, Diag *diag)
{
    Arena arena = {0};
    const char *folder = getenv("TMPDIR");
    char *path = arena_format(&arena, "%s/hloc-reduce-XXXXXX.hlo", folder && *folder ? folder : "/tmp");
    interrupt_removes(path);
    int descriptor = mkstemps(path, strlen(".hlo"));
    bool ok = descriptor >= 0 || diag_error(diag, NO_LOCATION, "cannot write '%s': %s", path, strerror(errno));
    if (ok) {
        close(descriptor);
        ok = file_write(path, text, strlen(text), diag) &&
             hold_trial((Trial){trials, text, .path = path}, be_command, verdict, diag);
        unlink(path);
    }
    temporary_forget(path);
    arena_release(&arena);
    return ok && (!WIFEXITED(verdict->status) || WEXITSTATUS(verdict->status) != COMMAND_NOT_FOUND ||
                  diag_error(diag, NO_LOCATION, "the shell cannot run the command: %.*s",
                             (int)strcspn(verdict->message, "\n"), verdict->message));
}

/* The next letter of the first line that is not in a quoted name or in a word with a digit, or 0. */
static char next_letter(const char **text)
{
    for (const char *at = *text; *at && *at != '\n'; at++) {
        size_t word = strcspn(at, " \n");
        if (strcspn(at, "0123456789'") < word)
            at += word - 1;
        else if (isalpha((unsigned char)*at))
            return *(*text = at + 1, at);
    }
    return 0;
}

bool verdicts_agree(const Verdict *a, const Verdict *b)
{
    if (a->kind != b->kind || a->stage != b->stage || a->status != b->status)
        return false;
    const char *first = a->message, *second = b->message;
    for (char letter = 1; letter && a->kind != VERDICT_COMMAND;)
        if ((letter = next_letter(&first)) != next_letter(&second))
            return false;
    return true;
}
