/* Loads and stores, as wide as their addresses allow. */
#include "backend_cuda/emit/emitter.h"
#include "passes/fusion/kernel_shape.h"

/* More statements than this in a thread cost registers and compile time, and the kernel is no longer memory-bound. */
enum { MOST_COMPONENT_STATEMENTS = 1024 };
/* A concatenate of more operands takes too long to compile if a thread's components can fall in several. */
enum { MOST_STRADDLED_OPERANDS = 16 };

/* The offset of component 0. */
static const Expr *first_component(Emitter *e, const Expr *offset)
{
    return expr_add_scaled(&e->algebra, offset, -1, e->component);
}

/* The bytes of each access if the components are adjacent and aligned well enough to share accesses, else 0. */
static int access_bytes(Emitter *e, ElementType type, const Expr *offset)
{
    if (!offset->per_component || first_component(e, offset)->per_component)
        return 0;
    int64_t components = greatest_common_divisor(e->components, expr_common_factor(first_component(e, offset)));
    int bytes = (int)min_of(components * type_bytes(type), VECTOR_BYTES);
    return bytes >= 4 && bytes > type_bytes(type) ? bytes : 0;
}

/* A constant is added to the pointer, where the hardware takes it for free. A 32-bit offset is given as signed: NVRTC
 * may derive an address from a neighbouring one, even a masked one, as if no offset had wrapped below zero. */
static const char *address_text(Emitter *e, const char *pointer, const Expr *offset)
{
    const Expr *variable = expr_affine(&e->algebra, offset, 1, -offset->constant);
    Writer text = {.arena = e->arena};
    writer_string(&text, pointer);
    if (variable->count)
        writer_format(&text, " + %s(%s)", index_needs_64_bits(variable) ? "s64" : "s32", emit_index_text(e, variable));
    if (offset->constant)
        writer_format(&text, " + %" PRId64, offset->constant);
    return writer_text(&text);
}

/* The guard of each component from `first` up to below `limit`, joined by `&&` or `||`. */
static const char *join_components(Emitter *e, const Guard *guard, int first, int limit, const char *joint)
{
    Writer text = {.arena = e->arena};
    for (int component = first; component < limit; component++)
        writer_format(&text, "%s%s[%d]", component > first ? joint : "", guard->condition.array, component);
    return writer_text(&text);
}

static const char *all_components(Emitter *e, const Guard *guard)
{
    return join_components(e, guard, 0, e->components, " && ");
}

const Guard *guard_of_any_component(Emitter *e, const Guard *guard, int first, int limit)
{
    if (!guard_per_component(guard))
        return guard;
    const char *text = emit_text(e, "(%s)", join_components(e, guard, first, limit, " || "));
    return arena_copy(e->arena, &(Guard){.condition = {.text = text, .type = TYPE_PRED}}, sizeof(Guard));
}

static const char *guard_text(const Guard *guard)
{
    return guard ? guard->condition.text : "true";
}

Value emit_load(Emitter *e, const char *pointer, ElementType type, const Expr *offset, const Guard *guard)
{
    const char *element = emit_text(e, "*(%s)", address_text(e, pointer, offset));
    if (guard)
        element = emit_text(e, "%s ? %s : %s{}", guard->condition.text, element, type_name(type));
    int bytes = access_bytes(e, type, offset);
    if (!bytes)
        return emit_let(e,
                        (Value){element, NULL, type, FORM_STORED, offset->per_component || guard_per_component(guard)});
    Value value = emit_declare(e, type, FORM_STORED, true);
    const char *load = emit_text(e, "load_vector<%d>(%s, %s", bytes, value.array,
                                 address_text(e, pointer, first_component(e, offset)));
    if (guard_per_component(guard))
        emit_line(e, "if (%s) %s); else { EACH%d(%s = %s) }", all_components(e, guard), load, e->components, value.text,
                  element);
    else
        emit_line(e, "%s%s%s);", load, guard ? ", " : "", guard ? guard->condition.text : "");
    return value;
}

