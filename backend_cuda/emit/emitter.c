/* Scopes, values, index expressions and guards. */
#include "backend_cuda/emit/emitter.h"

#include <stdlib.h>

struct Scope {
    Scope *parent;
    bool closed;
};

typedef struct {
    const Scope *scope;
    const void *known;
} Memo;

const char *emit_restart(Emitter *e)
{
    const char *code = writer_text(&e->code);
    e->code = (Writer){.arena = e->arena, .depth = 1};
    e->scope = ARENA_NEW(e->arena, Scope);
    e->memo = (Map){.arena = e->arena};
    e->bound = ARENA_ARRAY(e->arena, const Value *, e->body->id_limit);
    e->name_count = 0;
    emit_set_vector_size(e, 1);
    return code;
}

void emitter_start(Emitter *e, Arena *arena, const Instr *fusion, const CompileOptions *options)
{
    *e = (Emitter){.arena = arena, .options = options, .gpu = &options->gpu, .body = fusion->called[0]};
    e->kernel = fusion->attributes->kernel;
    e->config = fusion->attributes->config;
    e->algebra = algebra_in(arena);
    Instr *root = e->body->root;
    for (int i = 0; i < (root->op == OP_TUPLE ? root->operand_count : 1); i++)
        VEC_PUSH(arena, &e->outputs, (Output){root->op == OP_TUPLE ? root->operands[i] : root, i});
    emit_restart(e);
}

void emit_launch(Emitter *e, Launch launch)
{
    launch.body = emit_restart(e);
    /* In what the tuner tries, ptxas would sometimes spill a word or two to fit one more block. */
    launch.hoards_registers |= e->config || e->options->dependent_launch;
    VEC_PUSH(e->arena, &e->launches, launch);
}

void emit_open(Emitter *e, const char *header)
{
    writer_open(&e->code, "%s", header);
    e->scope = arena_copy(e->arena, &(Scope){.parent = e->scope}, sizeof(Scope));
}

void emit_close(Emitter *e, const char *suffix)
{
    e->code.depth--;
    emit_line(e, "}%s", suffix);
    e->scope->closed = true;
    e->scope = e->scope->parent;
}

static const char *index_type(int64_t greatest)
{
    return greatest > INT32_MAX ? "u64" : "u32";
}

const Expr *emit_open_for(Emitter *e, int64_t count, int64_t unroll)
{
    const char *name = emit_name(e, "i");
    emit_line(e, "#pragma unroll %" PRId64, min_of(unroll, count));
    emit_open(e, emit_text(e, "for (%s %s = 0; %s < %" PRId64 "; %s++)", index_type(count), name, name, count, name));
    return expr_variable(&e->algebra, name, count, false);
}

void emit_statement(Emitter *e, bool per_component, const char *text)
{
    if (per_component)
        emit_line(e, "EACH%d(%s)", e->components, text);
    else
        emit_line(e, "%s;", text);
}

const char *emit_name(Emitter *e, const char *stem)
{
    return emit_text(e, "%s%d", stem, e->name_count++);
}

const void **emit_memo(Emitter *e, const void *key, size_t key_bytes)
{
    void **slot = map_slot(&e->memo, key, key_bytes);
    Memo *memo = *slot;
    if (!memo || !memo->known || memo->scope->closed)
        *slot = memo = arena_copy(e->arena, &(Memo){.scope = e->scope}, sizeof(Memo));
    return &memo->known;
}

const char *value_type_name(ElementType type, Form form)
{
    return type_name(form == FORM_STORED ? type : TYPE_F32);
}

Form number_form(ElementType type)
{
    return type_is_small_float(type) ? FORM_NUMBER : FORM_STORED;
}

Value emit_declare(Emitter *e, ElementType type, Form form, bool per_component)
{
    const char *name = emit_name(e, "t");
    if (!per_component) {
        emit_line(e, "%s %s;", value_type_name(type, form), name);
        return (Value){name, NULL, type, form, false};
    }
    emit_line(e, "%s %s[%d];", value_type_name(type, form), name, e->components);
    return (Value){emit_text(e, "%s[v]", name), name, type, form, true};
}

Value emit_let(Emitter *e, Value value)
{
    const char *name = emit_name(e, "t"), *type = value_type_name(value.type, value.form);
    if (!value.per_component) {
        emit_line(e, "%s %s = %s;", type, name, value.text);
        return (Value){name, NULL, value.type, value.form, false};
    }
    emit_line(e, "%s %s[%d]; EACH%d(%s[v] = %s)", type, name, e->components, e->components, name, value.text);
    return (Value){emit_text(e, "%s[v]", name), name, value.type, value.form, true};
}

void emit_assign(Emitter *e, Value variable, Value value)
{
    const char *text = value_in_form(e, value, variable.form).text;
    emit_statement(e, variable.per_component, emit_text(e, "%s = %s", variable.text, text));
}

Value value_in_form(Emitter *e, Value value, Form form)
{
    if (value.form == form)
        return value;
    if (value.form == FORM_STORED)
        value.text = emit_text(e, "decode(%s)", value.text);
    else
        value.text =
            emit_text(e, "%s<%s>(%s)", form == FORM_STORED ? "encode" : "round_to", type_name(value.type), value.text);
    return (Value){value.text, NULL, value.type, form, value.per_component};
}

