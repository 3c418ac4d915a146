#include "backend_cuda/shapes/shapes.h"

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
