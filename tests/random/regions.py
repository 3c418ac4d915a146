"""Per-device regions, as JAX exports shard_map."""

import json
import math

from computation import ANY, Value, listed, step
from control import offer
from custom_calls import custom_call


def random_mesh(c):
    """Its text, and the size of each axis."""
    count = c.module.devices
    first = c.rng.choice([n for n in range(2, count + 1) if count % n == 0])
    sizes = {"x": first, "y": count // first} if first < count else {"x": count}
    axes = ", ".join(f'"{axis}"={size}' for axis, size in sizes.items())
    order = f", device_ids=[{listed(c.shuffled(range(count)))}]" if c.chance(0.3) else ""
    return f"mesh<[{axes}]{order}>", sizes


def dividing_axes(c, dims, sizes):
    """The axes that split each dimension. Along the others, every device gets the same."""
    spec = [[] for _ in dims]
    for axis in c.shuffled(sizes):
        fitting = [axes for axes, size in zip(spec, dims, strict=True) if size % pieces([*axes, axis], sizes) == 0]
        if fitting and c.chance(0.9):
            c.rng.choice(fitting).append(axis)
    return spec


def joining_axes(c, rank, sizes):
    """All the axes, since the devices' pieces differ."""
    spec = [[] for _ in range(rank)]
    for axis in c.shuffled(sizes):
        c.rng.choice(spec).append(axis)
    return spec


def pieces(axes, sizes):
    return math.prod(sizes[axis] for axis in axes)


def quoted(axes):
    return "{" + ", ".join(map(json.dumps, axes)) + "}"


def cross(c, like, target, operands, key, mesh, specs):
    text, sizes = mesh
    shardings = ", ".join(f"<{text}, [{', '.join(map(quoted, spec))}]>" for spec in specs)
    values = {key: f"#sdy.sharding_per_value<[{shardings}]>", "manual_axes": f"#sdy<manual_axes{quoted(sizes)}>"}
    attributes = "{" + listed(f"xla.sdy.{name}={json.dumps(value)}" for name, value in values.items()) + "}"
    return custom_call(c, like, f"xla.sdy.{target}", operands, frontend_attributes=attributes)


@step(weight=25, types=ANY, ranks=range(1, 6))
def region(c, x):
    mesh = random_mesh(c)
    wholes, sizes = [x, c.rng.choice(c.values)], mesh[1]
    specs = [dividing_axes(c, whole.dims, sizes) for whole in wholes]
    shards = [
        Value(whole.type, tuple(size // pieces(axes, sizes) for size, axes in zip(whole.dims, spec, strict=True)))
        for whole, spec in zip(wholes, specs, strict=True)
    ]
    shards = cross(c, shards, "GlobalToLocalShape", wholes, "in_shardings", mesh, specs)

    inner = c.inner(is_uniform=True)
    inner.is_in_region = True
    offer(inner, [inner.parameter(shard) for shard in shards])
    inner.grow(c.rng.randint(1, 2))
    inner.grow(c.rng.randint(0, 2), {"collectives"})
    piece = inner.apply("copy", inner.summary(shards[0]))
    piece = c.add_like(piece, "call", shards, to_apply=inner.finish())

    is_whole_split = sum(map(len, specs[0])) == len(sizes)
    spec = specs[0] if is_whole_split and c.chance(0.6) else joining_axes(c, x.rank, sizes)
    whole = Value(x.type, tuple(size * pieces(axes, sizes) for size, axes in zip(piece.dims, spec, strict=True)))
    if not c.fits(whole.dims):
        return None
    return cross(c, [whole], "LocalToGlobalShape", [piece], "out_shardings", mesh, [spec])[0]
