/* The scan kernel, for cumulative reductions. Threads share a row and carry its total from tile to tile; along any
 * other dimension each thread walks its own column. The `lower` pass cuts up a scan that would leave the GPU idle.
 *
 * Consumers take each result where it is made. They may include more scans, and reductions, along the same lines. */
#include "backend_cuda/emit/reducer.h"
#include "backend_cuda/shapes/shapes.h"

enum { COMPONENTS = 4, LOADS_IN_FLIGHT = 8 };

/* A reducer, and the variable for what it has combined so far. */
typedef struct {
    Reducer reducer;
    const char *state;
} Running;

typedef struct {
    Dims space; /* outer, length, inner */
    bool backward;
    VEC(Running) scans; /* each after those that it depends on */
    Running totals;     /* with no state if there are no reductions */
    Launch launch;

    /* Of a row. */
    int64_t threads;
    const Expr *row, *place;
    const Guard *guard;
} Lines;

static Running emit_running(Emitter *e, InstrList reductions, const char *stem)
{
    Running running = {.reducer = emit_reducer(e, reductions)};
    running.state = emit_name(e, stem);
    emit_line(e, "%s %s = %s;", running.reducer.state_type, running.state, running.reducer.start);
    return running;
}

static Index scan_index(Emitter *e, const Lines *l, const Expr *outer, const Expr *step, const Expr *inner)
{
    if (l->backward)
        step = expr_affine(&e->algebra, step, -1, l->space.at[1] - 1);
    return index_from_coordinates(&e->algebra, (const Expr *[]){outer, step, inner}, l->space);
}

static void emit_consumers(Emitter *e, const Lines *l, const Index *index, const Guard *guard)
{
    if (l->totals.state)
        emit_accumulate(e, &l->totals.reducer, l->totals.state, l->space, index, guard);
    emit_outputs(e, l->space, index, guard);
}

static void emit_columns(Emitter *e, Lines *l)
{
    Dims columns = DIMS(l->space.at[0], l->space.at[2]);
    Index column = index_from_linear(&e->algebra, emit_flat_grid(e, dims_product(columns), &l->launch), columns);
    const Expr *step =
        emit_open_for(e, l->space.at[1], limit_repeats(e, config_value(e->config, "loads", LOADS_IN_FLIGHT)));
    Index index = scan_index(e, l, column.at[0], step, column.at[1]);
    for (int i = 0; i < l->scans.count; i++) {
        const Running *scan = &l->scans.at[i];
        emit_accumulate(e, &scan->reducer, scan->state, l->space, &index, NULL);
        emit_bind_results(e, &scan->reducer, scan->state, false);
    }
    emit_consumers(e, l, &index, NULL);
    emit_close(e, "");
    if (l->totals.state)
        emit_bind_results(e, &l->totals.reducer, l->totals.state, false);
    emit_outputs(e, columns, &column, NULL);
}

static void emit_row_grid(Emitter *e, Lines *l)
{
    Algebra *algebra = &e->algebra;
    Launch *launch = &l->launch;
    int64_t most_threads = state_bytes(find_heroes(e, KERNEL_SCAN)) > MOST_ROW_STATE_BYTES
                               ? WARP_SIZE
                               : config_value(e->config, "threads", BLOCK_THREADS);
    l->threads = min_of(power_of_two_above(ceiling_divide(l->space.at[1], e->components)), most_threads);
    launch->threads = l->threads > WARP_SIZE ? l->threads : BLOCK_THREADS / 2;
    launch->blocks = ceiling_divide(l->space.at[0] * l->threads, launch->threads);
    const Expr *thread =
        expr_add_scaled(algebra, emit_thread(e, launch->threads), launch->threads, emit_block(e, launch->blocks));
    l->row = emit_bounded(e, &l->guard, expr_divide(algebra, thread, l->threads), l->space.at[0]);
    l->place = expr_remainder(algebra, thread, l->threads);
}

/* What is masked comes after every real element, so its value never shows. */
static void emit_tile(Emitter *e, const Lines *l, const Running *scan, const Index *index, const Guard *guard)
{
    const char *input = emit_input_state(e, &scan->reducer, l->space, index, guard), *states = emit_name(e, "states");
    const char *state = emit_text(e, "%s[%s]", states, e->components > 1 ? "v" : "0");
    emit_line(e, "%s %s[%d];", scan->reducer.state_type, states, e->components);
    emit_statement(e, e->components > 1, emit_text(e, "%s = %s", state, input));
    emit_line(e, "scan_tile<%" PRId64 ">(%s, %s, %s);", l->threads, states, scan->state, scan->reducer.combine);
    emit_bind_results(e, &scan->reducer, state, e->components > 1);
}

static void emit_rows(Emitter *e, Lines *l)
{
    emit_set_vector_size(e, limit_vector_size(e, config_value(e->config, "components", COMPONENTS)));
    emit_row_grid(e, l);
    const Expr *tile = emit_open_for(e, ceiling_divide(l->space.at[1], l->threads * e->components), 1);
    const Expr *step = emit_vector_of(e, expr_add_scaled(&e->algebra, l->place, l->threads, tile));
    const Guard *guard = emit_guard(e, l->guard, step, l->space.at[1]);
    Index index = scan_index(e, l, l->row, step, expr_constant(&e->algebra, 0));
    for (int i = 0; i < l->scans.count; i++)
        emit_tile(e, l, &l->scans.at[i], &index, guard);
    emit_consumers(e, l, &index, guard);
    emit_close(e, "");
    const Running *totals = &l->totals;
    if (totals->state) {
        emit_line(e, "%s = reduce_row<%" PRId64 ", %" PRId64 ">(%s, %s, %s);", totals->state, l->threads,
                  l->launch.threads, totals->state, totals->reducer.start, totals->reducer.combine);
        emit_bind_results(e, &totals->reducer, totals->state, false);
    }
    emit_row_outputs(e, l->row, l->space.at[0], l->threads, l->guard);
}

/* Threads share a row so that their accesses coalesce. If the rows never touch memory, as with paths drawn at random,
 * and are enough to fill the GPU, that would only cost shuffles and barriers. */
static bool shares_rows(const Emitter *e, Extents extents)
{
    int64_t largest = 0;
    for (int i = 0; i < e->body->parameters.count; i++)
        largest = max_of(largest, shape_size(e->body->parameters.at[i]->shape));
    for (int i = 0; i < e->outputs.count; i++)
        largest = max_of(largest, shape_size(e->outputs.at[i].instr->shape));
    bool touches_rows = largest > max_of(extents.outer, extents.length);
    return extents.inner == 1 && (touches_rows || extents.outer < gpu_threads_to_fill(e->gpu));
}

void emit_scan_kernel(Emitter *e)
{
    InstrList scans = find_heroes(e, KERNEL_SCAN);
    Extents extents = instr_extents(scans.at[0]);
    Lines l = {.space = DIMS(extents.outer, extents.length, extents.inner),
               .backward = scans_backward(scans.at[0]),
               .launch.kind = "scan"};
    for (int i = 0; i < scans.count; i++)
        VEC_PUSH(e->arena, &l.scans, emit_running(e, (InstrList){.at = &scans.at[i], .count = 1}, "carry"));
    InstrList totals = find_heroes(e, extents.inner == 1 ? KERNEL_ROW : KERNEL_COLUMN);
    if (totals.count)
        l.totals = emit_running(e, totals, "total");
    (shares_rows(e, extents) ? emit_rows : emit_columns)(e, &l);
    emit_launch(e, l.launch);
}
