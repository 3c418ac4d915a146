/* The loop kernel: each thread computes a few adjacent elements of every output.
 *
 * Outputs that have nothing to do with each other are parts, which get blocks of their own. Parts that differ only in
 * their arrays share their code. */
#include <stdlib.h>
#include <string.h>

#include "backend_cuda/shapes/shapes.h"

/* A smaller array is better spread over more threads. */
enum { LEAST_VECTOR_SIZE = 1024 };

typedef struct {
    int64_t size;
    Outputs outputs;
    InstrList instrs;
    int number;
    /* Once it is written: */
    const char *code;
    Pointers pointers;
    int64_t blocks;
} Part;

typedef VEC(Part) Parts;

/* Lists what an output is computed from, and gives it one leader with the outputs of its size that share an array of
 * that size with it. Such outputs must be one part, as one of them may overwrite that array. */
static void trace_output(Emitter *e, int number, int *owners, int *leaders, InstrList *instrs)
{
    const Instr *output = e->outputs.at[number].instr;
    int64_t size = shape_size(output_domain(output));
    bool *seen = ARENA_ARRAY(e->arena, bool, e->body->id_limit);
    VEC_PUSH(e->arena, instrs, (Instr *)output);
    for (int next = 0; next < instrs->count; next++) {
        const Instr *instr = instrs->at[next];
        if (shape_size(shape_output(instr->shape, 0)) == size && instr->op != OP_BROADCAST && instr->op != OP_IOTA) {
            int merged = leaders[number], kept = owners[instr->id] ? leaders[owners[instr->id] - 1] : merged;
            for (int i = 0; i <= number; i++)
                leaders[i] = leaders[i] == merged ? kept : leaders[i];
            owners[instr->id] = number + 1;
        }
        for (int i = 0; i < instr->operand_count; i++)
            if (!seen[instr->operands[i]->id]) {
                seen[instr->operands[i]->id] = true;
                VEC_PUSH(e->arena, instrs, instr->operands[i]);
            }
    }
}

static Parts find_parts(Emitter *e)
{
    int count = e->outputs.count, first_scalar = -1;
    int *owners = ARENA_ARRAY(e->arena, int, e->body->id_limit), *leaders = ARENA_ARRAY(e->arena, int, count);
    InstrList *traces = ARENA_ARRAY(e->arena, InstrList, count);
    for (int i = 0; i < count; i++) {
        bool is_scalar = shape_size(output_domain(e->outputs.at[i].instr)) == 1;
        first_scalar = is_scalar && first_scalar < 0 ? i : first_scalar;
        leaders[i] = is_scalar ? first_scalar : i;
        trace_output(e, i, owners, leaders, &traces[i]);
    }
    Parts parts = {0};
    for (int leader = 0; leader < count; leader++) {
        if (leaders[leader] != leader)
            continue;
        Part part = {.size = shape_size(output_domain(e->outputs.at[leader].instr)), .number = parts.count};
        bool *listed = ARENA_ARRAY(e->arena, bool, e->body->id_limit);
        for (int i = 0; i < count; i++) {
            if (leaders[i] == leader)
                VEC_PUSH(e->arena, &part.outputs, e->outputs.at[i]);
            for (int j = 0; leaders[i] == leader && j < traces[i].count; j++)
                if (!listed[traces[i].at[j]->id]) {
                    listed[traces[i].at[j]->id] = true;
                    VEC_PUSH(e->arena, &part.instrs, traces[i].at[j]);
                }
        }
        VEC_PUSH(e->arena, &parts, part);
    }
    return parts;
}

/* Takes the part in hand, and returns its number of chunks. */
static int64_t start_part(Emitter *e, const Part *part)
{
    e->outputs = part->outputs;
    e->instrs = part->instrs;
    emit_set_lanes(e, part->size < LEAST_VECTOR_SIZE ? 1 : choose_lanes(e, part->size));
    return ceiling_divide(part->size, e->lanes);
}

static void emit_chunk(Emitter *e, const Part *part, const Expr *chunk)
{
    const Expr *position = emit_lanes_of(e, chunk);
    Index index = index_from_linear(&e->algebra, position, DIMS(part->size));
    emit_outputs(e, DIMS(part->size), &index, emit_guard(e, NULL, position, part->size));
}

