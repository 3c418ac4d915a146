/* Makes every array row-major. Where the order in memory matters, a transpose says so, and fusion places it. */
#include "passes/assign_layouts.h"

#include "ir/builder.h"
#include "passes/pass.h"

static Dims major_to_minor(const Shape *shape)
{
    Dims order = {0};
    for (int i = shape->layout.count - 1; i >= 0; i--)
        dims_push(&order, shape->layout.at[i]);
    return order;
}

/* The bytes of x in row-major order, read as an array of another type and other sizes. */
static Instr *reinterpret(Builder *b, Instr *x, ElementType type, Dims dims)
{
    /* A bitcast-convert does not go between complex and other types, so those go by their two parts. */
    if (type_is(instr_type(x), CLASS_COMPLEX) && type != instr_type(x)) {
        x = build_reshape(b, x, DIMS(shape_size(x->shape), 1));
        Instr *real = build_unary(b, OP_REAL, x), *imaginary = build_unary(b, OP_IMAG, x);
        x = build_concatenate(b, (Instr *[]){real, imaginary}, 2, 1);
    }
    if (type_is(type, CLASS_COMPLEX) && type != instr_type(x)) {
        x = reinterpret(b, x, type_real_part(type), DIMS(dims_product(dims), 2));
        Instr *real = build_slice_in(b, x, 1, 0, 1), *imaginary = build_slice_in(b, x, 1, 1, 2);
        x = build_binary(b, OP_COMPLEX, real, imaginary);
    }
    int from = type_bytes(instr_type(x)), to = type_bytes(type);
    if (from == to)
        return build_reshape(b, build_bitcast_convert(b, x, type), dims);
    Dims converted = from < to ? dims : DIMS(shape_size(x->shape), from / to);
    x = build_reshape(b, x, from < to ? dims_join(dims, DIMS(to / from)) : DIMS(shape_size(x->shape)));
    x = build(b, OP_BITCAST_CONVERT, shape_array(builder_module(b), type, converted), &x, 1, NULL);
    return build_reshape(b, x, dims);
}

static Instr *expand_bitcast(Instr *bitcast, const Shape *operand_shape)
{
    Builder b = builder_at(bitcast);
    Dims order = major_to_minor(bitcast->shape);
    Instr *x = build_transpose(&b, bitcast->operands[0], major_to_minor(operand_shape));
    x = reinterpret(&b, x, instr_type(bitcast), dims_select(bitcast->shape->dims, order));
    return build_transpose(&b, x, dims_invert(order));
}

void expand_bitcasts(Module *module, Arena *scratch)
{
    ComputationList computations = module_computations(module, scratch);
    for (int i = 0; i < computations.count; i++) {
        /* Noted first, because a bitcast's operand may be another one, whose replacement has a layout of its own. */
        const Shape **declared = ARENA_ARRAY(scratch, const Shape *, computations.at[i]->id_limit);
        FOR_EACH_INSTR(instr, computations.at[i])
            if (instr->op == OP_BITCAST)
                declared[instr->id] = instr->operands[0]->shape;
        FOR_EACH_INSTR(instr, computations.at[i])
            if (instr->op == OP_BITCAST) {
                instr_replace_uses(instr, expand_bitcast(instr, declared[instr->id]));
                instr_remove(instr);
            }
    }
}

static bool assign_layouts(PassContext *context)
{
    expand_bitcasts(context->module, context->scratch);
    ComputationList computations = module_computations(context->module, context->scratch);
    for (int i = 0; i < computations.count; i++)
        FOR_EACH_INSTR(instr, computations.at[i]) {
            instr->shape = shape_row_major(context->module, instr->shape);
            if (instr->op == OP_COPY) {
                instr_replace_uses(instr, instr->operands[0]);
                instr_remove(instr);
            }
        }
    return true;
}

const Pass pass_assign_layouts = {
    .name = "assign-layouts",
    .summary = "make every array row-major, and spell out what each bitcast means",
    .establishes = IR_LAYOUTS_ASSIGNED,
    .breaks = IR_FUSED_AND_LATER,
    .run = assign_layouts,
};
