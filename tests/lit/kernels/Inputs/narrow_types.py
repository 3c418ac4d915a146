"""narrow_types.py PREFIX HLORUN...: the types that kernels lack, on the platform and on the interpreter."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy

PREFIX, *HLORUN = sys.argv[1:]
INTERPRETER = ["hlorun", "--platform=interpreter"]
# exponent bits, mantissa bits, bias, the codes of NaN with no sign, the code of infinity
FLOATS = {
    "f4e2m1fn": (2, 1, 1, [], None),
    "f8e8m0fnu": (8, 0, 127, [255], None),
    "f8e4m3": (4, 3, 7, range(121, 128), 120),
    "f8e3m4": (3, 4, 3, range(113, 128), 112),
    "f8e4m3fnuz": (4, 3, 8, [], None),
    "f8e5m2fnuz": (5, 2, 16, [], None),
    "f8e4m3b11fnuz": (4, 3, 11, [], None),
}
INTEGERS = ["s4", "u4", "s2", "u2", "s1", "u1"]
BIT_OPS = "and or xor shift-left shift-right-logical shift-right-arithmetic"


def run(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def write(lines):
    Path(f"{PREFIX}.hlo").write_text("ENTRY main {\n" + "\n".join(lines) + "\n}\n")
    return f"{PREFIX}.hlo"


def results(command, module, *arrays):
    numpy.savez(f"{PREFIX}.in.npz", *arrays)
    run([*command, module, f"--input={PREFIX}.in.npz", f"--output={PREFIX}.npz"])
    with numpy.load(f"{PREFIX}.npz") as saved:
        return [x.view("u1") if x.dtype.kind == "V" else x for x in saved.values()]


def values_of(kind):
    if kind in INTEGERS:
        count = 1 << int(kind[1])
        return numpy.array([code - count * (kind[0] == "s" and 2 * code >= count) for code in range(count)], "f8")
    exponent_bits, mantissa_bits, bias, nans, infinity = FLOATS[kind]
    exponent, fraction = numpy.divmod(numpy.arange(1 << exponent_bits + mantissa_bits), 1 << mantissa_bits)
    is_normal = (exponent > 0) | (mantissa_bits == 0)
    values = numpy.ldexp(is_normal + fraction / 2**mantissa_bits, exponent + ~is_normal - bias)
    values[list(nans)] = numpy.nan
    values[[infinity] if infinity else []] = numpy.inf
    values = numpy.concatenate([values, -values]) if mantissa_bits else values
    values[[128] if kind.endswith("uz") else []] = numpy.nan
    return values


def nearest(kind, x):
    """For numbers in the type's range. A tie goes to the even code, or up where there is no mantissa."""
    values = values_of(kind)
    codes = numpy.flatnonzero(numpy.isfinite(values))
    codes = codes[::-1] if kind == "f8e8m0fnu" else codes[numpy.argsort(codes % 2, kind="stable")]
    return values[codes[numpy.abs(x[:, None] - values[codes]).argmin(1)]]


def check_conversions(kind):
    values = values_of(kind)
    finite = numpy.unique(values[numpy.isfinite(values)])
    middles = (finite[1:] + finite[:-1]) / 2
    inside = numpy.concatenate([finite, middles, middles * (1 + 2**-40), middles * (1 - 2**-40)])
    x = numpy.concatenate([inside, [numpy.nan, -numpy.nan, numpy.inf, -numpy.inf, 1e300, -1e30, 1e-300, -0.0, 0]])
    n, m = len(values), len(x)
    module = write([
        f"codes = {kind}[{n}] parameter(0)", f"x = f64[{m}] parameter(1)", f"wide = f64[{n}] convert(codes)",
        f"y = {kind}[{m}] convert(x)", f"back = f64[{m}] convert(y)", f"single = f32[{m}] convert(x)",
        f"z = {kind}[{m}] convert(single)", f"whole = s32[{n}] convert(codes)", f"again = {kind}[{n}] convert(whole)",
        f"other = u2[{n}] convert(codes)", "ROOT all = tuple(wide, back, y, z, whole, again, other)",
    ])  # fmt: skip
    wanted, got = (results(c, module, numpy.arange(n, dtype="u1").view("V1"), x) for c in (INTERPRETER, HLORUN))
    numpy.testing.assert_array_equal(wanted[0], values, kind)
    rounded = numpy.trunc(inside) if kind in INTEGERS else nearest(kind, inside)
    numpy.testing.assert_array_equal(wanted[1][: len(inside)], rounded, kind)
    for i, (first, second) in enumerate(zip(wanted, got, strict=True)):
        first, second = (values[y] if i in (2, 3) else y for y in (first, second))
        numpy.testing.assert_array_equal(second, first, f"{kind}, result {i}")