/* Components that start `shift` elements into an aligned chunk are picked from that chunk and the next. */
static Value emit_shifted_load(Emitter *e, const char *pointer, ElementType type, const Expr *offset,
                               const Guard *guard, int shift)
{
    int count = e->components, in_first = count - shift;
    Value first = emit_load(e, pointer, type, expr_affine(&e->algebra, offset, 1, -shift),
                            guard_of_any_component(e, guard, 0, in_first));
    Value next = emit_load(e, pointer, type, expr_affine(&e->algebra, offset, 1, in_first),
                           guard_of_any_component(e, guard, in_first, count));
    const char *place = emit_text(e, "[(v + %d) %% %d]", shift, count);
    const char *text = emit_text(e, "v < %d ? %s%s : %s%s", in_first, first.array, place, next.array, place);
    return emit_let(e, (Value){.text = text, .type = type, .per_component = true});
}

/* The components are those of an aligned chunk, moved by one place. `step` is 1 or -1. */
static Value emit_stepped_load(Emitter *e, const char *pointer, ElementType type, const Expr *offset,
                               const Guard *guard, int step)
{
    int count = e->components, outer = step > 0 ? count - 1 : 0, edge = count - 1 - outer;
    const Guard *inner_guard = guard_of_any_component(e, guard, step < 0, count - (step > 0));
    const Expr *chunk = expr_affine(&e->algebra, offset, 1, -step);
    const Expr *outer_offset = expr_affine(&e->algebra, first_component(e, offset), 1, outer);
    Value own = emit_load(e, pointer, type, chunk, inner_guard);
    const char *start = emit_name(e, "t");
    emit_line(e, "s32 %s = %s;", start, emit_index_text(e, first_component(e, chunk)));
    const char *call = emit_text(e, "load_beside<%d>(%s, %s + %d, %s, %s[%d], %s ? %s + %d : -1)", step,
                                 address_text(e, pointer, outer_offset), start, outer + step,
                                 guard_text(guard_of_any_component(e, guard, outer, outer + 1)), own.array, edge,
                                 guard_text(inner_guard), start, edge);
    Value beside = emit_let(e, (Value){.text = call, .type = type});
    const char *text =
        emit_text(e, "v == %d ? %s : %s[(v + %d) %% %d]", outer, beside.text, own.array, count + step, count);
    return emit_let(e, (Value){.text = text, .type = type, .per_component = true});
}

int component_repeats(Emitter *e, const Expr *offset)
{
    for (int repeats = 2; offset->per_component && repeats < e->components; repeats *= 2) {
        const Expr *first = expr_add_scaled(&e->algebra, offset, -1, expr_divide(&e->algebra, e->component, repeats));
        if (!first->per_component)
            return expr_common_factor(first) % (e->components / repeats) ? 0 : repeats;
    }
    return 0;
}

Value emit_repeated_load(Emitter *e, const char *address, ElementType type, int repeats, int bytes, const Guard *guard)
{
    Value value = emit_declare(e, type, FORM_STORED, true);
    emit_line(e, "load_repeated<%d, %d>(%s, %s, %s);", bytes, repeats, value.array, address, guard_text(guard));
    return value;
}