void emit_set_vector_size(Emitter *e, int components)
{
    e->components = components;
    e->component = expr_variable(&e->algebra, "v", components, true);
}

const Expr *emit_block(Emitter *e, int64_t blocks)
{
    return expr_variable(&e->algebra, "blockIdx.x", blocks, false);
}

const Expr *emit_thread(Emitter *e, int64_t threads)
{
    return expr_variable(&e->algebra, "threadIdx.x", threads, false);
}

const Expr *emit_vector_of(Emitter *e, const Expr *chunk)
{
    return expr_add_scaled(&e->algebra, e->component, e->components, chunk);
}

static const char *let_index(Emitter *e, const char *text, int64_t greatest, bool per_component)
{
    return emit_let(e, (Value){.text = text,
                               .type = greatest > INT32_MAX ? TYPE_U64 : TYPE_U32,
                               .per_component = per_component})
        .text;
}

static const char *atom_text(Emitter *e, const Atom *atom)
{
    if (atom->name)
        return atom->name;
    const void **known = emit_memo(e, (const void *[]){atom}, sizeof(const void *));
    if (!*known) {
        const char *text = emit_text(e, "(%s)", emit_index_text(e, atom->operand));
        if (atom->divisor > 1)
            text = emit_text(e, "%s / %" PRId64 "u", text, atom->divisor);
        if (atom->modulus)
            text = emit_text(e, "%s %% %" PRId64 "u", text, atom->modulus);
        *known = let_index(e, text, atom->greatest, atom->per_component);
    }
    return *known;
}

/* Arithmetic wraps, so 32 bits serve if no part of the sum can pass 2^31. Half of that is left for masked positions,
 * which overshoot their variables' ranges. */
bool index_needs_64_bits(const Expr *x)
{
    int64_t reach = llabs(x->constant);
    for (int i = 0; i < x->count; i++)
        reach += llabs(x->terms[i].coefficient) * x->terms[i].atom->greatest;
    return reach > INT32_MAX / 2;
}

const char *emit_index_text(Emitter *e, const Expr *x)
{
    bool wide = index_needs_64_bits(x);
    const char *suffix = wide ? "ull" : "u";
    Writer text = {.arena = e->arena};
    for (int i = 0; i < x->count; i++) {
        int64_t coefficient = x->terms[i].coefficient;
        writer_string(&text, coefficient < 0 ? (i ? " - " : "0 - ") : (i ? " + " : ""));
        if (llabs(coefficient) != 1 || wide)
            writer_format(&text, "%lld%s * ", llabs(coefficient), suffix);
        writer_string(&text, atom_text(e, x->terms[i].atom));
    }
    if (x->constant || !x->count)
        writer_format(&text, "%s%lld%s", x->constant < 0 ? " - " : x->count ? " + " : "", llabs(x->constant), suffix);
    return writer_text(&text);
}

static bool always_within(const Expr *x, int64_t count)
{
    return x->least >= 0 && x->greatest < count;
}

const Guard *emit_guard(Emitter *e, const Guard *guard, const Expr *x, int64_t count)
{
    if (always_within(x, count))
        return guard;
    if (x->per_component && count % e->components == 0) {
        /* If the bound falls between chunks, one test serves all components. */
        const Expr *chunk = expr_divide(&e->algebra, x, e->components);
        if (!chunk->per_component)
            return emit_guard(e, guard, chunk, count / e->components);
    }
    int64_t key[] = {(int64_t)(intptr_t)guard, (int64_t)(intptr_t)x, count};
    const void **known = emit_memo(e, key, sizeof key);
    if (!*known) {
        Guard added = {guard, {.text = "false", .type = TYPE_PRED}, true};
        if (x->greatest >= 0 && x->least < count && !(guard && guard->never)) {
            const char *test = emit_text(e, "%s < %" PRId64 "u", emit_index_text(e, x), count);
            added.condition.text = guard ? emit_text(e, "%s && %s", guard->condition.text, test) : test;
            added.condition.per_component = x->per_component || guard_per_component(guard);
            added = (Guard){guard, emit_let(e, added.condition), false};
        }
        *known = arena_copy(e->arena, &added, sizeof added);
    }
    return *known;
}

const Expr *emit_bounded(Emitter *e, const Guard **guard, const Expr *x, int64_t count)
{
    if (always_within(x, count))
        return x;
    *guard = emit_guard(e, *guard, x, count);
    ElementType type = type_of_class(x->least < 0 ? CLASS_SIGNED : CLASS_UNSIGNED, index_needs_64_bits(x) ? 8 : 4);
    Value value = emit_let(e, (Value){.text = emit_index_text(e, x), .type = type, .per_component = x->per_component});
    return expr_variable(&e->algebra, value.text, count, x->per_component);
}

const Expr *emit_clamped(Emitter *e, Value value, int64_t count)
{
    const char *text = emit_text(e, "clamp_index<%s>(%s, %" PRId64 ")", index_type(count), value.text, count - 1);
    return expr_variable(&e->algebra, count > 1 ? let_index(e, text, count, value.per_component) : "", count,
                         value.per_component);
}

const char *guarded(Emitter *e, const Guard *guard, const char *statement)
{
    return guard ? emit_text(e, "if (%s) %s", guard->condition.text, statement) : statement;
}
