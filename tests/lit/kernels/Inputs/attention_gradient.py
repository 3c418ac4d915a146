"""attention_gradient.py PREFIX HLORUN...: the gradients of attention, fused, beside unfused ones and those in f64."""

import json
import re
import sys
from pathlib import Path

import numpy
from attention_program import SIZES, Program, attention, band, capped_with_bias, dropped, dropped_by_product, run
from candidates import candidates

PREFIX, HLORUN = sys.argv[1], sys.argv[2:]
KERNELS = ["attention", "attention_keys", "attention_queries"]


class Differentiated(Program):
    """Has JAX's rules for each op. Parameters are f32, and are rounded to their type. With `is_exact`, all else is f64.
    A rule takes the gradient of a result and yields operands with theirs."""

    def __init__(self, sizes, is_exact, stops_peak):
        super().__init__(sizes)
        self.is_exact, self.stops_peak = is_exact, stops_peak
        self.inputs, self.active, self.rules = [], set(), {}

    def op(self, kind, letters, text):
        return super().op("f64" if self.is_exact and kind in ("f16", "bf16", "f32") else kind, letters, text)

    def parameter(self, kind, letters):
        if kind == "pred":
            return super().parameter(kind, letters)
        self.parameters += 1
        x = Program.op(self, "f32", letters, f"parameter({self.parameters - 1})")
        x = Program.op(self, kind, letters, f"convert({x[0]})")
        x = self.op(kind, letters, f"convert({x[0]})")
        self.inputs.append(x)
        self.active.add(x)
        return x

    def note(self, y, operands, rule):
        if any(x in self.active for x in operands):
            self.active.add(y)
            self.rules[y] = rule
        return y

    def spread(self, x, letters, kind=None):
        def rule(g):
            for letter in letters:
                g = g if letter in x[2] else self.reduce("add", g, letter, 0)
            yield x, self.spread(g, x[2])

        return self.note(super().spread(x, letters, kind), [x], rule)

    def apply(self, op, x, *others):
        def rule(g):
            other = others[0] if others else None
            wide = self.spread(other, x[2], x[1]) if others else None
            if op in ("add", "subtract"):
                yield x, g
            elif op in ("multiply", "divide"):
                yield x, self.apply(op, g, wide)
            else:
                slope = y if op == "exponential" else self.apply("add", self.apply("multiply", y, self.negated(y)), 1)
                yield x, self.apply("multiply", g, slope)
            if other in self.active:
                yield from self.rules[wide](self.second_operand(op, g, x, other))

        y = super().apply(op, x, *others)
        return self.note(y, [x, *others], rule)

    def negated(self, x):
        return self.apply("negate", x)

    def second_operand(self, op, g, x, other):
        if op == "divide":
            square = self.apply("multiply", other, other)
            g = self.apply("multiply", g, self.apply("divide", self.spread(1, other[2], other[1]), square))
        g = self.apply("multiply", g, x) if op in ("multiply", "divide") else g
        return self.negated(g) if op in ("subtract", "divide") else g

    def convert(self, x, kind):
        return self.note(super().convert(x, kind), [x], lambda g: [(x, self.convert(g, x[1]))])

    def where(self, condition, x, otherwise):
        return self.note(super().where(condition, x, otherwise), [x], lambda g: [(x, self.where(condition, g, 0))])

    def reduce(self, op, x, letter, init):
        def share_among_peaks(g):
            is_peak = self.convert(self.compare(x, "EQ", y), x[1])
            yield x, self.apply("multiply", is_peak, self.apply("divide", g, self.reduce("add", is_peak, letter, 0)))

        y = super().reduce(op, x, letter, init)
        if op == "add":
            return self.note(y, [x], lambda g: [(x, self.spread(g, x[2]))])
        return y if self.stops_peak else self.note(y, [x], share_among_peaks)

    def dot(self, x, y, letters, kind):
        def rule(g):
            g = self.convert(g, x[1])
            for own, other in ((x, y), (y, x)):
                summed = "".join(c for c in other[2] if c not in own[2])
                yield own, self.spread(self.convert(self.dot(g, other, summed, "f32"), own[1]), own[2])

        return self.note(super().dot(x, y, letters, kind), [x, y], rule)

    def gradients(self, result):
        inputs = list(self.inputs)
        found = {result: self.parameter(self.kind, result[2])}
        for y, rule in reversed(list(self.rules.items())):
            for x, g in rule(found[y]) if y in found else ():
                found[x] = self.apply("add", found[x], g) if x in found else g
        return [found[x] for x in inputs]


def write(name, forms, options, is_exact=False):
    p = Differentiated({c: size for c, size in options.items() if c in SIZES}, is_exact, "free_peak" not in forms)
    options = {"kind": "bf16"} | {key: value for key, value in options.items() if key not in SIZES}
    p.kind = options["kind"]
    result, *others = attention(p, *forms, **options)
    results = [*([] if "only_gradients" in forms else [result]), *p.gradients(result), *others]
    module = Path(f"{PREFIX}.{name}{'.exact' if is_exact else ''}.hlo")
    text = p.text([p.convert(x, "f32") for x in results])
    module.write_text(text.replace("f32[] ", "f64[] ") if is_exact else text)
    return module


def results_of(*command):
    profile = run([*command, f"--output={PREFIX}.npz"])
    with numpy.load(f"{PREFIX}.npz") as arrays:
        return [array.astype(float) for array in arrays.values()], profile


