#include "api/interpret.h"

#include <string.h>

#include "api/compile.h"
#include "reference/interpreter.h"

/* Tokens are among these, as the interpreter counts them. */
typedef VEC(Array) Leaves;

bool interpreter_prepare(Module *module, Diag *diag)
{
    CompileOptions options = {.architecture = BASE_ARCHITECTURE};
    for (const Pass *const *pass = pipeline; *pass; pass++)
        if (strcmp((*pass)->name, "read-dumps") == 0)
            return optimize_module(module, (*pass)->name, &options, diag);
    return true;
}

static void add_leaves(Arena *arena, Leaves *leaves, const Instr *instr)
{
    const Shape **shapes = ARENA_ARRAY(arena, const Shape *, shape_leaf_count(instr->shape));
    for (int i = 0, count = shape_leaves(instr->shape, shapes); i < count; i++)
        VEC_PUSH(arena, leaves, (Array){.name = instr->name, .type = shapes[i]->type, .dims = shapes[i]->dims});
}

static void list_leaves(const Module *module, Arena *arena, Leaves *arguments, Leaves *results)
{
    for (int i = 0; i < module->entry->parameters.count; i++)
        add_leaves(arena, arguments, module->entry->parameters.at[i]);
    add_leaves(arena, results, module->entry->root);
}

static Arrays without_tokens(Leaves leaves)
{
    int count = 0;
    for (int i = 0; i < leaves.count; i++)
        if (leaves.at[i].type != TYPE_TOKEN)
            leaves.at[count++] = leaves.at[i];
    return (Arrays){leaves.at, count};
}

Signature module_signature(const Module *module, Arena *arena)
{
    Leaves arguments = {0}, results = {0};
    list_leaves(module, arena, &arguments, &results);
    return (Signature){without_tokens(arguments), without_tokens(results)};
}

/* An array inside a mapped archive may lie at any address. NULL if there is no memory for the copy. */
static const void *aligned(Arena *arena, const Array *array, const void *data)
{
    if ((uintptr_t)data % (uintptr_t)type_bytes(array->type) == 0)
        return data;
    void *copy = arena_try_allocate(arena, (size_t)array_bytes(array));
    return copy ? memcpy(copy, data, (size_t)array_bytes(array)) : NULL;
}

bool interpret_module(const Module *module, const void *const *arguments, void *const *results, Diag *diag)
{
    Arena arena = {0};
    Leaves inputs = {0}, outputs = {0};
    list_leaves(module, &arena, &inputs, &outputs);
    const void **input_data = ARENA_ARRAY(&arena, const void *, inputs.count);
    void **output_data = ARENA_ARRAY(&arena, void *, outputs.count), *token = arena_allocate(&arena, 1);
    bool ok = true;
    for (int i = 0; i < inputs.count && ok; i++) {
        input_data[i] = inputs.at[i].type == TYPE_TOKEN ? token : aligned(&arena, &inputs.at[i], *arguments++);
        ok = input_data[i] || diag_error(diag, NO_LOCATION, "not enough memory for argument '%s'", inputs.at[i].name);
    }
    for (int i = 0; i < outputs.count; i++)
        output_data[i] = outputs.at[i].type == TYPE_TOKEN ? token : *results++;
    ok = ok && interpret_computation(module->entry, input_data, output_data, diag);
    arena_release(&arena);
    return ok;
}
