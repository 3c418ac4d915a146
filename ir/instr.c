#include <assert.h>
#include <math.h>
#include <string.h>

#include "ir/ir.h"
#include "support/arrays/element.h"

static void link_instr(Instr *instr, Instr *before)
{
    Computation *computation = instr->parent;
    instr->next = before;
    instr->previous = before ? before->previous : computation->last;
    *(instr->previous ? &instr->previous->next : &computation->first) = instr;
    *(before ? &before->previous : &computation->last) = instr;
}

static void unlink_instr(const Instr *instr)
{
    *(instr->previous ? &instr->previous->next : &instr->parent->first) = instr->next;
    *(instr->next ? &instr->next->previous : &instr->parent->last) = instr->previous;
}

Instr *instr_create(Computation *computation, Instr *before, Op op, const Shape *shape, Instr *const *operands,
                    int operand_count)
{
    Arena *arena = &computation->module->arena;
    Instr *instr = ARENA_NEW(arena, Instr);
    *instr = (Instr){
        .op = op,
        .id = computation->id_limit++,
        .name = op_name(op),
        .shape = shape,
        .attributes = attributes_intern(computation->module, NULL),
        .operand_count = operand_count,
        .operands = ARENA_ARRAY(arena, Instr *, operand_count),
        .operand_uses = ARENA_ARRAY(arena, Use, operand_count),
        .parent = computation,
    };
    for (int i = 0; i < operand_count; i++) {
        instr->operand_uses[i].user = instr;
        instr_set_operand(instr, i, operands ? operands[i] : NULL);
    }
    link_instr(instr, before);
    computation->instr_count++;
    return instr;
}

void instr_set_operand(Instr *instr, int position, Instr *operand)
{
    Use *use = &instr->operand_uses[position];
    Instr *old = instr->operands[position];
    if (old) {
        *(use->previous ? &use->previous->next : &old->first_use) = use->next;
        if (use->next)
            use->next->previous = use->previous;
        old->use_count--;
    }
    instr->operands[position] = operand;
    if (operand) {
        use->previous = NULL;
        use->next = operand->first_use;
        if (use->next)
            use->next->previous = use;
        operand->first_use = use;
        operand->use_count++;
    }
}

void instr_set_called(Instr *instr, Computation *const *called, int count)
{
    instr->called = arena_copy(&instr->parent->module->arena, called, (size_t)count * sizeof(Computation *));
    instr->called_count = count;
}

Instr *instr_find_output(const Instr *tuple, int element)
{
    FOR_EACH_USE(use, tuple)
        if (use->user->attributes->index == element)
            return use->user;
    return NULL;
}

void instr_replace_uses(Instr *instr, Instr *replacement)
{
    if (instr == replacement)
        return;
    FOR_EACH_USE(use, instr)
        if (use->user != replacement)
            instr_set_operand(use->user, use_position(use), replacement);
    if (instr->parent->root == instr)
        instr->parent->root = replacement;
}

void instr_replace(Instr *instr, Instr *replacement)
{
    instr_replace_uses(instr, replacement);
    instr_remove(instr);
}

void instr_remove(Instr *instr)
{
    assert(instr->use_count == 0 && instr->parent->root != instr);
    for (int i = 0; i < instr->operand_count; i++)
        instr_set_operand(instr, i, NULL);
    unlink_instr(instr);
    instr->parent->instr_count--;
    instr->parent = NULL;
}

void instr_move(Instr *instr, Instr *before)
{
    if (instr == before)
        return;
    unlink_instr(instr);
    link_instr(instr, before);
}

bool instr_has_side_effect(const Instr *instr)
{
    if (op_has(instr->op, OP_SIDE_EFFECT) || instr->attributes->has_side_effect)
        return true;
    for (int i = 0; i < instr->called_count; i++)
        FOR_EACH_INSTR(inner, instr->called[i])
            if (instr_has_side_effect(inner))
                return true;
    return false;
}

bool instr_is_elementwise(const Instr *instr)
{
    return (op_has(instr->op, OP_ELEMENTWISE) && instr->op != OP_MAP) ||
           (instr->op == OP_BITCAST_CONVERT && instr_rank(instr) == instr_rank(instr->operands[0]));
}

bool is_elementwise_computation(const Computation *computation)
{
    FOR_EACH_INSTR(instr, computation) {
        bool is_allowed = instr->op == OP_PARAMETER || instr->literal || instr_is_elementwise(instr);
        if (instr->op == OP_TUPLE ? instr != computation->root : !is_allowed || instr_rank(instr) != 0)
            return false;
    }
    return true;
}

const char *annotation_find(const Annotation *list, const char *name)
{
    while (list && strcmp(list->name, name) != 0)
        list = list->next;
    return list ? list->text : NULL;
}

const Annotation *annotation_set(Module *module, const Annotation *list, const char *name, const char *text)
{
    const Annotation *head = NULL, **tail = &head;
    for (; list && strcmp(list->name, name) != 0; list = list->next) {
        Annotation *copy = arena_copy(&module->arena, list, sizeof *list);
        *tail = copy;
        tail = &copy->next;
    }
    *tail = list ? list->next : NULL;
    if (text) {
        Annotation added = {arena_string(&module->arena, name), arena_string(&module->arena, text), *tail};
        *tail = arena_copy(&module->arena, &added, sizeof added);
    }
    return head;
}

Op sole_operation(const Computation *computation)
{
    const Instr *root = computation->root;
    bool is_sole = computation->parameters.count == 2 && op_has(root->op, OP_COMMUTATIVE) &&
                   root->operands[0]->op == OP_PARAMETER && root->operands[1]->op == OP_PARAMETER &&
                   root->operands[0] != root->operands[1];
    return is_sole ? root->op : OP_COUNT;
}

bool instr_is_view(const Instr *instr)
{
    Op op = instr->op;
    return op == OP_BROADCAST || op == OP_RESHAPE || op == OP_TRANSPOSE || op == OP_SLICE || op == OP_REVERSE;
}

double uniform_value(const Instr *instr)
{
    while (instr_is_view(instr))
        instr = instr->operands[0];
    bool is_scalar = instr->op == OP_CONSTANT && instr->literal && shape_size(instr->shape) == 1;
    return is_scalar && type_is_float(instr_type(instr)) ? element_load_double(instr_type(instr), instr->literal, 0)
                                                         : NAN;
}