def errors(results, exact):
    for result, wanted in zip(results, exact, strict=True):
        assert (numpy.isnan(result) == numpy.isnan(wanted)).all()
    pairs = [
        (numpy.nan_to_num(result), numpy.nan_to_num(wanted)) for result, wanted in zip(results, exact, strict=True)
    ]
    return numpy.array([numpy.linalg.norm(result - wanted) for result, wanted in pairs])


def attention_kernels(module, *flags):
    return sorted(re.findall(r"kernel (attention\w*)_\d+<", run(["hloc", "compile", module, "--emit=plan", *flags])))


def fuses(name, *forms, kernels=KERNELS, coalesces=True, every_tiling=False, **options):
    """Returns the thread-instructions of the gradient's kernels on the simulator, or None on a GPU."""
    module = write(name, forms, options)
    assert attention_kernels(module) == kernels, (name, attention_kernels(module))
    exact, _ = results_of("hlorun", write(name, forms, options, True), "--platform=interpreter")
    unfused = errors(results_of("hlorun", module, "--platform=interpreter")[0], exact)
    if options.get("kind") == "f32":  # the interpreter has no TF32
        unfused = errors(results_of(*HLORUN, module, "--disable-passes=fuse-attention")[0], exact)
    for flags in [[flag] for flag in candidates(module) if every_tiling] + [[]]:
        results, profile = results_of(*HLORUN, module, "--profile", *flags)
        # The errors are sums of a few thousand roundings, which differ by some per cent from one order to another.
        assert (errors(results, exact) <= 1.05 * unfused).all(), (name, flags, errors(results, exact), unfused)
    if "--platform=sim" not in HLORUN:
        return None
    rows = re.findall(r"^\S+ +kernel +\d+ +\d+ +(\d+) .*% +([\d.]+) +(\d+)  ", profile, re.MULTILINE)
    assert rows and all(row[2] == "0" and (float(row[1]) <= 1.1 or not coalesces) for row in rows), (name, profile)
    return sum(sorted(int(row[0]) for row in rows)[-3:])


def stays(name, *forms, **options):
    assert not attention_kernels(write(name, forms, options)), name


def needs_little(name, **options):
    """No spills, and memory in proportion to the length."""
    temporaries = []
    for length in (1024, 4096):
        module = write(name, (), options | {"q": length, "k": length, "scores": band(0)})
        run(["hloc", "compile", module, "--arch=sm_90", f"--stats={PREFIX}.json", "-o", f"{PREFIX}.cubin"])
        stats = json.loads(Path(f"{PREFIX}.json").read_text())
        assert not any(launch["spill_bytes"] for launch in stats["launches"]), (name, stats)
        temporaries.append(stats["temp_bytes"])
    assert temporaries[1] <= 4 * temporaries[0], (name, temporaries)


GROUPED = "bqhgd bkhd bkhe bqhge"
fuses("causal", q=150, k=170, d=32, e=48, scores=band(-20), every_tiling=True, coalesces=False)
fuses("odd_sizes", "swapped", "reciprocal", "scaled_queries", kind="f16", q=61, k=77, d=24, e=10, coalesces=False)
fuses("only_gradients", "only_gradients", q=64, k=96, d=32, e=32, layout="bqhd bkhd bkhe bqhe")
fuses("returns_sums", "returns_narrow_sums", q=64, k=64)
fuses("free_peak", "free_peak", q=64, k=64)
fuses("late", "late", q=64, k=80, d=32, e=32, scores=band(0))
fuses("late_free_peak", "late", "free_peak", "reciprocal", "swapped", q=64, k=32, d=32, e=32)
fuses("late_dropout", "late", "weighted", k=96, dropout=dropped_by_product, coalesces=False)
fuses("few_groups", g=3, q=64, k=80, d=32, e=32, layout=GROUPED, scores=band(0))
fuses("short_groups", g=3, q=8, k=80, d=32, e=32, layout=GROUPED, scores=band(-72))
fuses("summed_groups", h=1, b=8, q=64, k=1024, layout=GROUPED, scores=band(-500, -400))
fuses("wide", h=1, q=32, k=32, d=160, e=144, kernels=sorted([*KERNELS, "attention_keys"]))
fuses("tf32", kind="f32", d=24, e=40, scores=band(0), coalesces=False)
fuses("bias", b=2, k=96, scores=capped_with_bias, coalesces=False)
fuses("dropout", k=96, scores=band(0), dropout=dropped, coalesces=False)
fuses("dropout_by_product", "free_peak", k=96, dropout=dropped_by_product, coalesces=False)
fuses("sharp", q=128, k=128, scores=lambda p, s: p.apply("multiply", s, 12))
# Rows that see no key give the values a share of their gradient, NaN or nothing, as the program has it.
fuses("empty_rows_mean", h=1, q=200, k=200, scores=band(70, 100))
fuses("empty_rows_nan", h=1, q=200, k=200, scores=band(70, 100, "-inf"))
fuses("empty_rows_zero", "gated", q=72, k=72)
whole, window = (fuses(f"window_{n}", h=1, q=512, k=512, scores=band(-n, 30 + n)) for n in (512, 0))
assert whole is None or window < 0.5 * whole, (whole, window)

needs_little("large_64", h=32, d=64, e=64)
needs_little("large_128", h=8, g=4, d=128, e=128, layout=GROUPED)

for form in ("returns_weights", "sum_from_one"):
    stays(form, form)
stays("returns_undivided", "late", "returns_undivided")
stays("squared", dropout=lambda p, w: p.apply("multiply", w, w))
