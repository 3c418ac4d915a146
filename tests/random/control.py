"""Calls, branches and loops."""

from computation import ANY, Tuple, Value, step
from movement import resized


def taking(c, state, is_uniform=False):
    """A computation with one parameter like `state`, and that parameter's leaves."""
    inner = c.inner(is_uniform)
    return inner, inner.unpack(inner.parameter(state))


def offer(inner, values):
    for x in values:
        inner.keep(x)
        inner.used.add(inner.values[-1])


@step(types=ANY)
def call(c, x):
    op = c.rng.choice(["call", "call", "fusion"])
    operands, inner = [c.pack_nested([x]), c.rng.choice(c.values)], c.inner(op == "call")
    offer(inner, [leaf for operand in operands for leaf in inner.unpack(inner.parameter(operand))])
    inner.grow(c.rng.randint(1, 3), None if op == "call" else {"elementwise", "movement"})
    root = inner.pack_nested([inner.values[-1], *inner.unused()[:-1]])
    attributes = {"to_apply": inner.finish()} if op == "call" else {"kind": "kLoop", "calls": inner.finish()}
    return c.keep_others(c.unpack(c.add_like(root, op, operands, **attributes)))


@step(types=ANY)
def asynchronous(c, x):
    inner = c.inner()
    result = inner.apply("reverse", inner.parameter(x), dimensions=c.some(range(x.rank)))
    started = c.add_tuple([Tuple((x,)), result, Value("s32", ())], "async-start", [x], calls=inner.finish())
    if c.chance(0.3):
        started = c.add_like(started, "async-update", [started])
    return c.add_like(result, "async-done", [started])


@step(types=ANY)
def conditional(c, x):
    states = [c.pack_nested([x, c.rng.choice(c.values)]) for _ in range(c.rng.choice([1, 2, 2, 3]))]
    branches = []
    for state in states:
        branch, leaves = taking(c, state)
        offer(branch, leaves)
        branch.grow(c.rng.randrange(3))
        root = branch.pack([branch.summary(x), leaves[0] if c.chance(0.5) else branch.like(x.type, x.dims)])
        branches.append(branch.finish())
    if len(states) == 2 and c.chance(0.6):
        chooser, attributes = c.like("pred", []), {"true_computation": branches[0], "false_computation": branches[1]}
    else:
        chooser, attributes = c.indices([], 1), {"branch_computations": branches}
    return c.keep_others(c.unpack(c.add_like(root, "conditional", [chooser, *states], **attributes)))


def loop(c, counts, arrays, make_body):
    """`counts` is a range. `make_body(body, counter, arrays)` returns the next arrays."""
    kind = c.rng.choice(["s32", "s32", "s32", "s64"])
    state = c.pack_nested([c.constant(kind, counts.start), *arrays])
    body, (counter, *leaves) = taking(c, state, is_uniform=True)
    following = body.apply("add", counter, body.constant(kind, counts.step))
    body.pack_like(state, iter([following, *make_body(body, counter, leaves)]))
    condition, (counter, *_) = taking(c, state)
    limit = condition.constant(kind, counts.stop)
    if c.chance(0.25):  # The same test, in a form whose trips cannot be counted.
        limit = condition.apply("maximum" if counts.step > 0 else "minimum", limit, counter)
    condition.compare(counter, limit, "LT" if counts.step > 0 else "GT")
    return c.unpack(c.add_like(state, "while", [state], condition=condition.finish(), body=body.finish()))[1:]


@step(weight=2, types=ANY)
def repeat(c, x):
    def make_body(body, counter, arrays):
        offer(body, [counter, *arrays])
        body.grow(c.rng.randint(1, 4))
        return [body.summary(x), arrays[0] if c.chance(0.3) else body.like(x.type, x.dims), arrays[2]]

    arrays = [x, c.like(x.type, x.dims), c.rng.choice(c.values)]
    return c.keep_others(loop(c, range(c.rng.choice([0, 1, 2, 2, 3, 3])), arrays, make_body)[:2])


@step(weight=4, ranks=range(1, 5))
def scan(c, x):
    """Each trip reads a slice of one stacked array, changes the carry, and writes a slice of another."""
    axis = 0 if x.dims[0] <= 40 and c.chance(0.7) else x.dims.index(min(x.dims))
    length, dims, sizes = x.dims[axis], x.dims[:axis] + x.dims[axis + 1 :], resized(x.dims, axis, 1)
    if length > 64:
        return None
    has_dot = bool(dims) and dims[-1] <= 64 and c.chance(0.4)
    kind = "f32" if has_dot and c.chance(0.7) else x.type

    def make_body(body, counter, arrays):
        carry, outputs, inputs, fixed, weights = arrays
        zero = body.constant(counter.type, 0)
        mirrored = body.apply("subtract", body.constant(counter.type, length - 1), counter)
        read, written = (resized([zero] * x.rank, axis, c.rng.choice([counter, counter, mirrored])) for _ in range(2))

        def piece(stacked, starts):
            taken = body.add(stacked.type, sizes, "dynamic-slice", [stacked, *starts], dynamic_slice_sizes=sizes)
            return body.reshape(taken, dims)

        row = piece(inputs, read)
        if has_dot:
            numbers = {"lhs_contracting_dims": [len(dims) - 1], "rhs_contracting_dims": [c.rng.randrange(2)]}
            row = body.apply("dot", row, weights, **numbers)
        offer(body, [fixed])
        body.grow(c.rng.randrange(2), {"elementwise"})
        body.values += [carry, body.integers(row)] + ([piece(outputs, read)] if c.chance(0.15) else [])
        body.grow(c.rng.randint(1, 3), c.rng.choice([{"elementwise"}, {"elementwise", "movement", "reductions"}]))
        carry = body.summary(carry)
        output = body.reshape(carry if c.chance(0.5) else body.like(x.type, dims), sizes)
        return [carry, body.apply("dynamic-update-slice", outputs, output, *written), inputs, fixed, weights]

    outputs = c.spread(c.constant(x.type, 5), x.dims) if c.chance(0.7) else c.like(x.type, x.dims)
    inputs = x if kind == x.type else c.small(x, kind)
    arrays = [c.like(x.type, dims), outputs, inputs, c.like(x.type, dims), c.like(kind, dims[-1:] * 2 * has_dot)]
    counts = [range(length)] * 4 + [range(length - 1, -1, -1), range(1, length), range(0, length, 2), range(length + 2)]
    return c.keep_others(loop(c, c.rng.choice(counts), arrays, make_body)[1::-1])
