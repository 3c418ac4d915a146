/* Copy insertion, one computation at a time, callers first. A forward walk protects what in-place ops and loops would
 * destroy. Then the results are brought to their buffers, as a parallel move.
 *
 * The n-th instruction runs at time 2n + 1, and copies inserted before it at time 2n. */
#include <assert.h>

#include "ir/builder.h"
#include "passes/memory/flow.h"
#include "passes/pass.h"
#include "support/integer.h"

typedef struct Move Move;

/* The values that hold one buffer in turn, each overwriting the one before. */
typedef struct {
    int start, end;      /* when the first is written, and when the last is last used */
    Value *first, *last; /* NULL for a copy */
    bool is_free;        /* it may still be given the buffer of a result */
    Move *incoming;      /* the result that must end up in this buffer */
    int outgoing;        /* how many other results have yet to leave it */
} Chain;

typedef struct Life Life;

/* A value, or a copy of one. */
struct Life {
    Chain *chain;
    Instr *name; /* an instruction that yields it */
    int unread;
    bool is_writable;
    bool stays;  /* it is on the way from a parameter to the result that belongs in that parameter's buffer */
    Life *moved; /* the copy that its remaining readers use */
};

struct Move {
    Chain *from, *to; /* `to` is NULL for a new buffer */
    int position, ready;
    bool is_done;
};

typedef struct {
    Flow flow;
    Life *lives; /* by value id */
    Computation *computation;
    InstrList order; /* as it was before any copy */
} Inserter;

static Life *current(const Inserter *in, const Value *value)
{
    Life *life = &in->lives[value->id];
    return life->moved ? life->moved : life;
}

static Chain *new_chain(Inserter *in, Value *first, int time, bool is_free)
{
    Chain chain = {.start = time, .end = time, .first = first, .last = first, .is_free = is_free};
    return arena_copy(in->flow.arena, &chain, sizeof chain);
}

/* Copies `name`, which is in `from`, in the first gap from `time` on. */
static Life *copy_out(Inserter *in, Instr *name, Chain *from, int time)
{
    int gap = (int)round_up(time, 2);
    assert(in->order.at);
    Builder b = builder_for(in->computation, name);
    b.before = gap / 2 < in->order.count ? in->order.at[gap / 2] : NULL;
    from->end = (int)max_of(from->end, gap);
    Life copy = {new_chain(in, NULL, gap, true), build(&b, OP_COPY, name->shape, &name, 1, NULL), .is_writable = true};
    return arena_copy(in->flow.arena, &copy, sizeof copy);
}

static void redirect(Instr *holder, int position, Instr *copy)
{
    const Shape *shape = holder->operands[position]->shape;
    if (shape != copy->shape) {
        Builder b = builder_at(copy);
        b.before = copy->next;
        copy = build(&b, OP_BITCAST, shape, &copy, 1, NULL);
    }
    instr_set_operand(holder, position, copy);
}

/* Counts a read as made, and returns what it reads. */
static Life *take_read(Inserter *in, const Read *read)
{
    Life *life = current(in, read->value);
    if (life != &in->lives[read->value->id])
        redirect(read->holder, read->position, life->name);
    else if (read->holder)
        life->name = read->holder->operands[read->position];
    life->unread--;
    return life;
}

/* Whether `heir` can have its source's buffer. If that is where it belongs, the other readers are given a copy. */
static bool vacate(Inserter *in, const Value *heir, int time)
{
    Life *life = current(in, heir->source);
    if (!life->is_writable || !life->unread)
        return life->is_writable;
    if (!in->lives[heir->id].stays || heir->source->is_sent || life != &in->lives[heir->source->id])
        return false;
    life->moved = copy_out(in, life->name, life->chain, time - 1);
    life->moved->unread = life->unread;
    return true;
}

static void overwrite(Inserter *in, const Read *read, int time)
{
    Life *life = take_read(in, read);
    if (!vacate(in, read->heir, time)) {
        life = copy_out(in, read->holder->operands[read->position], life->chain, time - 1);
        instr_set_operand(read->holder, read->position, life->name);
    }
    in->lives[read->heir->id].chain = life->chain;
}

static void define(Inserter *in, Value *value, int time)
{
    Life *life = &in->lives[value->id];
    if (value->instr->op == OP_CONDITIONAL && value->source) {
        Chain *chain = current(in, value->source)->chain;
        if (vacate(in, value, time))
            life->chain = chain;
        else
            value->source = NULL;
    }
    if (!life->chain)
        life->chain = new_chain(in, value, time, value->is_writable && value->instr->op != OP_PARAMETER);
    life->is_writable = value->is_writable;
    life->chain->last = value;
    life->chain->end = time;
}

static void protect(Inserter *in, const Instr *instr, int time)
{
    const Effects *effects = flow_effects(&in->flow, instr);
    for (int i = 0; i < effects->reads.count; i++)
        if (effects->reads.at[i].heir)
            overwrite(in, &effects->reads.at[i], time);
    for (int i = 0; i < effects->reads.count; i++)
        if (!effects->reads.at[i].heir)
            take_read(in, &effects->reads.at[i])->chain->end = time;
    for (int i = 0; i < shape_output_count(instr_results(instr)); i++)
        if (flow_made(&in->flow, instr, i))
            define(in, effects->outputs[i], instr->op == OP_PARAMETER ? 0 : time);
}

