/* The order of the passes, and the manager that runs them and checks what each one requires. */
#include <string.h>

#include "ir/analysis/tolerance.h"
#include "ir/analysis/verifier.h"
#include "passes/pass.h"

static bool run_verifier(PassContext *context)
{
    return verify_module(context->module, context->diag);
}

const Pass pass_verify = {
    .name = "verify",
    .summary = "check the module, and every property that passes have claimed",
    .run = run_verifier,
};

/* A row `X(name)` stands for the `const Pass pass_name` of that pass's own file. */
/* clang-format off */
#define PIPELINE(X) \
    /* Read. A library call becomes ops that may hold calls, and rng must still see the devices' regions. */ \
    X(read_dumps) \
    X(expand_solvers) \
    X(inline) \
    X(expand_rng) \
    X(lower_regions) \
    /* Expansions make loops with tuples and empty arrays, so those go after them. */ \
    X(expand) \
    X(small_solvers) \
    X(flatten_tuples) \
    X(emulate_types) \
    X(remove_empty_arrays) \
    /* Clean. Layouts and collectives are spelled out as transposes, which the second simplify merges. */ \
    X(simplify) \
    X(bf16_normalization) \
    X(assign_layouts) \
    X(legalize_collectives) \
    X(simplify) \
    /* Lower. The first two take convolutions and thin dots whole, before they become dots and reductions. */ \
    X(cudnn_calls) \
    X(batch_scanned_dots) \
    X(lower) \
    X(simplify) \
    X(reduction_layout_normalization) \
    X(count_loops) \
    /* This moves work between loops, which changes how many readers a value has. */ \
    X(recompute_scores) \
    /* Equal values are now merged for good, and none has been copied yet, so each one's readers can be counted. */ \
    X(grant_precision) \
    /* Patterns. Attention comes before its dots are padded, and padding before the hoisting that takes it out of loops.
     * What cuBLASLt's epilogues take would be hidden from the loop passes, and lost to it after fusion. */ \
    X(fuse_attention) \
    X(thin_dots) \
    X(pad_dots) \
    X(hoist_invariants) \
    X(fuse_loops) \
    X(cublaslt_calls) \
    X(cufft_calls) \
    X(cusolver_calls) \
    /* Fuse all that is left. Kernels are kept apart where they could overlap a collective, so those are settled first. */ \
    X(combine_collectives) \
    X(fusion) \
    X(asynchronous_collectives) \
    /* Memory. Which copies are needed depends on the order, and the buffers depend on both. */ \
    X(schedule) \
    X(alternate_buffers) \
    X(verify) \
    X(insert_copies) \
    X(assign_buffers)

#define DECLARE(name) extern const Pass pass_##name;
#define LIST(name) &pass_##name,
PIPELINE(DECLARE)
const Pass *const pipeline[] = {PIPELINE(LIST) NULL};
/* clang-format on */

enum { PIPELINE_LENGTH = COUNT_OF(pipeline) - 1 };

static bool is_called(const char *own, const char *name, size_t length)
{
    return own && strlen(own) == length && !memcmp(own, name, length);
}

bool pass_is_called(const Pass *pass, const char *name, size_t length)
{
    return is_called(pass->name, name, length) || is_called(pass->group, name, length);
}

/* Takes the next name off a comma-separated list, and sets `named` at every position of each pass that has it. */
static bool take_name(const char **names, bool named[PIPELINE_LENGTH], Diag *diag)
{
    const char *name = *names;
    size_t length = strcspn(name, ",");
    *names += length + (name[length] == ',');
    bool is_known = false;
    for (int i = 0; i < PIPELINE_LENGTH; i++)
        if (pass_is_called(pipeline[i], name, length))
            is_known = named[i] = true;
    return is_known ||
           diag_error(diag, NO_LOCATION, "unknown pass '%.*s'; 'hloc opt --list-passes' lists them", (int)length, name);
}

static bool mark_named(const char *names, bool named[PIPELINE_LENGTH], Diag *diag)
{
    while (names && *names)
        if (!take_name(&names, named, diag))
            return false;
    return true;
}

