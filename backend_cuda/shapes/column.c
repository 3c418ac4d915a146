/* The column kernel: reductions over dimensions that are not the minor ones. A block takes a tile of adjacent columns,
 * so loads coalesce. If that leaves the GPU idle, the rows are split over blocks, and the last to finish combines. */
#include "backend_cuda/emit/reducer.h"
#include "backend_cuda/shapes/shapes.h"

enum {
    LOADS_IN_FLIGHT = 4,
    /* Of all a thread's states, which cross shared memory. */
    MOST_STATE_BYTES = 128,
    /* Threads across a tile when there are few tiles: with 16-byte loads they still read a whole cache line. */
    NARROW_TILE = 8,
};

typedef struct {
    int64_t width, height; /* threads across and down a tile */
    int64_t tiles_across, tiles, splits, steps;
} Columns;

static Columns choose_geometry(const Emitter *e, Extents extents)
{
    int64_t chunks = extents.inner / e->lanes, blocks_wanted = THREADS_TO_FILL_GPU / BLOCK_THREADS;
    bool few = e->lanes >= 4 && extents.outer * chunks < WARP_SIZE * WARP_SIZE && extents.length >= BLOCK_THREADS;
    Columns c = {.width = min_of(power_of_two_above(chunks), few ? NARROW_TILE : WARP_SIZE)};
    c.height = BLOCK_THREADS / c.width;
    c.tiles_across = ceiling_divide(chunks, c.width);
    c.tiles = extents.outer * c.tiles_across;
    c.splits =
        min_of(ceiling_divide(blocks_wanted, c.tiles), max_of(extents.length / (2 * LOADS_IN_FLIGHT * c.height), 1));
    c.steps = ceiling_divide(extents.length, c.splits * c.height);
    c.splits = ceiling_divide(extents.length, c.steps * c.height);
    return c;
}

static void emit_combine_threads(Emitter *e, const Columns *c, const Reducer *reducer, Launch *launch)
{
    emit_line(e, "reduce_columns<%" PRId64 ", %d>(states, %s);", c->width, BLOCK_THREADS, reducer->combine);
    if (c->splits > 1) {
        emit_line(e,
                  "if (!finish_columns<%" PRId64 ", %" PRId64 ", %" PRId64 ", %d>(states, %s, %s, scratch, counters))",
                  c->splits, c->tiles, c->width, BLOCK_THREADS, reducer->start, reducer->combine);
        emit_line(e, "    return;");
        launch->scratch_bytes = launch->blocks * c->width * e->lanes * state_bytes(reducer->reductions);
        launch->scratch_traffic = 2 * launch->scratch_bytes;
        launch->counters = c->tiles;
    }
    emit_line(e, "if (threadIdx.x >= %" PRId64 ") return;", c->width);
    emit_bind_results(e, reducer, e->lanes > 1 ? "states[v]" : "states[0]", e->lanes > 1);
}

void emit_column_kernel(Emitter *e, const Instr *hero)
{
    Algebra *algebra = &e->algebra;
    Extents extents = instr_extents(hero);
    Dims wide = DIMS(extents.outer, extents.length, extents.inner), narrow = DIMS(extents.outer, extents.inner);
    Reducer reducer = emit_reducer(e, find_heroes(e, KERNEL_COLUMN));
    int lanes = lanes_dividing(choose_lanes(e, dims_product(wide)), extents.inner);
    while (lanes > 1 && lanes * state_bytes(reducer.reductions) > MOST_STATE_BYTES)
        lanes /= 2;
    emit_set_lanes(e, lanes);
    Columns c = choose_geometry(e, extents);
    Launch launch = {.kind = "column", .blocks = c.tiles * c.splits, .threads = BLOCK_THREADS};

    Index block =
        index_from_linear(algebra, emit_block(e, launch.blocks), DIMS(c.splits, extents.outer, c.tiles_across));
    Index thread = index_from_linear(algebra, emit_thread(e, BLOCK_THREADS), DIMS(c.height, c.width));
    const Guard *guard = NULL;
    const Expr *chunk = expr_add_scaled(algebra, thread.at[1], c.width, block.at[2]);
    const Expr *column = emit_lanes_of(e, emit_bounded(e, &guard, chunk, extents.inner / lanes));
    const char *state = lanes > 1 ? "states[v]" : "states[0]";
    emit_line(e, "%s states[%d];", reducer.state_type, lanes);
    emit_statement(e, lanes > 1, emit_text(e, "%s = %s", state, reducer.start));

    const Expr *step = expr_add_scaled(algebra, emit_open_for(e, c.steps, LOADS_IN_FLIGHT), c.steps, block.at[0]);
    const Guard *inside = guard;
    const Expr *row = emit_bounded(e, &inside, expr_add_scaled(algebra, thread.at[0], c.height, step), extents.length);
    Index index = index_from_coordinates(algebra, (const Expr *[]){block.at[1], row, column}, wide);
    emit_accumulate(e, &reducer, state, wide, &index, inside);
    emit_outputs(e, wide, &index, inside);
    emit_close(e, "");

    emit_combine_threads(e, &c, &reducer, &launch);
    index = index_from_coordinates(algebra, (const Expr *[]){block.at[1], column}, narrow);
    emit_outputs(e, narrow, &index, guard);
    emit_launch(e, launch);
}

void emit_partial_columns_kernel(Emitter *e, int64_t rows, int64_t columns)
{
    Algebra *algebra = &e->algebra;
    Reducer reducer = emit_reducer(e, find_heroes(e, KERNEL_COLUMN));
    Columns c = {.width = 2 * NARROW_TILE, .height = BLOCK_THREADS / (2 * NARROW_TILE), .splits = 1};
    Launch launch = {
        .kind = "column", .is_epilogue = true, .blocks = ceiling_divide(columns, c.width), .threads = BLOCK_THREADS};
    launch.scratch_bytes = launch.scratch_traffic = rows * columns * state_bytes(reducer.reductions);
    Index thread = index_from_linear(algebra, emit_thread(e, BLOCK_THREADS), DIMS(c.height, c.width));
    const Guard *guard = NULL;
    const Expr *column =
        emit_bounded(e, &guard, expr_add_scaled(algebra, thread.at[1], c.width, emit_block(e, launch.blocks)), columns);
    emit_line(e, "%s states[1] = {%s};", reducer.state_type, reducer.start);

    const Expr *row = expr_add_scaled(algebra, thread.at[0], c.height,
                                      emit_open_for(e, ceiling_divide(rows, c.height), 2 * LOADS_IN_FLIGHT));
    const Guard *inside = emit_guard(e, guard, row, rows);
    const char *offset = emit_index_text(e, expr_add_scaled(algebra, column, columns, row));
    const char *step = emit_text(e, "states[0] = %s(states[0], load_value<%s>(scratch, %s))", reducer.combine,
                                 reducer.state_type, offset);
    emit_statement(e, false, guarded(e, inside, step));
    emit_close(e, "");

    emit_combine_threads(e, &c, &reducer, &launch);
    Index index = index_from_linear(algebra, column, DIMS(columns));
    emit_outputs(e, DIMS(columns), &index, guard);
    emit_launch(e, launch);
}