/* The aligned chunks of an array that has no partial one can be read whole if any component is wanted. */
Value emit_array_load(Emitter *e, const char *pointer, const Shape *array, const Expr *offset, const Guard *guard)
{
    int count = e->components, shift = (int)(offset->constant & (count - 1)), repeats = component_repeats(e, offset);
    int bytes = repeats ? count / repeats * type_bytes(array->type) : 0;
    if (bytes >= 4 && !guard_per_component(guard)) {
        offset = expr_add_scaled(&e->algebra, offset, -1, expr_divide(&e->algebra, e->component, repeats));
        return emit_repeated_load(e, address_text(e, pointer, offset), array->type, repeats,
                                  (int)min_of(bytes, VECTOR_BYTES), guard);
    }
    const Expr *chunk = first_component(e, expr_affine(&e->algebra, offset, 1, -shift));
    bool has_whole_chunks = !chunk->per_component && (expr_common_factor(chunk) | shape_size(array)) % count == 0;
    if (!offset->per_component || (has_whole_chunks && !shift))
        return emit_load(e, pointer, array->type, offset, guard_of_any_component(e, guard, 0, count));

    /* A narrow load that steps by a whole chunk occupies the cache as long as a wide one. */
    int64_t narrow_loads = count / greatest_common_divisor(count, shift);
    bool is_one_access = count * type_bytes(array->type) <= VECTOR_BYTES;
    if (!has_whole_chunks || !is_one_access || narrow_loads <= 2)
        return emit_load(e, pointer, array->type, offset, guard);
    if ((shift == 1 || shift == count - 1) && !index_needs_64_bits(offset))
        return emit_stepped_load(e, pointer, array->type, offset, guard, shift == 1 ? 1 : -1);
    return emit_shifted_load(e, pointer, array->type, offset, guard, shift);
}

void emit_store(Emitter *e, const char *pointer, const Expr *offset, const Guard *guard, Value value)
{
    const char *stored = value_in_form(e, value, FORM_STORED).text;
    const char *element = guarded(e, guard, emit_text(e, "*(%s) = %s", address_text(e, pointer, offset), stored));
    int bytes = access_bytes(e, value.type, offset);
    if (!bytes) {
        emit_statement(e, offset->per_component || value.per_component || guard_per_component(guard), element);
        return;
    }
    if (type_bytes(value.type) != 2)
        value = value_in_form(e, value, FORM_STORED);
    if (!value.array) {
        value.per_component = true;
        value = emit_let(e, value);
    }
    const char *store = emit_text(e, "store_vector<%d>(%s, %s)", bytes,
                                  address_text(e, pointer, first_component(e, offset)), value.array);
    if (guard_per_component(guard))
        emit_line(e, "if (%s) %s; else { EACH%d(%s) }", all_components(e, guard), store, e->components, element);
    else
        emit_statement(e, false, guarded(e, guard, store));
}

int64_t code_size(const Emitter *e)
{
    int64_t size = 0;
    FOR_EACH_INSTR(instr, e->body)
        size += instr_code_size(instr);
    return size;
}

/* The most components, up to `components`, that always come from the same operand of a concatenate. */
static int64_t components_within_operands(const Instr *concatenate, int64_t components)
{
    for (int i = 0; i < concatenate->operand_count; i++) {
        Extents extents = extents_along(concatenate->operands[i]->shape->dims, concatenate->attributes->dimensions);
        components = greatest_common_divisor(components, extents.length * extents.inner);
    }
    return components;
}

int64_t limit_repeats(const Emitter *e, int64_t repeats)
{
    while (repeats > 1 && repeats * code_size(e) > MOST_COMPONENT_STATEMENTS)
        repeats /= 2;
    return repeats;
}

int limit_vector_size(const Emitter *e, int64_t components)
{
    components = limit_repeats(e, components);
    FOR_EACH_INSTR(instr, e->body)
        if (instr->op == OP_CONCATENATE && instr->operand_count > MOST_STRADDLED_OPERANDS)
            components = components_within_operands(instr, components);
    return (int)components;
}

int choose_vector_size(const Emitter *e, int64_t size)
{
    int64_t narrowest = VECTOR_BYTES, widest = 1;
    bool streams = false;
    FOR_EACH_INSTR(instr, e->body) {
        bool is_output = instr == e->body->root;
        FOR_EACH_USE(use, instr)
            is_output |= use->user->op == OP_TUPLE;
        if ((instr->op == OP_PARAMETER || is_output) && shape_is_array(instr->shape) &&
            shape_size(instr->shape) * 4 > size) {
            narrowest = min_of(narrowest, type_bytes(instr_type(instr)));
            widest = max_of(widest, type_bytes(instr_type(instr)));
            streams = true;
        }
    }
    return limit_vector_size(e, streams ? min_of(VECTOR_BYTES / narrowest, INT64_C(2) * VECTOR_BYTES / widest) : 4);
}
