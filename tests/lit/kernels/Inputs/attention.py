"""attention.py PREFIX HLORUN...: writes attention in many ways, and checks the launches and the values of each."""

import json
import re
import sys
from pathlib import Path

from attention_program import SIZES, Program, attention, band, capped_with_bias, dropped, dropped_by_product, run
from candidates import candidates

PREFIX, HLORUN = sys.argv[1], sys.argv[2:]


def added_mask(p, s, fill=-1e9):
    hidden = p.convert(p.compare(p.distance(), "LT", 0), "f32")
    return p.apply("add", p.apply("divide", s, 1.3), p.apply("multiply", hidden, fill))


def outweighed_mask(p, s):
    """A bias on a few keys that is far larger than the mask that hides them."""
    return p.apply("add", added_mask(p, s), p.apply("multiply", p.apply("floor", p.parameter("f32", "k")), -1e12))


def vanishing(p, s):
    """Every row but the first is so far below zero that its weights are 0 / 0."""
    return p.apply("subtract", s, p.apply("multiply", p.op("f32", "q", "iota(), iota_dimension=0"), 200))


def added_infinity(p, s):
    return p.apply("add", s, p.where(p.compare(p.distance(), "GE", 0), p.spread(0, "qk", "f32"), "-inf"))


def stripes(p, s):
    """Tiles that are clear, and tiles that are hidden, in two runs each."""
    far = p.apply("abs", p.apply("add", p.distance(), 200))
    return p.where(p.apply("and", p.compare(far, "GT", 70), p.compare(far, "LT", 210)), s, -1e30)


def lengths(p, s):
    """A length for each head that only the run knows."""
    length = p.convert(p.apply("add", p.apply("multiply", p.parameter("f32", "h"), 60), 100), "s32")
    return p.where(p.compare(p.op("s32", "hk", "iota(), iota_dimension=1"), "LT", length), s, "-inf")


def write(name, forms, options):
    p = Program({c: size for c, size in options.items() if c in SIZES})
    results = attention(p, *forms, **{key: value for key, value in options.items() if key not in SIZES})
    module = Path(f"{PREFIX}.{name}.hlo")
    module.write_text(p.text(results))
    return module


def is_fused(module, *flags):
    return "kernel=attention" in run(["hloc", "compile", module, "--emit=hlo", *flags])


def fuses(name, *forms, launches=1, coalesces=True, **options):
    """Returns the thread-instructions that the simulator ran, or None on a GPU."""
    module, stats = write(name, forms, options), Path(f"{PREFIX}.json")
    assert is_fused(module), name
    profile = run([*HLORUN, module, "--reference_platform=interpreter", "--profile", f"--stats={stats}"])
    kernels = json.loads(stats.read_text())["launches"]
    assert len(kernels) == launches and not any(kernel["spill_bytes"] for kernel in kernels), (name, kernels)
    assert all(kernel["shared_bytes"] <= 99 * 1024 for kernel in kernels), (name, kernels)
    if "--platform=sim" not in HLORUN:
        return None
    rows = re.findall(r"^\S+ +kernel +\d+ +\d+ +(\d+) .*% +([\d.]+) +(\d+)  ", profile, re.MULTILINE)
    assert rows and all(row[2] == "0" and (float(row[1]) <= 1.1 or not coalesces) for row in rows), (name, profile)
    return int(rows[0][0])


def blocks(name, **options):
    fuses(name, **options)
    return json.loads(Path(f"{PREFIX}.json").read_text())["launches"][0]["blocks"]


def every_tiling(name, **options):
    module = write(name, (), options)
    flags = list(candidates(module))
    assert len(flags) >= 2, (name, flags)
    for flag in flags:
        run([*HLORUN, module, "--reference_platform=interpreter", flag])


def fits_in_registers(name, **options):
    stats = Path(f"{PREFIX}.json")
    run(["hloc", "compile", write(name, (), options), "--arch=sm_90", f"--stats={stats}", "-o", f"{PREFIX}.cubin"])
    (kernel,) = json.loads(stats.read_text())["launches"]
    assert kernel["spill_bytes"] == 0, (name, kernel)


def stays(name, *forms, flags=(), **options):
    assert not is_fused(write(name, forms, options), *flags), name


