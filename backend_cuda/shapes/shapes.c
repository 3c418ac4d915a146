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
    if (e->shares_launch) {
        const char *name = emit_name(e, "thread");
        *launch = (Launch){launch->kind, .blocks = ceiling_divide(count, BLOCK_THREADS), .threads = BLOCK_THREADS,
                           .count = count};
        emit_line(e, "%s %s = u64(blockIdx.x) * %d + threadIdx.x;", count > INT32_MAX ? "u64" : "u32", name,
                  BLOCK_THREADS);
        emit_line(e, "if (%s >= count) return;", name);
        return expr_variable(&e->algebra, name, count, false);
    }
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

static void (*const emitters[])(Emitter *, const Instr *) = {
    [KERNEL_LOOP] = emit_loop_kernel,       [KERNEL_ROW] = emit_row_kernel,
    [KERNEL_COLUMN] = emit_column_kernel,   [KERNEL_TRANSPOSE] = emit_transpose_kernel,
    [KERNEL_SCATTER] = emit_scatter_kernel, [KERNEL_SORT] = emit_sort_kernels,
    [KERNEL_SCAN] = emit_scan_kernel,       [KERNEL_DOT] = emit_dot_kernel,
};

void emit_kernels(Emitter *e, const Instr *fusion)
{
    const Instr *hero = fusion_hero(fusion);
    if (fusion->attributes->fusion_kind == FUSION_OUTPUT)
        emit_attention_kernel(e);
    else if (hero && hero->op == OP_WHILE)
        emit_lanes_kernel(e, hero);
    else
        emitters[hero ? instr_kernel_shape(hero) : KERNEL_LOOP](e, hero);
}
