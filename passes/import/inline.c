/* Inlines calls, the input's fusions and asynchronous wrappers. The module is copied from the entry down, so the work
 * is linear in the result, and each while and conditional ends up with computations of its own. */
#include <inttypes.h>

#include "ir/builder.h"
#include "ir/text/provenance.h"
#include "passes/expand/expansions.h"
#include "passes/lower/lower.h"
#include "passes/pass.h"

enum { MAX_ADDED_INSTRS = 1 << 22 };

typedef struct {
    Arena *scratch;
    Computation **shared; /* by id: the one copy of a reducer, comparator or the like */
    StackFrames frames;
    Provenance call; /* of the calls that the copy is within */
} Inliner;

static Computation *copy_computation(Inliner *inliner, const Computation *computation);
static Instr *copy_body(Inliner *inliner, Builder *b, const Computation *callee, Instr *const *arguments);

/* A few lines can nest calls that double in number at each level. */
static bool check_growth(PassContext *context)
{
    ComputationList computations = module_computations(context->module, context->scratch);
    int64_t *sizes = ARENA_ARRAY(context->scratch, int64_t, context->module->id_limit);
    int64_t limit = MAX_ADDED_INSTRS;
    for (int i = 0; i < computations.count; i++)
        limit += computations.at[i]->instr_count;
    for (int i = 0; i < computations.count; i++) {
        int64_t *size = &sizes[computations.at[i]->id];
        FOR_EACH_INSTR(instr, computations.at[i]) {
            *size += 1;
            for (int j = 0; j < instr->called_count; j++)
                *size += sizes[instr->called[j]->id];
            if (*size > limit)
                return diag_error(context->diag, instr->location,
                                  "inlining '%s' would make more than %" PRId64 " instructions", instr->name, limit);
        }
    }
    return true;
}

/* The tuple that an asynchronous start yields: two values, and then contexts that mean nothing here. */
static Instr *build_started(Inliner *inliner, Builder *b, const Shape *shape, Instr *first, Instr *second)
{
    Instr **elements = ARENA_ARRAY(inliner->scratch, Instr *, shape->element_count);
    for (int i = 0; i < shape->element_count; i++)
        elements[i] = i == 0 ? first : i == 1 ? second : build_zeros(b, shape->elements[i]);
    return build_tuple(b, elements, shape->element_count);
}

static Provenance provenance_here(const Inliner *inliner, const Instr *instr)
{
    Provenance own = provenance_of(instr->annotations, &inliner->frames, inliner->scratch);
    return provenance_within(inliner->call, own, inliner->scratch);
}

static Instr *copy_call(Inliner *inliner, Builder *b, const Instr *call, Instr *const *operands)
{
    Provenance outer = inliner->call;
    inliner->call = provenance_here(inliner, call);
    Instr *result = copy_body(inliner, b, call->called[0], operands);
    inliner->call = outer;
    return result;
}

static void adapt_annotations(const Inliner *inliner, Instr *copy)
{
    Module *module = copy->parent->module;
    /* It names instructions, which may be gone or doubled. Side effects keep their order without it. */
    if (annotation_find(copy->annotations, "control-predecessors"))
        copy->annotations = annotation_set(module, copy->annotations, "control-predecessors", NULL);
    if (inliner->call.name || inliner->call.file)
        copy->annotations = annotation_set(module, copy->annotations, "metadata",
                                           provenance_metadata(provenance_here(inliner, copy), inliner->scratch));
}

static Instr *copy_instr(Inliner *inliner, Builder *b, const Instr *instr, Instr *const *operands)
{
    b->location = instr->location;
    switch (instr->op) {
    case OP_CALL: return copy_call(inliner, b, instr, operands);
    case OP_FUSION: return copy_body(inliner, b, instr->called[0], operands);
    case OP_ASYNC_START: {
        Instr *result = copy_body(inliner, b, instr->called[0], operands);
        return build_started(inliner, b, instr->shape, build_tuple(b, operands, instr->operand_count), result);
    }
    case OP_ASYNC_UPDATE: return operands[0];
    case OP_ASYNC_DONE: return build_output(b, operands[0], 1);
    case OP_COPY_START: return build_started(inliner, b, instr->shape, operands[0], operands[0]);
    case OP_COPY_DONE: return build_output(b, operands[0], 0);
    default: break;
    }
    Instr *copy = build_clone(b, instr, operands);
    adapt_annotations(inliner, copy);
    for (int i = 0; i < instr->called_count; i++) {
        Computation **shared = &inliner->shared[instr->called[i]->id];
        if (instr->op == OP_WHILE || instr->op == OP_CONDITIONAL || instr->op == OP_SCAN)
            copy->called[i] = copy_computation(inliner, instr->called[i]);
        else
            copy->called[i] = *shared = *shared ? *shared : copy_computation(inliner, instr->called[i]);
    }
    /* Only loops and branches order the side effects inside them. */
    if (copy->op != OP_SCAN || !instr_has_side_effect(copy))
        return copy;
    Instr *loop = build_scan_loop(b, copy);
    instr_remove(copy);
    return loop;
}

static Instr *copy_body(Inliner *inliner, Builder *b, const Computation *callee, Instr *const *arguments)
{
    Instr **copies = ARENA_ARRAY(inliner->scratch, Instr *, callee->id_limit);
    FOR_EACH_INSTR(instr, callee) {
        Instr **operands = ARENA_ARRAY(inliner->scratch, Instr *, instr->operand_count);
        for (int i = 0; i < instr->operand_count; i++)
            operands[i] = copies[instr->operands[i]->id];
        copies[instr->id] =
            instr->op == OP_PARAMETER ? arguments[instr->attributes->index] : copy_instr(inliner, b, instr, operands);
    }
    return copies[callee->root->id];
}

static Computation *copy_computation(Inliner *inliner, const Computation *computation)
{
    Computation *copy = computation_create(computation->module, computation->name);
    Builder b = builder_for(copy, NULL);
    copy->location = computation->location;
    copy->parameters.count = copy->parameters.capacity = computation->parameters.count;
    copy->parameters.at = ARENA_ARRAY(&copy->module->arena, Instr *, copy->parameters.count);
    for (int i = 0; i < copy->parameters.count; i++)
        copy->parameters.at[i] = build_clone(&b, computation->parameters.at[i], NULL);
    copy->root = copy_body(inliner, &b, computation, copy->parameters.at);
    computation_remove_dead(copy);
    return copy;
}

static bool inline_calls(PassContext *context)
{
    Module *module = context->module;
    if (!check_growth(context))
        return false;
    /* An argument need not have the layout that its parameter declares. */
    expand_bitcasts(module, context->scratch);
    Inliner inliner = {context->scratch, ARENA_ARRAY(context->scratch, Computation *, module->id_limit),
                       .frames = module_stack_frames(module, context->scratch)};
    module->entry = copy_computation(&inliner, module->entry);
    return true;
}

const Pass pass_inline = {
    .name = "inline",
    .summary = "inline calls, fusions and asynchronous wrappers, and give each loop and branch its own computations",
    .establishes = IR_CALLS_INLINED,
    .breaks = IR_FUSED_AND_LATER,
    .run = inline_calls,
};
