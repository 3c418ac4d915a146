/* The scatter kernel: a thread for each element of the updates, which changes the operand in place. It may do so for
 * several scatters. */
#include "backend_cuda/shapes/shapes.h"
#include "passes/lower/lower.h"
#include "passes/simplify/updates.h"

/* Of 16 bits each, in the widest atomic. */
enum { MOST_PACKED_COMPONENTS = 4 };
/* Of wider elements, each with an atomic of its own. */
enum { MOST_SPREAD_COMPONENTS = 4 };

typedef struct {
    const Instr *instr;
    ScatterMode mode;
    int count, first_output; /* of the arrays that it updates */
    Dims space;              /* of the updates */
    Index index;
    Value starts[MAX_RANK];
    const Expr *target;
} Scatter;

static const char *output_name(Emitter *e, const Scatter *s, int array)
{
    return emit_text(e, "out%d", s->first_output + array);
}

/* A window that does not fit is dropped whole. */
static void emit_target(Emitter *e, Scatter *s)
{
    Dims map = s->instr->attributes->index_map, window = window_sizes(s->instr);
    const Expr *starts[MAX_RANK];
    for (int i = 0; i < map.count; i++) {
        int64_t largest = s->instr->operands[0]->shape->dims.at[map.at[i]] - window.at[map.at[i]];
        s->starts[i] = emit_start(e, s->instr, &s->index, NULL, i);
        emit_line(e, "if (!index_fits(%s, %" PRId64 ")) return;", s->starts[i].text, largest);
        starts[i] = emit_clamped(e, s->starts[i], largest + 1);
    }
    s->target = index_in_window(&e->algebra, s->instr, &s->index, starts).linear;
}

static const Value *emit_updates(Emitter *e, const Scatter *s, const Index *index)
{
    Value *updates = ARENA_ARRAY(e->arena, Value, s->count);
    for (int i = 0; i < s->count; i++)
        updates[i] = emit_element(e, s->instr->operands[s->count + 1 + i], index, NULL);
    return updates;
}

/* The hardware's own atomic for an op, or NULL. */
static const char *native_atomic(Op op, ElementType type)
{
    if (op == OP_ADD && (type == TYPE_F32 || type == TYPE_F64))
        return "atomicAdd";
    if (type != TYPE_S32 && type != TYPE_U32 && type != TYPE_U64)
        return NULL;
    switch (op) {
    case OP_ADD: return "atomicAdd";
    case OP_MAXIMUM: return "atomicMax";
    case OP_MINIMUM: return "atomicMin";
    case OP_AND: return "atomicAnd";
    case OP_OR: return "atomicOr";
    case OP_XOR: return "atomicXor";
    default: return NULL;
    }
}

/* A thread's elements then lie a warp apart. They share their index vector, and each atomic still coalesces. */
static bool spreads_components(const Scatter *s)
{
    return s->mode == SCATTER_ATOMIC &&
           native_atomic(sole_operation(s->instr->called[0]), instr_type(s->instr->operands[0]));
}

/* Elements of 16 bits are updated a few at a time, or neighbours would fight over their word. */
static void emit_packed_atomic(Emitter *e, const Scatter *s, Value update)
{
    const char *address = emit_text(e, "%s + (%s)", output_name(e, s, 0),
                                    emit_index_text(e, expr_add_scaled(&e->algebra, s->target, -1, e->component)));
    update = value_in_form(e, update, FORM_STORED);
    update.per_component = true;
    update = emit_let(e, update);
    if (sole_operation(s->instr->called[0]) == OP_ADD &&
        (update.type == TYPE_F16 || (update.type == TYPE_BF16 && e->gpu->features & GPU_BF16_ATOMICS))) {
        emit_line(e, "atomic_add_pairs(%s, %s);", address, update.array);
        return;
    }
    emit_line(e, "typedef Packed<%s, %d> Components;", type_name(update.type), e->components);
    emit_open(e, emit_text(e, "atomic_update((Components *)(%s), [&](Components components)", address));
    Value old = {.text = "components.at[v]", .type = update.type, .per_component = true};
    emit_assign(e, old, *emit_call(e, s->instr->called[0], (Value[]){old, update}));
    emit_line(e, "return components;");
    emit_close(e, ");");
}

static void emit_atomic(Emitter *e, const Scatter *s)
{
    const Computation *combiner = s->instr->called[0];
    Value update = *emit_updates(e, s, &s->index);
    const char *address = emit_text(e, "%s + (%s)", output_name(e, s, 0), emit_index_text(e, s->target));
    const char *native = native_atomic(sole_operation(combiner), update.type);
    if (scatter_only_replaces(s->instr)) {
        emit_store(e, output_name(e, s, 0), s->target, NULL, update);
    } else if (native) {
        emit_statement(e, e->components > 1, emit_text(e, "%s(%s, %s)", native, address, update.text));
    } else if (e->components > 1) {
        emit_packed_atomic(e, s, update);
    } else {
        emit_open(e, emit_text(e, "atomic_update(%s, [&](%s old)", address, type_name(update.type)));
        const Value *result = emit_call(e, combiner, (Value[]){{.text = "old", .type = update.type}, update});
        emit_line(e, "return %s;", value_in_form(e, *result, FORM_STORED).text);
        emit_close(e, ");");
    }
}

/* Opens a loop over the index vectors numbered from `first` up to `end`, and passes over those that differ from this
 * thread's with `otherwise`. Gives the position of their update that meets this thread's. */
