#include "api/interpret.h"

#include <string.h>

#include "api/compile.h"
#include "ir/analysis/collective.h"
#include "ir/analysis/custom_call.h"
#include "ir/text/arguments.h"
#include "passes/devices/sharding.h"
#include "reference/interpreter.h"
#include "support/integer.h"

/* Tokens are among these, as the interpreter counts them. */
typedef VEC(Array) Leaves;

bool module_draws(Module *module)
{
    FOR_EACH_INSTR_IN(instr, module_computations(module, &module->arena))
        if (instr->op == OP_RNG || (instr->op == OP_CUSTOM_CALL && custom_call_kind(instr) == CUSTOM_RANDOM_KEY))
            return true;
    return false;
}

/* The last two passes inline every call, so a module that does not need them is interpreted as it is written. */
bool interpreter_prepare(Module *module, int device_count, bool is_reference, Diag *diag)
{
    CompileOptions options = {
        .gpu = gpu_of(BASE_ARCHITECTURE), .device_count = device_count, .stays_whole = is_reference};
    bool is_distributed = device_count > 1 || module_mentions_devices(module);
    return optimize_module(module, "read-dumps,expand-solvers", &options, diag) &&
           (!module_draws(module) || optimize_module(module, "expand-rng", &options, diag)) &&
           (!is_distributed || optimize_module(module, "lower-regions", &options, diag));
}

static void add_leaves(Arena *arena, Leaves *leaves, const Instr *instr)
{
    const Shape **shapes = ARENA_ARRAY(arena, const Shape *, shape_leaf_count(instr->shape));
    const char *name = instr->op == OP_PARAMETER ? argument_name(arena, instr) : instr->name;
    for (int i = 0, count = shape_leaves(instr->shape, shapes); i < count; i++)
        VEC_PUSH(arena, leaves, (Array){.name = name, .type = shapes[i]->type, .dims = shapes[i]->dims});
}

static void list_leaves(const Module *module, Arena *arena, Leaves *arguments, Leaves *results)
{
    for (int i = 0; i < module->entry->parameters.count; i++)
        add_leaves(arena, arguments, module->entry->parameters.at[i]);
    add_leaves(arena, results, module->entry->root);
}

static Arrays without_tokens(const Module *module, Leaves leaves, bool are_results, Arena *arena)
{
    int count = 0;
    for (int i = 0; i < leaves.count; i++)
        if (leaves.at[i].type != TYPE_TOKEN)
            leaves.at[count++] = leaves.at[i];
    const char *const *names = are_results ? result_names(module, count, arena) : NULL;
    for (int i = 0; i < count; i++) {
        Array *array = &leaves.at[i];
        array->name = names ? names[i] : array->name;
        const Shape own = {.type = array->type, .dims = array->dims};
        const Shape *declared = module_declared_shape(module, are_results, i, &own);
        array->type = declared->type, array->dims = declared->dims;
        array->split = module_split(module, are_results, i, array->dims.count, arena);
    }
    return (Arrays){leaves.at, count};
}

Signature module_signature(const Module *module, Arena *arena)
{
    Leaves arguments = {0}, results = {0};
    list_leaves(module, arena, &arguments, &results);
    return (Signature){without_tokens(module, arguments, false, arena), without_tokens(module, results, true, arena)};
}

/* An array inside a mapped archive may lie at any address, and an entry may want only the bytes of an emulated type.
 * NULL if there is no memory for the copy. */
static const void *as_leaf(Arena *arena, const Array *leaf, const Array *array, const void *data)
{
    if ((uintptr_t)data % (uintptr_t)type_bytes(array->type) == 0 && leaf->type == array->type)
        return data;
    void *copy = arena_try_allocate(arena, (size_t)array_bytes(array));
    if (copy)
        pack_elements(array->type, dims_product(array->dims), data, copy);
    return copy;
}

/* The interpreter's leaves for one device: its pieces, with the tokens among them. */
static const void *const *input_leaves(Leaves inputs, const Array *arrays, const void *const *pieces, Arena *arena,
                                       Diag *diag)
{
    const void **data = pieces ? ARENA_ARRAY(arena, const void *, inputs.count) : NULL;
    for (int i = 0; data && i < inputs.count; i++) {
        data[i] = inputs.at[i].type == TYPE_TOKEN ? data : as_leaf(arena, &inputs.at[i], arrays++, *pieces++);
        if (!data[i]) {
            diag_record_error(diag, NO_LOCATION, "not enough memory for argument '%s'", inputs.at[i].name);
            return NULL;
        }
    }
    return data;
}

static void *const *output_leaves(Leaves outputs, void *const *pieces, Arena *arena)
{
    void **data = ARENA_ARRAY(arena, void *, outputs.count);
    for (int i = 0; i < outputs.count; i++)
        data[i] = outputs.at[i].type == TYPE_TOKEN ? data : *pieces++;
    return data;
}

bool interpret_module(const Module *module, RandomState random, const void *const *arguments, void *const *results,
                      Diag *diag)
{
    Arena arena = {0};
    Leaves inputs = {0}, outputs = {0};
    list_leaves(module, &arena, &inputs, &outputs);
    Signature signature = module_signature(module, &arena);
    int count = (int)max_of(module->device_count, 1);
    const void *const **input_data = ARENA_ARRAY(&arena, const void *const *, count);
    void *const **output_data = ARENA_ARRAY(&arena, void *const *, count);
    void ***pieces = ARENA_ARRAY(&arena, void **, count);
    bool ok = true;
    for (int device = 0; device < count && ok; device++) {
        input_data[device] =
            input_leaves(inputs, signature.arguments.at,
                         pieces_take(signature.arguments, device, arguments, &arena, diag), &arena, diag);
        pieces[device] = pieces_allocate(signature.results, device, results, &arena, diag);
        ok = input_data[device] && pieces[device];
        output_data[device] = ok ? output_leaves(outputs, pieces[device], &arena) : NULL;
    }
    ok = ok && interpret_devices(module, count, random, input_data, output_data, diag);
    for (int device = 0; device < count && ok; device++)
        for (int i = 0; i < signature.results.count; i++) {
            const Array *array = &signature.results.at[i];
            if (module->declared_results)
                unpack_elements(array->type, dims_product(array->dims), pieces[device][i], pieces[device][i]);
            piece_place(array, device, results[i], pieces[device][i]);
        }
    arena_release(&arena);
    return ok;
}
