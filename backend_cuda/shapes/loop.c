/* The loop kernel: each thread computes a few adjacent elements of every output, or of an in-place update. */
#include "backend_cuda/shapes/shapes.h"

/* A smaller array is better spread over more threads. */
enum { LEAST_VECTOR_SIZE = 1024 };

InstrList find_heroes(Emitter *e, KernelShape shape)
{
    InstrList heroes = {0};
    FOR_EACH_INSTR(instr, e->body)
        if (instr_kernel_shape(instr) == shape)
            VEC_PUSH(e->arena, &heroes, instr);
    return heroes;
}

const Expr *emit_flat_grid(Emitter *e, int64_t count, Launch *launch)
{
    int64_t most = count < THREADS_TO_FILL_GPU ? BLOCK_THREADS / 2 : BLOCK_THREADS;
    launch->threads = min_of(round_up(count, WARP_SIZE), most);
    launch->blocks = ceiling_divide(count, launch->threads);
    const Expr *thread = emit_thread(e, launch->threads);
    const Guard *guard = NULL;
    thread = emit_bounded(e, &guard,
                          expr_add_scaled(&e->algebra, thread, launch->threads, emit_block(e, launch->blocks)), count);
    if (guard)
        emit_line(e, "if (!%s) return;", guard->condition.text);
    return thread;
}

static void emit_update(Emitter *e, const Instr *update, const Expr *position, const Guard *guard)
{
    Index index = index_from_linear(&e->algebra, position, update->operands[1]->shape->dims);
    Value value = emit_element(e, update->operands[1], &index, guard);
    emit_store(e, "out0", emit_dynamic_index(e, update, &index).linear, guard, value);
}

void emit_loop_kernel(Emitter *e, const Instr *hero)
{
    int64_t size = shape_size((hero ? hero->operands[1] : e->outputs.at[0])->shape);
    emit_set_lanes(e, size < LEAST_VECTOR_SIZE ? 1 : choose_lanes(e, size));
    Launch launch = {.kind = hero ? "update" : "loop"};
    const Expr *position = emit_lanes_of(e, emit_flat_grid(e, ceiling_divide(size, e->lanes), &launch));
    const Guard *guard = emit_guard(e, NULL, position, size);
    if (hero) {
        emit_update(e, hero, position, guard);
    } else {
        Index index = index_from_linear(&e->algebra, position, DIMS(size));
        emit_outputs(e, DIMS(size), &index, guard);
    }
    emit_launch(e, launch);
}