static void write_part(Emitter *e, Part *part)
{
    emit_restart(e, 2);
    e->pointers = &part->pointers;
    int64_t chunks = start_part(e, part);
    part->blocks = ceiling_divide(chunks, BLOCK_THREADS);
    const Expr *block = expr_variable(&e->algebra, "block", part->blocks, false);
    const Guard *guard = NULL;
    const Expr *chunk = emit_bounded(
        e, &guard, expr_add_scaled(&e->algebra, emit_thread(e, BLOCK_THREADS), BLOCK_THREADS, block), chunks);
    emit_open(e, emit_text(e, "if (%s)", guard ? guard->condition.text : "true"));
    emit_chunk(e, part, chunk);
    emit_close(e, "");
    for (int i = 0; i < part->pointers.count; i++)
        emit_line(e, "// %s", part->pointers.at[i].declaration);
    e->pointers = NULL;
    part->code = emit_restart(e, 1);
}

/* The largest come first, so that most blocks find theirs at once. */
static int by_size_and_code(const void *left, const void *right)
{
    const Part *a = left, *b = right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    int order = strcmp(a->code, b->code);
    return order ? order : a->number - b->number;
}

/* Writes the code of `count` equal parts once, after picking this block's arrays. Returns the block after theirs. */
static int64_t emit_equal_parts(Emitter *e, const Part *parts, int count, int64_t first_block)
{
    int64_t blocks = parts->blocks, end = first_block + count * blocks;
    emit_open(e, emit_text(e, "%sif (blockIdx.x < %" PRId64 ")", first_block ? "else " : "", end));
    emit_line(e,
              "u32 part = (blockIdx.x - %" PRId64 ") / %" PRId64 ", block = (blockIdx.x - %" PRId64 ") %% %" PRId64 ";",
              first_block, blocks, first_block, blocks);
    for (int p = 0; p < parts->pointers.count; p++) {
        Writer choice = {.arena = e->arena};
        for (int i = 1; i < count; i++)
            if (strcmp(parts[i].pointers.at[p].parameter, parts->pointers.at[p].parameter) != 0)
                writer_format(&choice, "part == %d ? %s : ", i, parts[i].pointers.at[p].parameter);
        emit_line(e, "%s = %s%s;", parts->pointers.at[p].declaration, writer_text(&choice),
                  parts->pointers.at[p].parameter);
    }
    writer_string(&e->code, parts->code);
    emit_close(e, "");
    return end;
}

static void emit_parts(Emitter *e, Parts parts, Launch *launch)
{
    for (int i = 0; i < parts.count; i++)
        write_part(e, &parts.at[i]);
    qsort(parts.at, (size_t)parts.count, sizeof(Part), by_size_and_code);
    /* A scalar that replaces an operand, as a loop's counter does, waits until every block has read that. */
    int shared = parts.count - e->overwrites_scalar;
    launch->threads = BLOCK_THREADS;
    for (int first = 0, end = 0; first < shared; first = end) {
        while (end < shared && parts.at[end].size == parts.at[first].size &&
               !strcmp(parts.at[end].code, parts.at[first].code))
            end++;
        launch->blocks = emit_equal_parts(e, parts.at + first, end - first, launch->blocks);
    }
    if (e->overwrites_scalar) {
        launch->counters = 1;
        emit_open(e, emit_text(e, "if (arrives_last<%" PRId64 ">(counters) && threadIdx.x == 0)", launch->blocks));
        start_part(e, &parts.at[shared]);
        emit_chunk(e, &parts.at[shared], expr_constant(&e->algebra, 0));
        emit_close(e, "");
    }
}

void emit_loop_kernel(Emitter *e, const Instr *hero)
{
    (void)hero;
    Parts parts = find_parts(e);
    Launch launch = {.kind = "loop"};
    if (parts.count > 1)
        emit_parts(e, parts, &launch);
    else
        emit_chunk(e, parts.at, emit_flat_grid(e, start_part(e, parts.at), &launch));
    emit_launch(e, launch);
}
