/* Wraps each dot that cuBLASLt takes, with everything that the call can absorb, in a FUSION_CUSTOM. */
#include "ir/builder.h"
#include "passes/matmul.h"

/* Stores an operand as [batch, rows, columns], keeping its minor dimension minor where it can. */
static void make_strided(Instr *dot, int side)
{
    Attributes attributes = *dot->attributes;
    Instr *operand = dot->operands[side];
    Dims batch = attributes.batch_dims[side], contracting = attributes.contracting_dims[side],
         free = dot_free_dims(dot, side);
    bool k_is_minor = !dims_contain(free, instr_rank(operand) - 1) || instr_type(operand) == TYPE_S8;
    Dims order = dims_join(batch, k_is_minor ? dims_join(free, contracting) : dims_join(contracting, free));
    attributes.batch_dims[side] = dims_range(0, batch.count);
    attributes.contracting_dims[side] = dims_range(batch.count + (k_is_minor ? free.count : 0), contracting.count);
    Builder b = builder_at(dot);
    instr_set_operand(dot, side, build_transpose(&b, operand, order));
    dot->attributes = attributes_intern(dot->parent->module, &attributes);
}

typedef struct {
    const Instr *dot;
    MatmulMatch match;
    Builder builder; /* of the fusion's body */
    Map copies;
    InstrList operands;
} Outline;

/* Copies a chain of data movement down to `base`, which becomes a parameter. */
static Instr *copy_view(Outline *outline, Instr *instr, const Instr *base)
{
    if (instr != base)
        return build_clone(&outline->builder, instr, (Instr *[]){copy_view(outline, instr->operands[0], base)});
    VEC_PUSH(outline->copies.arena, &outline->operands, instr);
    return build_parameter(&outline->builder, instr->shape);
}

static Instr *copy_match(Outline *outline, Instr *instr)
{
    void **copy = map_slot(&outline->copies, (const void *[]){instr}, sizeof(const void *));
    if (*copy)
        return *copy;
    if (instr == outline->match.addend || instr == outline->match.bias)
        return *copy = copy_view(outline, instr, instr);
    Instr *operands[2] = {0};
    for (int i = 0; i < instr->operand_count; i++)
        operands[i] = instr == outline->dot ? copy_view(outline, instr->operands[i], outline->match.operands[i].base)
                                            : copy_match(outline, instr->operands[i]);
    return *copy = build_clone(&outline->builder, instr, operands);
}

/* Removes what the fusion took over, so that use counts are right for the next match. */
static void remove_unused(Instr *instr, const Instr *fusion)
{
    if (!instr->parent || instr->use_count || instr == instr->parent->root || instr == fusion)
        return;
    Instr *operands[2] = {0};
    for (int i = 0; i < instr->operand_count; i++)
        operands[i] = instr->operands[i];
    instr_remove(instr);
    for (int i = 0; i < 2 && operands[i]; i++)
        remove_unused(operands[i], fusion);
}

static void wrap_matmul(const PassContext *context, Instr *dot)
{
    for (int side = 0; side < 2; side++)
        if (!match_operand(dot, side).base)
            make_strided(dot, side);
    Outline outline = {.dot = dot, .match = match_matmul(dot, context->options), .copies.arena = context->scratch};
    Computation *body = computation_create(context->module, "matmul");
    Instr *last = outline.match.result.base;
    outline.builder = builder_for(body, dot);
    body->root = copy_match(&outline, last);

    Builder b = builder_at(dot);
    b.before = last;
    Instr *fusion = build_fusion(&b, body, outline.operands, &(Attributes){.fusion_kind = FUSION_CUSTOM}, dot);
    instr_replace_uses(last, fusion);
    remove_unused(last, fusion);
}

static bool run_library_calls(PassContext *context)
{
    ComputationList computations = module_control_computations(context->module, context->scratch);
    for (int i = 0; i < computations.count; i++) {
        InstrList dots = {0};
        FOR_EACH_INSTR(instr, computations.at[i])
            if (dot_suits_library(instr))
                VEC_PUSH(context->scratch, &dots, instr);
        for (int j = 0; j < dots.count; j++)
            wrap_matmul(context, dots.at[j]);
    }
    return true;
}

const Pass pass_library_calls = {
    .name = "library-calls",
    .summary = "give dots to cuBLASLt, with their transposes, bias and activation",
    .requires = IR_LOWERED,
    .breaks = IR_FUSED_AND_LATER,
    .run = run_library_calls,
};
