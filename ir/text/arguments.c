#include "ir/text/arguments.h"

#include <ctype.h>
#include <string.h>

#include "ir/text/provenance.h"
#include "support/cursor.h"

/* A module that was cut out of another has parameters that are named after an op, as in jit(f)/add. */
static bool is_name_of_op(const char *name)
{
    return name[strcspn(name, "([")] == '(';
}

const char *argument_name(Arena *arena, const Instr *parameter)
{
    const char *name = provenance_of(parameter->annotations, NULL, arena).name;
    return printable_name(arena, name && *name && !is_name_of_op(name) ? name : parameter->name);
}

/* result['norm'][0] becomes norm.0. A path of nothing but indices says no more than the result's number, and gives "".
 */
static const char *dotted_path(Arena *arena, Cursor path)
{
    Writer name = {.arena = arena};
    bool has_word = false;
    cursor_take(&path, "result");
    for (Writer step; step = (Writer){.arena = arena}, cursor_take(&path, "[") || cursor_take(&path, ".");) {
        bool is_quoted = cursor_string(&path, &step);
        size_t length = is_quoted ? 0 : strcspn(path.at, "[].\n");
        writer_bytes(&step, path.at, length);
        path.at += length;
        cursor_take(&path, "]");
        has_word |= is_quoted || (length && !isdigit((unsigned char)*step.data) && *step.data != '<');
        writer_format(&name, "%s%s", name.length ? "." : "", writer_text(&step));
    }
    return has_word ? printable_name(arena, writer_text(&name)) : "";
}

bool is_path_with_name(const char *path)
{
    Arena arena = {0};
    bool has_name = *dotted_path(&arena, cursor_of(path));
    arena_release(&arena);
    return has_name;
}

const char *const *result_names(const Module *module, int count, Arena *arena)
{
    const char *attributes = annotation_find(module->annotations, "frontend_attributes");
    const char *paths = attributes ? entry_text(attributes, RESULT_PATHS, arena) : NULL;
    const char **names = ARENA_ARRAY(arena, const char *, count);
    Map taken = {.arena = arena};
    int path_count = 0;
    for (const char *at = paths; at && *at; at++)
        path_count += *at == '\n';
    for (int i = 0; i < count; i++)
        *map_string_slot(&taken, names[i] = arena_format(arena, "out_%d", i)) = names;
    for (int i = 0; path_count == count && i < count; i++) {
        Cursor path = {paths, paths + strcspn(paths, "\n")};
        const char *name = dotted_path(arena, path);
        void **slot = map_string_slot(&taken, name);
        names[i] = *name && !*slot ? name : names[i];
        *slot = names;
        paths = path.end + 1;
    }
    return names;
}

/* `live` has a table for each computation, by id, of the instructions that it needs. */
static bool is_needed(const Instr *user, int position, bool *const *live)
{
    if (!live[user->parent->id][user->id])
        return false;
    const Computation *callee = user->op == OP_CALL ? user->called[0] : NULL;
    return !callee || live[callee->id][callee->parameters.at[position]->id];
}

static bool *const *find_live(const Module *module, Arena *arena)
{
    bool **live = ARENA_ARRAY(arena, bool *, module->id_limit);
    ComputationList computations = module_computations(module, arena);
    for (int i = 0; i < computations.count; i++) {
        const Computation *computation = computations.at[i];
        bool *is_live = live[computation->id] = ARENA_ARRAY(arena, bool, computation->id_limit);
        FOR_EACH_INSTR_REVERSE(instr, computation) {
            is_live[instr->id] |= instr == computation->root || instr_has_side_effect(instr);
            for (int position = 0; position < instr->operand_count; position++)
                is_live[instr->operands[position]->id] |= is_needed(instr, position, live);
        }
    }
    return live;
}

/* A tuple is read only in part if all that uses it picks an element. */
static void mark_read_leaves(const Instr *value, bool *const *live, bool *is_read)
{
    bool is_read_whole = value == value->parent->root;
    FOR_EACH_USE(use, value) {
        if (use->user->op != OP_GET_TUPLE_ELEMENT) {
            is_read_whole |= is_needed(use->user, use_position(use), live);
            continue;
        }
        int first = 0;
        for (int i = 0; i < use->user->attributes->index; i++)
            first += shape_leaf_count(value->shape->elements[i]);
        mark_read_leaves(use->user, live, is_read + first);
    }
    for (int i = 0, count = is_read_whole ? shape_leaf_count(value->shape) : 0; i < count; i++)
        is_read[i] = true;
}

const bool *module_reads_arguments(const Module *module, Arena *arena)
{
    bool *const *live = find_live(module, arena);
    VEC(bool) arguments = {0};
    for (int i = 0; i < module->entry->parameters.count; i++) {
        const Instr *parameter = module->entry->parameters.at[i];
        const Shape **leaves = ARENA_ARRAY(arena, const Shape *, shape_leaf_count(parameter->shape));
        int count = shape_leaves(parameter->shape, leaves);
        bool *is_read = ARENA_ARRAY(arena, bool, count);
        mark_read_leaves(parameter, live, is_read);
        for (int leaf = 0; leaf < count; leaf++)
            if (leaves[leaf]->type != TYPE_TOKEN)
                VEC_PUSH(arena, &arguments, is_read[leaf]);
    }
    return arguments.at;
}
