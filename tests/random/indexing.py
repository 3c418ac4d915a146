"""Gathers and scatters."""

from dataclasses import dataclass

from computation import ANY, INTEGERS, Value, step


@dataclass
class Windows:
    """Where some windows lie in an array. The fields have the meanings of gather's attributes."""

    indices: Value
    dims: list  # of all the windows together
    sizes: list
    offsets: list
    collapsed: list
    indexed: list
    batching: list
    indices_batching: list
    vector_dim: int


def random_windows(c, x):
    axes = c.shuffled(range(x.rank))
    split = c.rng.randint(1, min(x.rank, 3))
    indexed, batching = axes[:split], sorted(c.some(axes[split:], 0.35))
    sizes = [c.rng.choice([size, size, c.rng.randint(1, size)]) for size in x.dims]
    for d in indexed + batching:
        sizes[d] = 1 if d in batching else c.rng.choice([1, 1, min(x.dims[d], 3)])
    collapsed = c.some([d for d in range(x.rank) if sizes[d] == 1 and d not in batching], 0.7)
    window = [size for d, size in enumerate(sizes) if d not in collapsed + batching]

    batch = {d: x.dims[d] for d in batching}
    for extra in range(c.rng.choice([0, 1, 1, 1, 2])):
        batch[x.rank + extra] = c.size_beside([*window, *batch.values()], 2048)
    order = c.shuffled(batch)
    index_dims, vector_dim = [batch[d] for d in order], len(order)
    if split > 1 or c.chance(0.5):
        vector_dim = c.rng.randint(0, len(order))
        index_dims.insert(vector_dim, split)
    indices = c.indices(index_dims, c.rng.choice([x.dims[d] for d in indexed]))
    indices = c.convert(indices, c.rng.choice(INTEGERS)) if c.chance(0.3) else indices

    offsets = sorted(c.rng.sample(range(len(window) + len(order)), len(window)))
    dims = [batch[d] for d in order]
    for position, size in zip(offsets, window, strict=True):
        dims.insert(position, size)
    indices_batching = [order.index(d) + (order.index(d) >= vector_dim) for d in batching]
    return Windows(indices, dims, sizes, offsets, collapsed, indexed, batching, indices_batching, vector_dim)


@step(weight=2, types=ANY, ranks=range(1, 5))
def gather(c, x):
    windows = random_windows(c, x)
    return c.add(
        x.type,
        windows.dims,
        "gather",
        [x, windows.indices],
        offset_dims=windows.offsets,
        collapsed_slice_dims=windows.collapsed,
        start_index_map=windows.indexed,
        operand_batching_dims=windows.batching,
        start_indices_batching_dims=windows.indices_batching,
        index_vector_dim=windows.vector_dim,
        slice_sizes=windows.sizes,
    )


@step(weight=3, types=ANY, ranks=range(1, 5))
def scatter(c, x):
    windows = random_windows(c, x)
    arrays = [x] + [c.like(c.rng.choice(INTEGERS + ANY), x.dims) for _ in range(c.rng.choice([0, 0, 0, 1, 2]))]
    kinds = [y.type for y in arrays]
    # Subtraction is not commutative, and yet the order of the updates does not show.
    ops = ["subtract" if kind in INTEGERS and c.chance(0.2) else c.exact_op(kind) for kind in kinds]
    results = c.add_several(
        arrays,
        "scatter",
        [*arrays, windows.indices, *(c.like(kind, windows.dims) for kind in kinds)],
        update_window_dims=windows.offsets,
        inserted_window_dims=windows.collapsed,
        scatter_dims_to_operand_dims=windows.indexed,
        input_batching_dims=windows.batching,
        scatter_indices_batching_dims=windows.indices_batching,
        index_vector_dim=windows.vector_dim,
        to_apply=c.reducer(kinds, ops),
    )
    return c.keep_others(results)