bool require_properties(const Module *module, unsigned properties, const char *who, Diag *diag)
{
    for (int i = 0; i < PIPELINE_LENGTH; i++)
        if (pipeline[i]->establishes & properties & ~module->properties)
            return diag_error(diag, NO_LOCATION, "the pass '%s' must run before %s", pipeline[i]->name, who);
    return !(properties & ~module->properties) || diag_error(diag, NO_LOCATION, "no pass provides what %s needs", who);
}

static bool visit_module(const Pass *pass, PassContext *context)
{
    ComputationList list =
        (pass->visits_all ? module_computations : module_control_computations)(context->module, context->scratch);
    for (int i = 0; i < list.count; i++) {
        if (pass->each_computation)
            pass->each_computation(context, list.at[i]);
        else
            FOR_EACH_INSTR(instr, list.at[i])
                pass->each_instr(context, instr);
        computation_remove_dead(list.at[i]);
    }
    return true;
}

static bool run_pass(Module *module, const Pass *pass, const CompileOptions *options, Diag *diag)
{
    Arena scratch = {0};
    PassContext context = {module, options, diag, &scratch};
    bool ok = require_properties(module, pass->requires, arena_format(&scratch, "'%s'", pass->name), diag) &&
              (pass->run ? pass->run(&context) : visit_module(pass, &context));
    arena_release(&scratch);
    if (!ok)
        return false;
    module->properties = (module->properties & ~pass->breaks) | pass->establishes;
    if (options->verify_each && !verify_module(module, diag)) {
        diag_note(diag, NO_LOCATION, "the pass '%s' left the module ill-formed", pass->name);
        return false;
    }
    return !options->after_pass || options->after_pass(options->user, pass->name, module, diag);
}

bool run_pipeline(Module *module, const CompileOptions *options, Diag *diag)
{
    bool disabled[PIPELINE_LENGTH] = {0};
    if (!mark_named(options->disabled_passes, disabled, diag))
        return false;
    for (int i = 0; i < PIPELINE_LENGTH; i++) {
        if (!(module->properties & IR_CALLS_INLINED))
            module->tolerance = computation_tolerance(module->entry, options->highest_precision).floor;
        if (!disabled[i] && !run_pass(module, pipeline[i], options, diag))
            return false;
    }
    return true;
}

/* Runs one pass, after those earlier ones that establish what it, or another of them, still lacks. */
static bool run_with_requirements(Module *module, int position, const bool *disabled, const CompileOptions *options,
                                  Diag *diag)
{
    bool needed[PIPELINE_LENGTH] = {0};
    unsigned missing = pipeline[position]->requires & ~module->properties;
    for (int i = position - 1; i >= 0; i--) {
        needed[i] = !disabled[i] && (pipeline[i]->establishes & missing);
        if (needed[i])
            missing = (missing & ~pipeline[i]->establishes) | (pipeline[i]->requires & ~module->properties);
    }
    for (int i = 0; i < position; i++)
        if (needed[i] && !run_pass(module, pipeline[i], options, diag))
            return false;
    return run_pass(module, pipeline[position], options, diag);
}

bool run_passes(Module *module, const char *names, const CompileOptions *options, Diag *diag)
{
    bool named[PIPELINE_LENGTH] = {0}, disabled[PIPELINE_LENGTH] = {0};
    if (!mark_named(names, named, diag) || !mark_named(options->disabled_passes, disabled, diag))
        return false;
    while (names && *names) {
        bool wanted[PIPELINE_LENGTH] = {0};
        take_name(&names, wanted, diag);
        int latest = -1;
        for (int i = 0; i < PIPELINE_LENGTH; i++) {
            if (!wanted[i] || disabled[i] || (latest >= 0 && pipeline[i] == pipeline[latest]))
                continue;
            latest = i;
            if (!run_with_requirements(module, i, disabled, options, diag))
                return false;
        }
    }
    return true;
}
