"""random_module.py FOLDER FIRST COUNT: writes COUNT seeded random HLO modules, numbered from FIRST.

Every result is exact whatever the order of evaluation, so the compiled module must equal the interpreter bit for bit:
integers wrap, and floats only ever hold small whole numbers.
"""

import math
import random
import sys
from dataclasses import dataclass
from pathlib import Path

INTEGERS = ["s32", "s32", "s32", "u32", "s8", "u8", "s16", "u16", "s64", "u64"]
FLOATS = ["f32", "bf16", "f16", "f64"]
SIZES = [1, 2, 3, 4, 5, 7, 8, 16, 17, 24, 32, 33, 40, 64, 100, 128, 257, 512, 1237, 2048, 4100, 20000, 40001]
MOST_ELEMENTS = 70000


def listed(numbers):
    return ",".join(map(str, numbers))


@dataclass(frozen=True)
class Value:
    name: str
    type: str
    dims: tuple

    @property
    def shape(self):
        return f"{self.type}[{listed(self.dims)}]"

    @property
    def size(self):
        return math.prod(self.dims)

    @property
    def rank(self):
        return len(self.dims)


def tuple_shape(values):
    return f"({', '.join(value.shape for value in values)})"


class Computation:
    """Grows by random steps. Each step_* method takes an existing value and returns a new one, or None."""

    def __init__(self, rng, module, depth=0):
        self.rng, self.module, self.depth = rng, module, depth
        self.lines, self.values, self.parameters = [], [], []

    def add(self, kind, dims, op, operands=(), attributes=""):
        value = Value(f"v{len(self.lines)}", kind, tuple(dims))
        inside = operands if isinstance(operands, str) else ", ".join(x.name for x in operands)
        self.lines.append(f"{value.name} = {value.shape} {op}({inside}){attributes and ', '}{attributes}")
        return value

    def add_tuple(self, like, op, operands, attributes=""):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {tuple_shape(like)} {op}({operands}){attributes and ', '}{attributes}")
        return name

    def pack(self, values):
        return self.add_tuple(values, "tuple", ", ".join(x.name for x in values))

    def unpack(self, name, like):
        return [self.add(x.type, x.dims, "get-tuple-element", name, f"index={i}") for i, x in enumerate(like)]

    def finish(self, header=""):
        name = f"c{len(self.module)}"
        self.lines[-1] = "ROOT " + self.lines[-1]
        self.module.append(f"{header}{name} {{\n  " + "\n  ".join(self.lines) + "\n}\n")
        return name

    def parameter(self, kind, dims):
        self.parameters.append(self.add(kind, dims, "parameter", str(len(self.parameters))))
        return self.parameters[-1]

    def random_dims(self):
        while True:
            dims = [self.rng.choice(SIZES) for _ in range(self.rng.choice([1, 2, 2, 2, 3, 3, 4]))]
            if math.prod(dims) <= MOST_ELEMENTS:
                return dims

    def fill(self, kind, dims, number):
        return self.add(kind, dims, "broadcast", [self.add(kind, [], "constant", str(number))], "dimensions={}")

    def convert(self, x, kind):
        return x if x.type == kind else self.add(kind, x.dims, "convert", [x])

    def like(self, kind, dims):
        """Any value of that shape, preferably one that exists."""
        fitting = [x for x in self.values if x.size == math.prod(dims)]
        if fitting and self.rng.random() < 0.85:
            return self.add(kind, dims, "reshape", [self.convert(self.rng.choice(fitting), kind)])
        if self.depth == 0:
            x = self.parameter(kind, dims)
            return self.add(kind, dims, "power", [x, self.parameter(kind, dims)]) if self.rng.random() < 0.3 else x
        return self.add(kind, dims, "iota", (), "iota_dimension=0") if dims else self.fill(kind, dims, 3)

    def small(self, x, modulus):
        return self.add(x.type, x.dims, "remainder", [x, self.fill(x.type, x.dims, modulus)])

    def indices(self, dims, size):
        """Scrambled, with repeats, and some out of range on either side."""
        spread = self.add("s32", dims, "multiply", [self.like("s32", dims), self.fill("s32", dims, 1103515245)])
        return self.small(spread, size + 2)

    def reducer(self, kind, op):
        inner = Computation(self.rng, self.module)
        inner.add(kind, [], op, [inner.parameter(kind, []), inner.parameter(kind, [])])
        return f"to_apply={inner.finish()}"

    def random_reduction(self, x):
        op, init = self.rng.choice([("add", 0), ("add", 0), ("maximum", 1), ("minimum", 100), ("xor", 0)])
        return self.add(x.type, [], "constant", str(init)), self.reducer(x.type, op)

    def step_binary(self, x):
        op = self.rng.choice(["add", "subtract", "multiply", "xor", "maximum", "minimum", "divide", "shift-left"])
        return self.add(x.type, x.dims, op, [x, self.like(x.type, x.dims)])

    def step_select(self, x):
        other = self.like(x.type, x.dims)
        less = self.add("pred", x.dims, "compare", [x, other], "direction=LT")
        return self.add(x.type, x.dims, "select", [less, self.like(x.type, x.dims), other])

    def step_convert(self, x):
        return self.convert(x, self.rng.choice(INTEGERS))

    def step_through_float(self, x):
        real = self.convert(self.small(self.convert(x, "s32"), 11), self.rng.choice(FLOATS))
        real = self.add(real.type, real.dims, "multiply", [real, real])
        moved = self.rng.choice([self.step_transpose, self.step_pad, self.step_slice, self.step_sort])(real)
        return self.convert(moved or real, x.type)

    def step_transpose(self, x):
        order = self.rng.sample(range(x.rank), x.rank)
        return self.add(x.type, [x.dims[d] for d in order], "transpose", [x], f"dimensions={{{listed(order)}}}")

    def step_reshape(self, x):
        dims, left = [], x.size
        for _ in range(self.rng.randrange(3)):
            dims.append(self.rng.choice([size for size in SIZES if left % size == 0]))
            left //= dims[-1]
        dims.insert(self.rng.randrange(len(dims) + 1), left)
        return self.add(x.type, dims, "reshape", [x])

    def step_broadcast(self, x):
        position, size = self.rng.randint(0, x.rank), self.rng.choice(SIZES)
        if x.size * size > MOST_ELEMENTS or x.rank > 4:
            return None
        kept = [d + (d >= position) for d in range(x.rank)]
        dims = [*x.dims[:position], size, *x.dims[position:]]
        return self.add(x.type, dims, "broadcast", [x], f"dimensions={{{listed(kept)}}}")

    def step_reverse(self, x):
        dims = [d for d in range(x.rank) if self.rng.random() < 0.5]
        return self.add(x.type, x.dims, "reverse", [x], f"dimensions={{{listed(dims)}}}")

    def step_slice(self, x):
        ranges = []
        for size in x.dims:
            start = self.rng.choice([0, 0, size // 2, self.rng.randrange(size)])
            ranges.append(
                range(
                    start, self.rng.choice([size, self.rng.randint(start + 1, size)]), self.rng.choice([1, 1, 1, 2, 3])
                )
            )
        text = ",".join(f"[{r.start}:{r.stop}:{r.step}]" for r in ranges)
        return self.add(x.type, map(len, ranges), "slice", [x], f"slice={{{text}}}")

    def step_pad(self, x):
        pads = [
            (self.rng.choice([0, 0, 1, 8, -1]), self.rng.choice([0, 0, 3, 8, -2]), self.rng.choice([0, 0, 0, 1]))
            for _ in x.dims
        ]
        dims = [size + low + high + (size - 1) * gap for size, (low, high, gap) in zip(x.dims, pads, strict=True)]
        if not dims or min(dims) < 1 or math.prod(dims) > MOST_ELEMENTS:
            return None
        text = "x".join("_".join(map(str, pad)) for pad in pads)
        return self.add(x.type, dims, "pad", [x, self.add(x.type, [], "constant", "7")], f"padding={text}")

    def step_concatenate(self, x):
        count = self.rng.choice([2, 2, 3, 5])
        if not x.rank or x.size * count > MOST_ELEMENTS:
            return None
        axis = self.rng.randrange(x.rank)
        parts = [x] + [self.like(x.type, x.dims) for _ in range(count - 1)]
        dims = [size * (count if d == axis else 1) for d, size in enumerate(x.dims)]
        return self.add(x.type, dims, "concatenate", parts, f"dimensions={{{axis}}}")

    def random_window(self, x):
        return [self.rng.choice([size, 1, self.rng.randint(1, size)]) for size in x.dims]

    def step_dynamic_slice(self, x):
        sizes, starts = self.random_window(x), [self.indices([], size) for size in x.dims]
        return self.add(x.type, sizes, "dynamic-slice", [x, *starts], f"dynamic_slice_sizes={{{listed(sizes)}}}")

    def step_update(self, x):
        update = self.step_dynamic_slice(x) if self.rng.random() < 0.4 else self.like(x.type, self.random_window(x))
        starts = [self.indices([], size) for size in x.dims]
        return self.add(x.type, x.dims, "dynamic-update-slice", [x, update, *starts])

    def step_reduce(self, x):
        reduced = [d for d in range(x.rank) if self.rng.random() < 0.4] or [x.rank - 1][: x.rank]
        kept = [d for d in range(x.rank) if d not in reduced]
        init, reducer = self.random_reduction(x)
        if self.rng.random() < 0.15:
            init = self.like(x.type, [])
        total = self.add(
            x.type, [x.dims[d] for d in kept], "reduce", [x, init], f"dimensions={{{listed(reduced)}}}, {reducer}"
        )
        if self.rng.random() < 0.5:
            return total
        self.values.append(total)
        spread = self.add(x.type, x.dims, "broadcast", [total], f"dimensions={{{listed(kept)}}}")
        return self.add(x.type, x.dims, "subtract", [x, spread])

    def step_variadic_reduce(self, x):
        if not x.rank:
            return None
        axis, y = self.rng.randrange(x.rank), self.like(self.rng.choice(INTEGERS), x.dims)
        inner = Computation(self.rng, self.module)
        a, b, c, d = (inner.parameter(kind, []) for kind in (x.type, y.type) * 2)
        inner.pack([inner.add(x.type, [], "add", [a, c]), inner.add(y.type, [], "maximum", [b, d])])
        inits = [self.add(x.type, [], "constant", self.rng.choice("005")), self.add(y.type, [], "constant", "0")]
        like = [Value("", z.type, x.dims[:axis] + x.dims[axis + 1 :]) for z in (x, y)]
        name = self.add_tuple(
            like,
            "reduce",
            ", ".join(z.name for z in (x, y, *inits)),
            f"dimensions={{{axis}}}, to_apply={inner.finish()}",
        )
        first, second = self.unpack(name, like)
        self.values.append(first)
        return second

    def step_scan(self, x):
        axis = self.rng.randrange(max(x.rank, 1))
        if not x.rank or x.size * x.dims[axis] > 3e6:  # The interpreter takes every window in full.
            return None
        sizes = "x".join(str(size if d == axis else 1) for d, size in enumerate(x.dims))
        pad = self.rng.choice(["{}_0", "0_{}"]).format(x.dims[axis] - 1)
        pads = "x".join(pad if d == axis else "0_0" for d in range(x.rank))
        init, reducer = self.random_reduction(x)
        return self.add(x.type, x.dims, "reduce-window", [x, init], f"window={{size={sizes} pad={pads}}}, {reducer}")

    def step_window(self, x):
        choices = {"size": [1, 2, 3], "stride": [1, 1, 2], "lhs_dilate": [1, 1, 1, 2], "rhs_dilate": [1, 1, 2]}
        window = {key: [self.rng.choice(options) for _ in x.dims] for key, options in choices.items()}
        pads = [self.rng.randrange(3) for _ in x.dims]
        dims = [
            ((size - 1) * base + 2 * pad - (extent - 1) * gap) // stride + 1
            for size, pad, extent, stride, base, gap in zip(x.dims, pads, *window.values(), strict=True)
        ]
        if not dims or min(dims) < 1 or math.prod(dims) > MOST_ELEMENTS:
            return None
        window["pad"] = [f"{pad}_{pad}" for pad in pads]
        text = " ".join(f"{key}={'x'.join(map(str, values))}" for key, values in window.items())
        init, reducer = self.random_reduction(x)
        return self.add(x.type, dims, "reduce-window", [x, init], f"window={{{text}}}, {reducer}")

    def windows_along(self, x):
        """An axis to index, a number of index vectors, and the sizes of the window at each."""
        axis = self.rng.randrange(x.rank)
        sizes = [self.rng.choice([1, 1, min(size, 3)]) if d == axis else size for d, size in enumerate(x.dims)]
        count = self.rng.choice([size for size in SIZES[:19] if size == 1 or size * math.prod(sizes) <= MOST_ELEMENTS])
        return axis, count, sizes

    def step_gather(self, x):
        if not 0 < x.rank < 5:
            return None
        axis, count, sizes = self.windows_along(x)
        return self.add(
            x.type,
            [count, *sizes],
            "gather",
            [x, self.indices([count], x.dims[axis])],
            f"offset_dims={{{listed(range(1, x.rank + 1))}}}, collapsed_slice_dims={{}}, "
            f"start_index_map={{{axis}}}, index_vector_dim=1, slice_sizes={{{listed(sizes)}}}",
        )

    def step_scatter(self, x):
        if not 0 < x.rank < 5:
            return None
        axis, count, sizes = self.windows_along(x)
        operands = [x, self.indices([count], x.dims[axis]), self.like(x.type, [count, *sizes])]
        reducer = self.reducer(x.type, self.rng.choice(["add", "maximum", "multiply", "subtract"]))
        return self.add(
            x.type,
            x.dims,
            "scatter",
            operands,
            f"update_window_dims={{{listed(range(1, x.rank + 1))}}}, inserted_window_dims={{}}, "
            f"scatter_dims_to_operand_dims={{{axis}}}, index_vector_dim=1, {reducer}",
        )

    def step_sort(self, x):
        if not x.rank or x.size > 12000:
            return None
        inner, payload = Computation(self.rng, self.module), self.like("s32", x.dims)
        keys = [inner.parameter(kind, []) for kind in (x.type, x.type, "s32", "s32")][:2]
        inner.add("pred", [], "compare", keys, f"direction={self.rng.choice(['LT', 'GT'])}")
        attributes = f"dimensions={{{self.rng.randrange(x.rank)}}}, is_stable=true, to_apply={inner.finish()}"
        name = self.add_tuple([x, payload], "sort", f"{x.name}, {payload.name}", attributes)
        keys, payload = self.unpack(name, [x, payload])
        self.values.append(payload)
        return keys

    def step_topk(self, x):
        if not x.rank or x.size > 21000:
            return None
        dims = (*x.dims[:-1], min(x.dims[-1], self.rng.choice([1, 3, 40])))
        like = [Value("", x.type, dims), Value("", "s32", dims)]
        largest = self.rng.choice(["true", "false"])
        return self.rng.choice(
            self.unpack(self.add_tuple(like, "topk", x.name, f"k={dims[-1]}, largest={largest}"), like)
        )

    def step_dot(self, x):
        if not 0 < x.rank < 5:
            return None
        axes = self.rng.sample(range(x.rank), x.rank)
        contracting, rest = axes[: self.rng.randint(1, 2)], axes[2:]
        batch = rest[: self.rng.randint(0, len(rest))]
        free = [x.dims[d] for d in range(x.rank) if d not in batch + contracting]
        columns = self.rng.choice(SIZES[:15])
        order = self.rng.sample([*batch, *contracting, -1], len(batch) + len(contracting) + 1)
        right_dims = [columns if d < 0 else x.dims[d] for d in order]
        dims = [*(x.dims[d] for d in batch), *free, columns]
        if max(math.prod(right_dims), math.prod(dims)) > MOST_ELEMENTS:
            return None
        operand, result = self.rng.choice(
            [("f32", "f32"), ("bf16", "f32"), ("s8", "s32"), ("s32", "s32"), ("f64", "f64")]
        )
        left, right = (
            self.convert(self.small(self.convert(z, "s32"), 8), operand) for z in (x, self.like("s32", right_dims))
        )
        numbers = {
            "lhs_batch_dims": batch,
            "rhs_batch_dims": map(order.index, batch),
            "lhs_contracting_dims": contracting,
            "rhs_contracting_dims": map(order.index, contracting),
        }
        product = self.add(
            result, dims, "dot", [left, right], ", ".join(f"{k}={{{listed(v)}}}" for k, v in numbers.items())
        )
        if self.rng.random() < 0.4:
            bias = self.convert(self.small(self.like("s32", [columns]), 8), result)
            bias = self.add(result, dims, "broadcast", [bias], f"dimensions={{{len(dims) - 1}}}")
            product = self.add(result, dims, "add", [product, bias])
        return self.convert(self.step_transpose(product) if self.rng.random() < 0.5 else product, "s32")

    def nested(self, state):
        inner = Computation(self.rng, self.module, self.depth + 1)
        inner.values = inner.unpack(inner.add_tuple(state, "parameter", "0"), state)
        return inner

    def step_while(self, x):
        if self.depth > 1:
            return None
        state = [self.add("s32", [], "constant", "0"), x, self.like(x.type, x.dims), self.rng.choice(self.values)]
        body, condition = self.nested(state), self.nested(state)
        counter = body.add("s32", [], "add", [body.values[0], body.add("s32", [], "constant", "1")])
        passed = body.values[3]
        body.grow(4)
        body.pack([counter, body.like(x.type, x.dims), body.like(x.type, x.dims), passed])
        limit = condition.add("s32", [], "constant", str(self.rng.randint(1, 3)))
        if self.rng.random() < 0.5:
            limit = condition.add("s32", [], "subtract", [limit, condition.values[0]])
        condition.add("pred", [], "compare", [condition.values[0], limit], "direction=LT")
        name = self.add_tuple(state, "while", self.pack(state), f"condition={condition.finish()}, body={body.finish()}")
        results = self.unpack(name, state)
        self.values.append(results[2])
        return results[1]

    def step_conditional(self, x):
        if self.depth > 1:
            return None
        state, branches = [x, self.rng.choice(self.values)], []
        for _ in range(self.rng.randint(1, 3)):
            branch = self.nested(state)
            branch.grow(self.rng.randrange(3))
            branch.like(x.type, x.dims)
            branch.pack([branch.like(x.type, x.dims)])
            branches.append(branch.finish())
        operands = ", ".join([self.indices([], 1).name] + [self.pack(state)] * len(branches))
        name = self.add_tuple([x], "conditional", operands, f"branch_computations={{{', '.join(branches)}}}")
        return self.unpack(name, [x])[0]

    def grow(self, count):
        steps = sorted(name for name in dir(self) if name.startswith("step_"))
        steps += ["step_binary"] * 5 + ["step_reduce"] * 4 + ["step_transpose", "step_reshape"] * 2
        for _ in range(count):
            x = self.values[-1] if self.rng.random() < 0.5 else self.rng.choice(self.values)
            if result := getattr(self, self.rng.choice(steps))(x):
                self.values.append(result)


def random_module(seed):
    rng, module = random.Random(seed), []
    entry = Computation(rng, module)
    entry.values.append(entry.parameter(rng.choice(INTEGERS), entry.random_dims()))
    entry.grow(rng.randint(3, 14))
    results = entry.values[-2:] + rng.sample(entry.values, min(2, len(entry.values)))
    entry.pack(results)
    donors = [i for i, x in enumerate(entry.parameters) if x.shape == results[1].shape and rng.random() < 0.5]
    alias = f", input_output_alias={{ {{1}}: ({donors[0]}, {{}}, may-alias) }}" if donors else ""
    entry.finish("ENTRY ")
    return f"HloModule random_{seed}{alias}\n\n" + "\n".join(module)


if __name__ == "__main__":
    folder, first, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first, first + count):
        (folder / f"{seed}.hlo").write_text(random_module(seed))
