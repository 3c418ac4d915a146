"""Steps that only move data."""

from computation import ANY, SIZES, Tuple, Value, listed, step


@step(weight=3, types=ANY)
def transpose(c, x):
    order = c.shuffled(range(x.rank))
    return c.add(x.type, [x.dims[d] for d in order], "transpose", [x], dimensions=order)


def regrouped(c, count):
    dims = []
    for _ in range(c.rng.randrange(3)):
        dims.append(c.rng.choice([size for size in SIZES if count % size == 0]))
        count //= dims[-1]
    return c.shuffled([*dims, count])


@step(weight=3, types=ANY)
def reshape(c, x):
    return c.reshape(x, regrouped(c, x.size))


@step(types=ANY)
def bitcast(c, x):
    dims = regrouped(c, x.size)
    laid_out = c.apply("copy", x, layout=c.shuffled(range(x.rank)))
    return c.add(x.type, dims, "bitcast", [laid_out], layout=c.shuffled(range(len(dims))))


@step(weight=2, types=ANY, ranks=range(5))
def broadcast(c, x):
    places = c.shuffled(range(x.rank + 1))
    kept = places[1:] if c.chance(0.2) else sorted(places[1:])
    sizes = dict(zip(kept, x.dims, strict=True))
    return c.spread(x, [sizes.get(d) or c.size_beside(x.dims) for d in range(x.rank + 1)], kept)


@step(types=ANY)
def reverse(c, x):
    return c.apply("reverse", x, dimensions=c.some(range(x.rank)))


def take(c, x, ranges):
    return c.add(x.type, map(len, ranges), "slice", [x], slice=[f"[{r.start}:{r.stop}:{r.step}]" for r in ranges])


@step(weight=2, types=ANY, ranks=range(1, 7))
def sliced(c, x):
    ranges = []
    for size in x.dims:
        start = c.rng.choice([0, 0, size // 2, c.rng.randrange(size)])
        stop = c.rng.choice([size, c.rng.randint(start + 1, size)])
        ranges.append(range(start, stop, c.rng.choice([1, 1, 1, 2, 3])))
    return take(c, x, ranges)


@step(types=ANY, ranks=range(1, 7))
def pad(c, x):
    pads = [[c.rng.choice(row) for row in ([0, 0, 1, 8, -1], [0, 0, 3, 8, -2], [0, 0, 0, 1])] for _ in x.dims]
    dims = [size + low + high + max(size - 1, 0) * gap for size, (low, high, gap) in zip(x.dims, pads, strict=True)]
    if not c.fits(dims):
        return None
    filler = c.like(x.type, []) if c.chance(0.3) else c.constant(x.type, c.rng.choice([0, 7]))
    return c.add(x.type, dims, "pad", [x, filler], padding="x".join(listed(row).replace(",", "_") for row in pads))


def resized(dims, axis, size):
    return [*dims[:axis], size, *dims[axis + 1 :]]


def join(c, parts, axis):
    dims = resized(parts[0].dims, axis, sum(x.dims[axis] for x in parts))
    return c.add(parts[0].type, dims, "concatenate", parts, dimensions=[axis])


@step(weight=2, types=ANY, ranks=range(1, 7))
def concatenate(c, x):
    axis = c.rng.randrange(x.rank)
    sizes = [c.rng.choice([x.dims[axis], x.dims[axis], 1, 3]) for _ in range(c.rng.choice([1, 1, 2, 4]))]
    if not c.fits(resized(x.dims, axis, x.dims[axis] + sum(sizes))):
        return None
    return join(c, c.shuffled([x, *(c.like(x.type, resized(x.dims, axis, size)) for size in sizes)]), axis)


def random_window(c, x):
    return [c.rng.choice([size, 1, c.rng.randint(1, size)]) for size in x.dims]


def random_starts(c, x):
    kind = c.rng.choice(["s32", "s32", "s64", "u32", "u64", "s8", "u8"])
    return [
        c.constant(kind, c.rng.randrange(4)) if c.chance(0.3) else c.convert(c.indices([], n), kind) for n in x.dims
    ]


@step(types=ANY)
def dynamic_slice(c, x):
    sizes = random_window(c, x)
    return c.add(x.type, sizes, "dynamic-slice", [x, *random_starts(c, x)], dynamic_slice_sizes=sizes)


@step(weight=2, types=ANY)
def update(c, x):
    piece = dynamic_slice(c, x) if c.chance(0.4) else c.like(x.type, random_window(c, x))
    return c.apply("dynamic-update-slice", x, piece, *random_starts(c, x))


@step(types=ANY)
def unchanged(c, x):
    match c.rng.randrange(4):
        case 0:
            return c.apply("copy", x)
        case 1:
            return c.add_like(x, "copy-done", [c.add_tuple([x, x, Value("u32", ())], "copy-start", [x])])
        case 2:
            return c.apply("add-dependency", x, c.add("token", [], "after-all"))
    packed = c.pack_nested([x, c.rng.choice(c.values)])
    return c.keep_others(c.unpack(c.add_like(Tuple(packed.elements), "opt-barrier", [packed])))


@step(ranks=range(1, 7))
def dimension_size(c, x):
    size = c.add("s32", [], "get-dimension-size", [x], dimensions=[c.rng.randrange(x.rank)])
    return c.apply("add", x, c.spread(c.convert(size, x.type), x.dims))


@step(types=ANY, ranks=range(1, 6))
def empty(c, x):
    """An array with no elements goes through an op or two, and on into one that has some."""
    axis = c.rng.randrange(x.rank)
    start = c.rng.randint(0, x.dims[axis])
    nothing = take(c, x, resized([range(size) for size in x.dims], axis, range(start, start)))
    if c.chance(0.5):
        nothing = c.apply("maximum", reverse(c, nothing), c.like(x.type, nothing.dims))
    if not c.depth and c.chance(0.3):
        c.results.append(transpose(c, nothing))
    match c.rng.randrange(6):
        case 0:
            return pad(c, nothing)
        case 1:
            return c.apply("dynamic-update-slice", x, nothing, *random_starts(c, x))
        case 2:
            inits, reducer = c.reduction([x])
            dims = x.dims[:axis] + x.dims[axis + 1 :]
            return c.add(x.type, dims, "reduce", [nothing, *inits], dimensions=[axis], to_apply=reducer)
        case 3:
            others = [d for d in range(x.rank) if d != axis]
            numbers = {"batch": others, "contracting": [axis]}
            numbers = {f"{side}_{key}_dims": dims for key, dims in numbers.items() for side in ("lhs", "rhs")}
            return c.add(x.type, [x.dims[d] for d in others], "dot", [nothing, nothing], **numbers)
        case 4:
            inits, reducer = c.reduction([x])
            window = {"size": resized([1] * x.rank, axis, 2), "pad": resized(["0_0"] * x.rank, axis, "1_2")}
            dims = resized(x.dims, axis, 2)
            return c.add(x.type, dims, "reduce-window", [nothing, *inits], window=window, to_apply=reducer)
    return join(c, c.shuffled([x, nothing]), axis)