/* Whether the result can be computed in its buffer from the start, with no copy. */
static bool place_directly(Inserter *in, const Move *move)
{
    Chain *from = move->from, *to = move->to;
    if (from == to || !from->is_free)
        return from == to;
    if (to && to->end >= from->start) {
        if (to->end > from->start || !from->first || !flow_may_overwrite(&in->flow, from->first, to->last))
            return false;
        if (from->first->instr->op == OP_CONDITIONAL)
            from->first->source = to->last;
    }
    from->is_free = false;
    return true;
}

static void copy_result(Inserter *in, Move *move, int earliest)
{
    Instr *root = in->computation->root;
    int time = (int)max_of(max_of(move->ready, move->from->end), earliest);
    const Life *copy = copy_out(in, root->operands[move->position], move->from, time);
    instr_set_operand(root, move->position, copy->name);
    move->from = copy->chain;
}

/* Makes a move if nothing has yet to leave its buffer, and then the moves that were waiting for it. */
static void make_moves(Inserter *in, Move *move)
{
    while (move && !move->is_done && !(move->to && move->to->outgoing)) {
        Chain *from = move->from;
        if (!place_directly(in, move))
            copy_result(in, move, move->to ? move->to->end : 0);
        move->is_done = true;
        from->outgoing -= from != move->to;
        move = from->incoming;
    }
}

static void move_results(Inserter *in, const int *times)
{
    Instr *root = in->computation->root;
    VEC(Move *) moves = {0};
    for (int i = 0; i < root->operand_count; i++) {
        const Result *result = &in->flow.results[in->computation->id][i];
        if (result->is_passed || !result->value->bytes)
            continue;
        Move *move = ARENA_NEW(in->flow.arena, Move);
        move->position = i;
        move->ready = times[root->operands[i]->id];
        move->from = take_read(in, &(Read){result->value, root, i, NULL})->chain;
        move->to = result->home ? in->lives[result->home->id].chain : NULL;
        assert(move->from);
        move->from->outgoing += move->from != move->to;
        if (move->to)
            move->to->incoming = move;
        VEC_PUSH(in->flow.arena, &moves, move);
    }
    for (int i = 0; i < moves.count; i++)
        make_moves(in, moves.at[i]);
    /* What is left are cycles. Each is broken by a temporary. */
    for (int i = 0; i < moves.count; i++) {
        Move *move = moves.at[i];
        Chain *from = move->from;
        if (move->is_done)
            continue;
        copy_result(in, move, 0);
        move->from->outgoing++;
        from->outgoing--;
        make_moves(in, from->incoming);
    }
}

/* Marks the way, if the value comes from `home` through in-place ops alone. */
static void mark_staying(Inserter *in, const Value *value, const Value *home)
{
    if (value->origin == home)
        for (; value; value = value->source)
            in->lives[value->id].stays = true;
}

static void count_reads(Inserter *in)
{
    FOR_EACH_INSTR(instr, in->computation) {
        const Effects *effects = flow_effects(&in->flow, instr);
        for (int i = 0; i < effects->reads.count; i++)
            in->lives[effects->reads.at[i].value->id].unread++;
        VEC_PUSH(in->flow.arena, &in->order, instr);
    }
    for (int i = 0; i < shape_output_count(in->computation->root->shape); i++) {
        const Result *result = &in->flow.results[in->computation->id][i];
        in->lives[result->value->id].unread++;
        mark_staying(in, result->value, result->home);
    }
}

static void insert_in(Inserter *in, Computation *computation)
{
    in->computation = computation;
    in->order = (InstrList){0};
    count_reads(in);
    int *times = ARENA_ARRAY(in->flow.arena, int, computation->id_limit);
    for (int i = 0; i < in->order.count; i++)
        protect(in, in->order.at[i], times[in->order.at[i]->id] = 2 * i + 1);
    /* A condition's root is read where it lies. */
    if (computation->root->op == OP_TUPLE) {
        move_results(in, times);
        instr_move(computation->root, NULL);
    }
    for (int i = 0; i < in->order.count; i++) {
        Instr *instr = in->order.at[i];
        if (instr->op != OP_WHILE && instr->op != OP_CONDITIONAL)
            continue;
        /* The tuples may now hold copies that were inserted after them. */
        for (int j = instr->op == OP_CONDITIONAL; j < instr->operand_count; j++)
            instr_move(instr->operands[j], instr);
        if (instr->op == OP_CONDITIONAL)
            flow_settle_branches(&in->flow, instr);
    }
}

static bool insert_copies(PassContext *context)
{
    Inserter in = {.flow = flow_analyze(context->module, context->scratch)};
    in.lives = ARENA_ARRAY(context->scratch, Life, in.flow.values.count);
    ComputationList computations = module_control_computations(context->module, context->scratch);
    for (int i = computations.count - 1; i >= 0; i--)
        insert_in(&in, computations.at[i]);
    return true;
}

const Pass pass_insert_copies = {
    .name = "insert-copies",
    .summary = "copy what in-place updates, loops and results would otherwise destroy",
    .requires = IR_TUPLES_FLAT | IR_FUSED | IR_SCHEDULED,
    .establishes = IR_COPIES_INSERTED,
    .breaks = IR_BUFFERS_ASSIGNED,
    .run = insert_copies,
};
