"""every_collective.py FOLDER HLORUN...: each collective on each kind of type, against numpy."""

import functools
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

TYPES = {
    "pred": np.bool_,
    "s8": np.int8,
    "u16": np.uint16,
    "s16": np.int16,
    "u32": np.uint32,
    "s64": np.int64,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "c64": np.complex64,
}
GROUPS = [[3, 0], [1, 2]]
LISTED = "replica_groups={{3,0},{1,2}}"
random = np.random.default_rng(0)
computations, lines, inputs, outputs = [], [], [], []


def argument(kind, values):
    lines.append(f"x{len(inputs)} = {kind}[2,4] parameter({len(inputs)})")
    inputs.append(values.astype(TYPES[kind]))
    return f"x{len(inputs) - 1}", inputs[-1]


def expect(kind, text, of_group, x, groups=GROUPS):
    """`of_group` maps the members' arrays to their results."""
    want = {}
    for group in groups:
        want.update(zip(group, of_group([x[device] for device in group]), strict=True))
    stacked = np.stack([want.get(device, np.zeros_like(x[0])) for device in range(4)]).astype(x.dtype)
    lines.append(f"y{len(outputs)} = {kind}[{','.join(map(str, stacked.shape[1:]))}] {text}")
    outputs.append((lines[-1], stacked))


def reducer(kind, body):
    head = f"a = {kind}[] parameter(0)\nb = {kind}[] parameter(1)"
    computations.append(f"r{len(computations)} {{\n{head}\nROOT c = {kind}[] {body}\n}}")
    return f"to_apply=r{len(computations) - 1}"


def extreme(pick, zero):
    """IEEE's maximum or minimum, which orders zeros."""
    return lambda a, b: np.where((a == 0) & (b == 0), np.where(np.signbit(a) == zero, a, b), pick(a, b))


for kind, dtype in TYPES.items():
    is_bits = np.dtype(dtype).kind in "biu"
    values = random.integers(-(2**62), 2**62, (4, 2, 4)) if is_bits else random.integers(-3, 4, (4, 2, 4))
    name, x = argument(kind, values & 1 if kind == "pred" else values * (1 + 2j) if kind == "c64" else values)
    reductions = [("add(a, b)", np.add, name, x), ("multiply(a, b)", np.multiply, name, x)]
    if is_bits:
        table = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
        table |= {"maximum": np.maximum, "minimum": np.minimum}
        reductions += [(f"{op}(a, b)", function, name, x) for op, function in table.items()]
    elif kind != "c64":
        odd = argument(kind, random.choice([np.nan, -np.nan, 0.0, -0.0, 0.0, -0.0, -2, -1, 3], (4, 2, 4)))
        reductions += [("maximum(a, b)", extreme(np.maximum, False), *odd)]
        reductions += [("minimum(a, b)", extreme(np.minimum, True), *odd)]
    if kind in ("s16", "f32"):
        reductions += [("subtract(a, b)", np.subtract, name, x)]
    for body, function, operand, terms in reductions:
        apply = reducer(kind, body)
        total = functools.partial(functools.reduce, function)
        expect(kind, f"all-reduce({operand}), {LISTED}, {apply}", lambda xs, total=total: [total(xs)] * 2, terms)
        scatter = f"reduce-scatter({operand}), dimensions={{1}}, {LISTED}, {apply}"
        expect(kind, scatter, lambda xs, total=total: np.split(total(xs), 2, 1), terms)
    for d in (0, 1):
        along = f"dimensions={{{d}}}, {LISTED}"
        expect(kind, f"all-gather({name}), {along}", lambda xs, d=d: [np.concatenate(xs, d)] * 2, x)
        expect(
            kind,
            f"all-to-all({name}), {along}",
            lambda xs, d=d: [np.concatenate([np.split(one, 2, d)[i] for one in xs], d) for i in range(2)],
            x,
        )
    expect(kind, f"collective-broadcast({name}), replica_groups={{{{2,0,3}}}}", lambda xs: [xs[0]] * 3, x, [[2, 0, 3]])
    permute = f"collective-permute({name}), source_target_pairs={{{{0,1}},{{1,3}},{{2,2}}}}"
    expect(kind, permute, lambda xs: [np.zeros_like(xs[0]), xs[0], xs[2], xs[1]], x, [range(4)])

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
shapes = ", ".join(line.split()[2] for line, _ in outputs)
lines.append(f"ROOT all = ({shapes}) tuple({', '.join(f'y{i}' for i in range(len(outputs)))})")
(folder / "m.hlo").write_text("\n".join(["HloModule m, replica_count=4", *computations, "ENTRY e {", *lines, "}"]))
np.savez(folder / "in.npz", *inputs)
files = [folder / "m.hlo", f"--input={folder}/in.npz", f"--output={folder}/out.npz"]
subprocess.run([*sys.argv[2:], *files], check=True)
for got, (line, want) in zip(np.load(folder / "out.npz").values(), outputs, strict=True):
    got = got.view(want.dtype)
    if want.dtype.kind not in "biuc":
        got, want = got.astype(np.float64), want.astype(np.float64)
        assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all(), line
    np.testing.assert_array_equal(got, want, line)
print(len(outputs), "collectives agree")
