"""Attention, written in many ways as HLO."""

import re
import subprocess

SIZES = {"b": 1, "h": 2, "g": 2, "q": 70, "k": 70, "d": 16, "e": 16}


class Program:
    """HLO in which letters name dimensions: batch, head, group, query, key, depth, and the values' feature `e`.
    A value is (name, type, letters)."""

    def __init__(self, sizes):
        self.sizes, self.lines, self.parameters = SIZES | sizes, [], 0

    def op(self, kind, letters, text):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {kind}[{','.join(str(self.sizes[c]) for c in letters)}] {text}")
        return name, kind, letters

    def parameter(self, kind, letters):
        self.parameters += 1
        return self.op(kind, letters, f"parameter({self.parameters - 1})")

    def spread(self, x, letters, kind=None):
        if not isinstance(x, tuple):
            x = self.op(kind, "", f"constant({x})")
        order = "".join(c for c in letters if c in x[2])
        if order != x[2]:
            x = self.op(x[1], order, f"transpose({x[0]}), dimensions={places(order, x[2])}")
        return self.op(x[1], letters, f"broadcast({x[0]}), dimensions={places(order, letters)}")

    def apply(self, op, x, *others):
        names = [x[0], *(self.spread(y, x[2], x[1])[0] for y in others)]
        return self.op(x[1], x[2], f"{op}({', '.join(names)})")

    def convert(self, x, kind):
        return self.op(kind, x[2], f"convert({x[0]})")

    def where(self, condition, x, otherwise):
        names = self.spread(condition, x[2])[0], x[0], self.spread(otherwise, x[2], x[1])[0]
        return self.op(x[1], x[2], f"select({', '.join(names)})")

    def compare(self, x, direction, y):
        return self.op("pred", x[2], f"compare({x[0]}, {self.spread(y, x[2], x[1])[0]}), direction={direction}")

    def distance(self):
        return self.apply("subtract", *(self.op("s32", "qk", f"iota(), iota_dimension={i}") for i in (0, 1)))

    def reduce(self, op, x, letter, init):
        text = f"reduce({x[0]}, {self.op(x[1], '', f'constant({init})')[0]}), dimensions={places(letter, x[2])}"
        return self.op(x[1], x[2].replace(letter, ""), f"{text}, to_apply={op}")

    def dot(self, x, y, summed, kind):
        batch = "".join(c for c in x[2] if c in y[2] and c not in summed)
        numbers = [
            f"{side}_batch_dims={places(batch, z[2])}, {side}_contracting_dims={places(summed, z[2])}"
            for side, z in (("lhs", x), ("rhs", y))
        ]
        free = "".join(c for c in x[2] + y[2] if c not in batch + summed)
        return self.op(kind, batch + free, f"dot({x[0]}, {y[0]}), {', '.join(numbers)}")

    def text(self, results):
        reducers = [
            f"{op} {{\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] {op}(a, b)\n}}"
            for op in ("add", "maximum")
        ]
        shapes = [re.search(r"= (\S+)", self.lines[int(x[0][1:])])[1] for x in results]
        root = f"ROOT all = ({', '.join(shapes)}) tuple({', '.join(x[0] for x in results)})"
        return "\n".join(["HloModule attention", *reducers, "ENTRY main {", *self.lines, root, "}\n"])


def places(letters, among):
    return "{" + ",".join(str(among.index(c)) for c in letters) + "}"


def band(low, high=None, fill=-1e30):
    """Keeps the keys that lie `low` to `high` places before the query."""

    def mask(p, s):
        shown = p.compare(p.distance(), "GE", low)
        if high is not None:
            shown = p.apply("and", shown, p.compare(p.distance(), "LE", high))
        return p.where(shown, p.apply("multiply", s, 0.7), fill)

    return mask


def capped_with_bias(p, s):
    s = p.apply("multiply", p.apply("tanh", p.apply("divide", s, 3)), 3)
    return p.where(p.parameter("pred", "bqk"), p.apply("add", s, p.parameter("f32", "hqk")), -3.4e38)


def projected(p, kind):
    """Slices of one array [batch, position, 3 * heads * depth]."""
    width = p.sizes["w"] = p.sizes["h"] * p.sizes["d"]
    p.sizes["W"] = 3 * width
    whole, ends = p.parameter(kind, "bqW")[0], f"[0:{p.sizes['b']}], [0:{p.sizes['q']}]"
    parts = [p.op(kind, "bqw", f"slice({whole}), slice={{{ends}, [{i * width}:{(i + 1) * width}]}}") for i in range(3)]
    return [p.op(kind, name, f"reshape({x[0]})") for x, name in zip(parts, ("bqhd", "bkhd", "bkhe"), strict=True)]


def unchanged(p, x):
    return x


def dropped(p, weights):
    return p.where(p.parameter("pred", "hqk"), p.apply("divide", weights, 0.9), 0)


def dropped_by_product(p, weights):
    """As Flax has it."""
    return p.apply("multiply", weights, p.apply("divide", p.convert(p.parameter("pred", "qk"), "f32"), 0.75))


def attention(p, *forms, kind="f16", layout="bhqd bhkd bhke bhqe", scores=unchanged, dropout=unchanged):
    *inputs, output = layout.split()
    q, k, v = projected(p, kind) if "projected" in forms else (p.parameter(kind, letters) for letters in inputs)
    if "huge_values" in forms:
        v = p.apply("add", p.apply("multiply", p.apply("abs", v), 1e36), 1e38)
    if "scaled_queries" in forms:
        q = p.apply("multiply", q, 0.5)
    s = scores(p, p.dot(*((k, q) if "swapped" in forms else (q, k)), "d", "f32"))
    if "gated" in forms:
        gate = p.compare(p.distance(), "GE", 3)
        s = p.where(gate, s, "-inf")
    along = "q" if "over_queries" in forms else "k"
    peak = p.reduce("maximum", p.apply("abs", s) if "other_peak" in forms else s, along, "-inf")
    if "initial" in forms:
        peak = p.apply("maximum", peak, 1)
    e = p.apply("exponential", p.apply("subtract", s, peak))
    total = p.reduce("add", p.where(gate, e, 0) if "gated" in forms else e, along, 1 if "sum_from_one" in forms else 0)
    division = ("divide", total)
    if "reciprocal" in forms:
        division = ("multiply", p.apply("divide", p.spread(1, total[2], "f32"), total))
    weights = e if "late" in forms else p.apply(division[0], e, division[1])
    if "gated" in forms:
        weights = p.where(gate, weights, 0)
    weights = dropout(p, weights)
    factors = (weights, p.convert(v, "f32")) if "wide_weights" in forms else (p.convert(weights, kind), v)
    result = undivided = p.dot(*(reversed(factors) if "swapped" in forms else factors), "k", "f32")
    if "late" in forms:
        result = p.apply(division[0], result, division[1])
    if "weighted" in forms:
        result = p.apply("multiply", result, p.parameter("f32", "bq"))
    narrow_total = p.convert(total, kind)
    kept = {"returns_weights": weights, "returns_sums": total, "returns_narrow_sums": narrow_total, "returns_scores": s}
    kept["returns_undivided"] = undivided
    return [p.spread(p.convert(result, kind), output), *(kept[form] for form in forms if form in kept)]


def run(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout
