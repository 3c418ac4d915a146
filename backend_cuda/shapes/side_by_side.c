/* Independent kernels in one launch. Each part's code becomes a function of its arrays and of its own `blockIdx`, and
 * parts that differ only in their arrays share one. */
#include <stdlib.h>
#include <string.h>

#include "backend_cuda/shapes/shapes.h"

typedef struct {
    int number;
    Launch launch;
    const char *function; /* its parameters and body */
    VEC(const char *) arguments;
    bool is_scalar;
} Part;

static void add_argument(Emitter *e, Part *part, Writer *function, const char *parameter, const char *argument)
{
    writer_format(function, ", %s", parameter);
    VEC_PUSH(e->arena, &part->arguments, argument);
}

/* Takes the part's share of the scratch memory and counters of `whole`. */
static Part write_part(Emitter *e, const Instr *fusion, int first_output, Launch *whole)
{
    Emitter inner;
    emitter_start(&inner, e->arena, fusion, e->options);
    inner.shares_launch = true;
    inner.code.depth++;
    emit_kernels(&inner, fusion);
    Part part = {.number = first_output, .launch = inner.launches.at[0]};
    part.is_scalar = shape_size(output_domain(fusion_output(fusion, 0))) == 1;
    Writer function = {.arena = e->arena};
    writer_string(&function, "[](uint3 blockIdx");
    for (int i = 0; i < fusion->operand_count; i++)
        add_argument(e, &part, &function, emit_text(e, "const %s *in%d", type_name(instr_type(fusion->operands[i])), i),
                     emit_text(e, "in%" PRId64, fusion->operands[i]->attributes->index));
    for (int i = 0; i < shape_output_count(fusion->shape); i++)
        add_argument(e, &part, &function, emit_text(e, "%s *out%d", type_name(shape_output(fusion->shape, i)->type), i),
                     emit_text(e, "out%d", first_output + i));
    if (part.launch.counters) {
        add_argument(e, &part, &function, "char *scratch", emit_text(e, "scratch + %" PRId64, whole->scratch_bytes));
        add_argument(e, &part, &function, "u32 *counters", emit_text(e, "counters + %" PRId64, whole->counters));
    }
    writer_format(&function, ") { // %" PRId64 " blocks of %" PRId64 " threads\n%s    }", part.launch.blocks,
                  part.launch.threads, part.launch.body);
    part.function = writer_text(&function);

    whole->kind = part.launch.kind;
    whole->threads = max_of(whole->threads, part.launch.threads);
    whole->scratch_bytes += round_up(part.launch.scratch_bytes, VECTOR_BYTES);
    whole->scratch_traffic += part.launch.scratch_traffic;
    whole->counters += part.launch.counters;
    return part;
}

/* The largest come first, so that most blocks find theirs at once, and the scalars last. */
static int by_size_and_code(const void *left, const void *right)
{
    const Part *a = left, *b = right;
    if (a->launch.blocks != b->launch.blocks)
        return a->launch.blocks > b->launch.blocks ? -1 : 1;
    int order = a->is_scalar != b->is_scalar ? a->is_scalar - b->is_scalar : strcmp(a->function, b->function);
    return order ? order : a->number - b->number;
}

/* Calls the function of `count` equal parts, with the arguments of the one that `part` names. */
static void emit_part_call(Emitter *e, const Part *parts, int count, const char *block)
{
    Writer arguments = {.arena = e->arena};
    for (int position = 0; position < parts->arguments.count; position++) {
        writer_string(&arguments, ", ");
        for (int i = 1; i < count; i++)
            if (strcmp(parts[i].arguments.at[position], parts->arguments.at[position]) != 0)
                writer_format(&arguments, "part == %d ? %s : ", i, parts[i].arguments.at[position]);
        writer_string(&arguments, parts->arguments.at[position]);
    }
    emit_line(e, "auto run = %s;", parts->function);
    emit_line(e, "if (threadIdx.x < %" PRId64 ") run(uint3{%s}%s);", parts->launch.threads, block,
              writer_text(&arguments));
}

static void emit_equal_parts(Emitter *e, const Part *parts, int count, Launch *whole)
{
    int64_t first = whole->blocks, each = parts->launch.blocks;
    whole->blocks += count * each;
    emit_open(e, emit_text(e, "%sif (blockIdx.x < %" PRId64 ")", first ? "else " : "", whole->blocks));
    emit_line(e, "u32 part = (blockIdx.x - %" PRId64 ") / %" PRId64 ";", first, each);
    emit_part_call(e, parts, count, emit_text(e, "blockIdx.x - %" PRId64 "u - part * %" PRId64 "u", first, each));
    emit_close(e, "");
}

void emit_side_by_side(Emitter *e, bool overwrites_scalar)
{
    Launch whole = {0};
    VEC(Part) parts = {0};
    for (int output = 0; output < e->outputs.count;) {
        const Instr *fusion = e->outputs.at[output].instr;
        fusion = fusion->op == OP_FUSION ? fusion : fusion->operands[0];
        VEC_PUSH(e->arena, &parts, write_part(e, fusion, output, &whole));
        output += shape_output_count(fusion->shape);
    }
    qsort(parts.at, (size_t)parts.count, sizeof(Part), by_size_and_code);
    /* A loop's scalar that replaces an operand, as a counter does, waits until every block has read that. */
    bool scalars_wait = overwrites_scalar && !strcmp(whole.kind, "loop");
    int count = parts.count - scalars_wait;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && !strcmp(parts.at[end].function, parts.at[first].function))
            end++;
        emit_equal_parts(e, parts.at + first, end - first, &whole);
    }
    if (scalars_wait) {
        whole.counters = 1;
        emit_open(e, emit_text(e, "if (arrives_last<%" PRId64 ">(counters))", whole.blocks));
        emit_part_call(e, parts.at + count, 1, "0");
        emit_close(e, "");
    }
    emit_launch(e, whole);
}