static Index emit_open_twins(Emitter *e, const Scatter *s, const char *first, const char *end, const char *otherwise)
{
    emit_open(e, emit_text(e, "for (u64 twin = %s; twin < %s; twin++)", first, end));
    Index twin = s->index;
    twin.at[0] = expr_variable(&e->algebra, "twin", s->space.at[0], false);
    twin = index_from_coordinates(&e->algebra, twin.at, s->space);
    for (int i = 0; i < s->instr->attributes->index_map.count; i++) {
        Value start = emit_start(e, s->instr, &twin, NULL, i);
        emit_line(e, "if (%s != %s) %s;", start.text, s->starts[i].text, otherwise);
    }
    return twin;
}

/* The first of the updates that meet applies them all. The `lower` pass has numbered the index vectors along
 * dimension 0, and made equal ones adjacent unless they are few. */
static void emit_ordered(Emitter *e, const Scatter *s, const Value *totals)
{
    bool adjacent = s->space.at[0] > MOST_UNSORTED_INDICES;
    const char *own = emit_text(e, "(%s)", emit_index_text(e, s->index.at[0]));
    emit_open_twins(e, s, adjacent ? emit_text(e, "%s - (%s > 0)", own, own) : "0", own, "continue");
    emit_line(e, "return;");
    emit_close(e, "");
    Index twin = emit_open_twins(e, s, own, emit_text(e, "%" PRId64, s->space.at[0]), adjacent ? "break" : "continue");
    emit_fold(e, s->instr->called[0], totals, emit_updates(e, s, &twin));
    emit_close(e, "");
}

static void emit_exclusive(Emitter *e, const Scatter *s)
{
    Value *totals = ARENA_ARRAY(e->arena, Value, s->count);
    for (int i = 0; i < s->count; i++) {
        totals[i] = emit_declare(e, instr_type(s->instr->operands[i]), FORM_STORED, e->components > 1);
        emit_assign(e, totals[i], emit_load(e, output_name(e, s, i), totals[i].type, s->target, NULL));
    }
    if (s->mode == SCATTER_ORDERED)
        emit_ordered(e, s, totals);
    else
        emit_fold(e, s->instr->called[0], totals, emit_updates(e, s, &s->index));
    for (int i = 0; i < s->count; i++)
        emit_store(e, output_name(e, s, i), s->target, NULL, totals[i]);
}

/* A thread takes several elements if windows are aligned stretches of the operand's rows. */
static int scatter_vector_size(const Emitter *e, const Scatter *s)
{
    const Shape *operand = s->instr->operands[0]->shape;
    int minor = operand->dims.count - 1;
    if (minor < 0 || dims_contain(s->instr->attributes->index_map, minor) ||
        !dims_contain(s->instr->attributes->window_dims, s->space.count - 1))
        return 1;
    int64_t width = window_sizes(s->instr).at[minor];
    if (spreads_components(s))
        return width % WARP_SIZE
                   ? 1
                   : vector_size_dividing(limit_vector_size(e, MOST_SPREAD_COMPONENTS), width / WARP_SIZE);
    int components = choose_vector_size(e, dims_product(s->space));
    if (s->mode == SCATTER_ATOMIC && !scatter_only_replaces(s->instr))
        components = type_bytes(operand->type) == 2 ? MOST_PACKED_COMPONENTS : 1;
    return vector_size_dividing(vector_size_dividing(components, operand->dims.at[minor]), width);
}

static Index update_index(Emitter *e, const Scatter *s, const Expr *chunk)
{
    Algebra *algebra = &e->algebra;
    if (e->components == 1 || !spreads_components(s))
        return index_from_linear(algebra, emit_vector_of(e, chunk), s->space);
    Dims chunks = s->space;
    int minor = chunks.count - 1;
    chunks.at[minor] /= e->components;
    Index index = index_from_linear(algebra, chunk, chunks);
    const Expr *stretch = emit_vector_of(e, expr_divide(algebra, index.at[minor], WARP_SIZE));
    index.at[minor] = expr_add_scaled(algebra, expr_remainder(algebra, index.at[minor], WARP_SIZE), WARP_SIZE, stretch);
    return index_from_coordinates(algebra, index.at, s->space);
}

static void emit_scatter(Emitter *e, Scatter *s)
{
    emit_target(e, s);
    if (s->mode == SCATTER_ATOMIC)
        emit_atomic(e, s);
    else
        emit_exclusive(e, s);
}

/* What they share is computed first. Each then has a function of its own to return from. */
static void emit_joined(Emitter *e, Scatter *scatters, int count)
{
    for (int i = 0; i < count; i++)
        emit_updates(e, &scatters[i], &scatters[i].index);
    for (int i = 0; i < count; i++) {
        emit_open(e, "[&]");
        emit_scatter(e, &scatters[i]);
        emit_close(e, "();");
    }
}

void emit_scatter_kernel(Emitter *e)
{
    int count = e->outputs.count, components = VECTOR_BYTES;
    Scatter *scatters = ARENA_ARRAY(e->arena, Scatter, count);
    for (int i = 0; i < count; i++) {
        const Instr *instr = e->outputs.at[i].instr;
        scatters[i] = (Scatter){instr, scatter_mode(instr, e->options->deterministic), instr->operand_count / 2, i,
                                .space = instr->operands[instr->operand_count - 1]->shape->dims};
        components = (int)min_of(components, scatter_vector_size(e, &scatters[i]));
    }
    assert(components > 0);
    Launch launch = {.kind = "scatter"};
    emit_set_vector_size(e, components);
    const Expr *chunk = emit_flat_grid(e, dims_product(scatters->space) / components, &launch);
    for (int i = 0; i < count; i++)
        scatters[i].index = update_index(e, &scatters[i], chunk);
    if (count > 1)
        emit_joined(e, scatters, count);
    else
        emit_scatter(e, scatters);
    emit_launch(e, launch);
}