fuses("tall_tiles", h=128, q=250, k=40, scores=band(0), kind="bf16", layout="hqd kd ke hqe")
fuses("projected", "projected", "swapped", d=80, e=80, b=2, layout="bqhd bkhd bkhe bqhe", scores=band(0))
fuses("grouped", "swapped", "weighted", d=96, e=48, q=65, k=130, layout="bqhgd bkhd bkhe bqhge", scores=band(-65))
fuses("grouped_decode", q=3, g=4, d=32, e=32, layout="bqhgd bkhd bkhe bqhge", scores=band(-67))
fuses("odd_sizes", "late", "scaled_queries", h=24, q=61, k=577, d=72, e=64)
fuses("largest_head", "late", "reciprocal", "initial", h=1, q=20, k=40, d=256, e=256)
fuses("narrow_copies", "reciprocal", d=36, e=18, coalesces=False)
fuses("unaligned", d=15, e=7, coalesces=False, scores=added_mask)
fuses("transposed", layout="bhqd bhdk bhke bheq", q=80, k=80, launches=3, coalesces=False)
fuses("tf32", kind="f32", d=24, e=40, scores=band(0), coalesces=False)
fuses("wide_weights", "wide_weights", scores=band(0))
fuses("bias", k=96, scores=capped_with_bias)
fuses("lengths", k=200, scores=lengths)
fuses("stripes", h=1, q=8, k=500, scores=stripes)
# Rows that see no key are the mean of all values, NaN or zero, as the program has it.
fuses("empty_rows_mean", q=200, k=200, scores=band(70, 100))
fuses("empty_rows_nan", q=200, k=200, scores=band(70, 100, "-inf"))
fuses("empty_rows_zero", "gated")
# Nothing is assumed of the data.
fuses("outweighed_mask", h=1, q=70, k=300, scores=outweighed_mask, coalesces=False)
fuses("huge_products", h=1, q=70, k=300, scores=lambda p, s: added_mask(p, p.apply("multiply", s, 1e12)))
fuses("converted", scores=lambda p, s: p.convert(p.convert(p.apply("add", s, 300), "bf16"), "f32"))
fuses("below_initial", "initial", scores=lambda p, s: p.apply("subtract", s, 25))
fuses("vanishing_below_initial", "initial", scores=vanishing)
fuses("huge_values", "huge_values", kind="bf16", launches=2)
# An added mask saves the second dot where the scores show that it hides, and both dots if it is -inf.
masks = lambda p, s: added_mask(p, s, -1), added_mask, added_infinity
slight, finite, infinite = (fuses(f"added_{n}", h=1, q=64, k=1000, scores=mask) for n, mask in enumerate(masks))
assert slight is None or (finite < 0.8 * slight and infinite < 0.2 * slight), (slight, finite, infinite)
# A window leaves one or two of the sixteen tiles.
whole, window = (fuses(f"window_{n}", h=1, q=128, k=1024, scores=band(-n, 60 + n)) for n in (1024, 0))
assert whole is None or window < 0.3 * whole, (whole, window)

for name, fill in (("mean", -1e30), ("nan", "-inf")):
    fuses(f"sums_{name}", "returns_sums", q=200, k=200, scores=band(70, 100, fill), launches=2)
fuses("sums_split", "returns_sums", h=1, q=9, k=700, scores=band(-600), launches=2, coalesces=False)

fuses("dropout", k=96, scores=band(0), dropout=dropped)
fuses("dropout_by_product", "late", k=96, dropout=dropped_by_product)
fuses("dropout_odd", "swapped", q=33, k=77, dropout=dropped, coalesces=False)
# A row that sees no key is NaN, unless every one of its weights is dropped.
for name, low in (("all", 70), ("some", -150)):
    fuses(f"empty_rows_{name}_dropped", q=200, k=200, scores=band(70, 100, "-inf"), dropout=band(low, fill=0))

# Few queries: blocks share the keys, and read them only as far as they are shown.
assert blocks("split", h=2, q=4, k=2000, d=64, e=64) > 2 * 8
fuses("split_odd", "late", h=1, q=19, k=1111, d=40, e=24, kind="bf16", scores=band(-700))
fuses("one_query", h=3, q=1, k=300, d=32, e=32, scores=lengths)
fuses("one_query_wide_weights", "wide_weights", "swapped", h=3, q=1, k=128, kind="bf16")
fuses("split_dropout", h=1, q=3, k=640, dropout=dropped)
fuses("split_empty_rows_mean", h=1, q=9, k=700, scores=band(5))
fuses("split_empty_rows_nan", h=1, q=9, k=700, scores=band(5, fill="-inf"), dropout=band(3, fill=0))
fuses("split_outweighed_mask", h=1, q=8, k=600, scores=outweighed_mask, coalesces=False)
near, far = (fuses(f"split_to_{n}", h=1, q=4, k=8192, d=64, e=64, scores=band(-n)) for n in (1000, 8000))
assert near is None or near < 0.4 * far, (near, far)

every_tiling("split_tilings", h=40, q=2, k=1000, scores=band(-900))
every_tiling("tilings", h=2, q=150, k=170, kind="bf16", scores=band(0))

for size in (96, 128):
    fits_in_registers(f"large_{size}", h=128, q=577, k=577, d=size, e=size, kind="bf16", scores=band(0))
fits_in_registers("large_bias", h=128, q=577, k=577, d=96, e=96, scores=capped_with_bias)

for form in (
    "returns_weights",
    "returns_scores",
    "over_queries",
    "other_peak",
    "sum_from_one",
):
    stays(form, form)
stays("symmetric", scores=lambda p, s: p.apply("add", s, (s[0], s[1], "bhkq")))
stays("centred", scores=lambda p, s: p.apply("subtract", s, p.reduce("add", s, "q", 0)))
stays("strict", flags=["--strict"])
stays("highest", kind="f32", flags=["--precision=highest"])
stays("one_query_few_keys", q=1, k=100)
stays("one_query_f32", q=1, k=300, kind="f32")
stays("double", kind="f64")
stays("huge_head", d=272)
stays("dropped_before_sum", "late", dropout=dropped)
stays("pruned", dropout=lambda p, w: p.where(p.compare(w, "GT", 0.01), w, 0))
stays("squared", dropout=lambda p, w: p.apply("multiply", w, w))