def check_ops(kind):
    """On every pair of codes, or a sample of them."""
    values = values_of(kind)
    size = min(len(values) ** 2, 1024)
    pairs = numpy.random.default_rng(0).permutation(len(values) ** 2)[:size]
    x, y = (part.astype("u1").view("V1") for part in numpy.divmod(pairs, len(values)))
    binary = "add subtract multiply divide remainder maximum minimum " + (
        f"power {BIT_OPS}" if kind in INTEGERS else ""
    )
    unary = "negate sign abs " + ("not popcnt count-leading-zeros" if kind in INTEGERS else "floor sqrt")
    larger = f"to_apply={{ ROOT r = maximum({kind}[] parameter(0), {kind}[] parameter(1)) }}"
    ops = [f"{op}(x, y)" for op in binary.split()] + [f"{op}(x)" for op in unary.split()]
    ops += ["select(less, x, y)", f"{kind}[{size}] iota(), iota_dimension=0", "slice(x), slice={[1:4]}"]
    ops += [f"reduce(few, one), dimensions={{0}}, {larger}", "pad(few, one), padding=1_1_1"]
    if kind in INTEGERS:
        ops += ["dot(x, y), lhs_contracting_dims={0}, rhs_contracting_dims={0}"]
        ops += ["dynamic-slice(x, one), dynamic_slice_sizes={2}"]
    else:
        ops += ["fma(x, y, x)", "reduce-precision(x), exponent_bits=3, mantissa_bits=1"]
    lines = [
        f"x = {kind}[{size}] parameter(0)",
        f"y = {kind}[{size}] parameter(1)",
        "less = compare(x, y), direction=LT",
    ]
    lines += ["few = slice(x), slice={[0:3]}", "first = slice(y), slice={[0:1]}", f"one = {kind}[] reshape(first)"]
    lines += [f"r{i} = {op}" for i, op in enumerate(ops)]
    module = write([*lines, f"ROOT all = tuple({', '.join(f'r{i}' for i in range(len(ops)))})"])
    for op, wanted, got in zip(ops, *(results(c, module, x, y) for c in (INTERPRETER, HLORUN)), strict=True):
        numpy.testing.assert_array_equal(values[got], values[wanted], f"{kind} {op}")


def check_packing():
    """The first element is in the lowest bits."""
    module = write([
        "x = u16[1] parameter(0)", "nibbles = u4[1,4] bitcast-convert(x)", "pairs = s2[1,4,2] bitcast-convert(nibbles)",
        "floats = f4e2m1fn[1,4] bitcast-convert(pairs)", "back = u16[1] bitcast-convert(floats)",
        "ROOT all = tuple(nibbles, pairs, back)",
    ])  # fmt: skip
    for command in (INTERPRETER, HLORUN):
        got = [x.ravel().tolist() for x in results(command, module, numpy.array([0x4E21], "u2"))]
        assert got == [[1, 2, 14, 4], [1, 0, 2, 0, 2, 3, 0, 1], [0x4E21]], got


def check_streaming(kind, depth_is_minor, layers):
    """A few rows times 4-bit weights read half a byte for each, also from a stack that a loop takes one by one."""
    side = 512
    dims = f"[{side},{side}]"
    layer = f"""
        all = get-tuple-element(state), index=2
        zero = s32[] constant(0)
        own = dynamic-slice(all, i, zero, zero), dynamic_slice_sizes={{1,{side},{side}}}
        weights = bf16{dims} convert({kind}{dims} reshape(own))
        scale = bf16{dims} broadcast(bf16[] constant(0.015625)), dimensions={{}}
        scaled = multiply(weights, scale)
        y = dot(x, scaled), lhs_contracting_dims={{1}}, rhs_contracting_dims={{{int(depth_is_minor)}}}"""
    state = f"state = (s32[], bf16[4,{side}], {kind}[{layers},{side},{side}]) parameter(0)\n"
    state += "i = get-tuple-element(state), index=0\nx = get-tuple-element(state), index=1\n"
    module = write([
        f"x = bf16[4,{side}] parameter(0)", f"w = {kind}[{layers},{side},{side}] parameter(1)",
        f"loop = while(tuple(s32[] constant(0), x, w)), body={{ {state} {layer}",
        "ROOT next = tuple(add(i, s32[] constant(1)), y, all) },",
        f"condition={{ {state} ROOT more = compare(i, s32[] constant({layers})), direction=LT }}",
        "ROOT y = get-tuple-element(loop), index=1",
    ])  # fmt: skip
    flags = ["--reference_platform=interpreter", f"--stats={PREFIX}.json", "--profile"]
    profile = run([*HLORUN, module, *flags])
    stats = json.loads(Path(f"{PREFIX}.json").read_text())
    assert stats["temp_bytes"] < side * side / 2, (kind, stats)
    assert sum(launch["bytes"] * launch["repeats"] for launch in stats["launches"]) < 0.6 * layers * side**2, stats
    if "--platform=sim" in HLORUN:
        rows = re.findall(r"^dot\S* +kernel +\d+ +\d+ +\d+ .*% +([\d.]+) +\d+  ", profile, re.MULTILINE)
        assert rows and all(float(sectors) <= 1.1 for sectors in rows), profile


for name in [*FLOATS, *INTEGERS]:
    check_conversions(name)
    check_ops(name)
check_packing()
check_streaming("s4", False, 1)
check_streaming("f4e2m1fn", True, 1)
check_streaming("u4", False, 3)
