"""report_values.py FOLDER: the values of a report are NumPy's, bit for bit, and a bad one is a located error."""

import math
import random
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

TYPES = {
    "pred": np.bool_,
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    **{f"{word[0].replace('i', 's')}{bits}": f"{word}{bits}" for word in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
}
STATEMENTS = """
x = f32(noise(3, 4, 5)); n = s32(noise(4, 5)); twice = lambda v, w: v + 2 * w
y = -x; y[1:3, ::2] *= 2; y[0][1] = y[2, 2, 4] = nan; y[y > 8] = inf; y[[0, 2], 3, -1] = 7, 8; y += 1
a, b = x[0], [1, 2] * 2 + [3]  # a comment
"""
VALUES = """
noise(700, 3); y; a; b; twice(n, w=x); x.T; x.shape; ramp(3, 0).T; np.zeros((2, 0)).sum(1)
-2**31; 2**-8; 7 // -2; -7 % 3; 7 / 2; 1 << 40; ~5; 0xFF ^ 3_000 | 8 & 12; -0; -0.0; 1e-3 + .5; 2**3**2; -2**2
u64([2**64 - 1, 18446744073709551614]); u64([2**64 - 1]) + 2; s64([-2**63]) // 3; f32(2**100); 1 + 2j; True
n // 4; n % -4; np.fmod(n, 4); n // 0; n / 3; n ** 3; s8(n) * 100; n << 2; n >> 1; u8(abs(n)) - 5; ~n; ~(n > 0)
x // 0.75; x % -1.5; x / 0; x * 0.1; f16(x) * 0.1; bf16(x / 7); f8e4m3fn(x); -x; x == 0.1; n <= 2.5; (n > 0) & (n < 5)
n + x; s8(n) + f16(n); s16(n) + f16(n); u8(abs(n)) + s8(n); u32(abs(n)) + n; u64(abs(n)) + n; n + 0.5; (n > 0) + 1
c64(x) * (1 + 2j); x + 1j; c64([complex(1, inf), complex(-0.0, nan)]); abs(c64(3 + 4j)); n + c64(n); f32([*b, *a[0]])
x[1]; x[-1, 1:]; x[::-1, 3:0:-2, 9:]; x[..., None, 2]; x[[2, 0]]; x[:, [1, 2], [0, 4]]; x[0, :, [1, 2]]
b[1:3]; x[x > 3]; np.arange(4)
x[[[0], [1]], :, [3, 4, 0]]; x[:, 1, [0, 2]]; x @ n.T; n[0] @ x[0].T; x @ n[0]; n[0] @ n[1]; x @ x.transpose(0, 2, 1)
x.sum(); s8(n).sum(0); (n > 0).sum(); x.max((0, -1)); y.min(1, keepdims=True); n[0].prod(); np.sum(b)
np.sort(y); np.argsort(n, axis=0, kind="stable"); np.take_along_axis(x, np.argsort(x, 1, kind="stable"), 1)
x.reshape(-1, 6); n.reshape([2, 10]); f32([2]).reshape([]); x.ravel(); np.transpose(n); np.broadcast_to(b, (2, 5))
np.concatenate([n, x[0]], axis=1); np.stack([n, -n], -1); np.stack([n] * 3, axis=1); np.roll(x, -2, 1); np.roll(n, 7)
np.pad(n, [(0, 1), (2, 0)], constant_values=9); np.pad(b, 1); np.convolve(a[0], [1, 2, 3]); np.where(n > 0, x, -1)
x.view("i4"); n.view(np.uint8); u32([0x7FFFFFFF]).view("f4"); x.astype(np.int16); np.array(b, dtype="float16")
np.full((2, 3), 2.5); np.ones(3, np.int8); np.zeros_like(n); np.ones_like(x, dtype=n.dtype); range(9, 0, -4)
np.maximum(y, 1); np.minimum(n, b); np.isnan(y); np.sqrt(abs(x)); np.floor(x / 4); np.ceil(x / 4); np.round(x / 4)
np.trunc(n / 4); f16(np.exp(f64(n))); f16(np.log(n * n)); f16(np.sin(n) + np.cos(n) * np.tanh(n)); n == range(5)
"""
REFUSED = {
    "open('x')": "'open' is not defined",
    "np.load": "'load' is not in the part of NumPy",
    "[i for i in b]": "'i' is not defined",
    "x[3]": "3 is out of range",
    "x + n.T": "do not broadcast",
    "[[1], [2, 3]]": "differ in shape",
    "ramp(99999, 99999)": "too large",
    "[0] * 2**30": "too large",
    "s32(nan)": "does not fit an integer",
    "0 < n < 5": "cannot be chained",
    "(" * 500: "nested more than",
    "x.sum(where=n)": "takes only",
}


def run(folder, lines, arrays):
    """Runs a report whose module gives back its arguments."""
    names = [next(name for name, dtype in TYPES.items() if array.dtype == dtype) for array in arrays]
    shapes = [f"{name}[{','.join(map(str, array.shape))}]" for name, array in zip(names, arrays, strict=True)]
    lines = [f"// LET: {line}" for line in STATEMENTS.strip().splitlines()] + [f"// INPUT: _ = {x}" for x in lines]
    lines += ["ENTRY main {", *(f"p{i} = {shape} parameter({i})" for i, shape in enumerate(shapes))]
    lines += [f"ROOT all = ({', '.join(shapes)}) tuple({', '.join(f'p{i}' for i in range(len(shapes)))})", "}"]
    (folder / "report.hlo").write_text("\n".join(lines))
    command = ["hlorun", "--platform=interpreter", folder / "report.hlo", f"--output={folder}/out.npz"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    stream = np.random.RandomState(0)
    names = {name: partial(np.asarray, dtype=dtype) for name, dtype in TYPES.items()}
    names |= {"np": np, "inf": math.inf, "nan": math.nan, "noise": lambda *shape: stream.randint(-9, 10, shape)}
    names["ramp"] = lambda *shape: np.arange(math.prod(shape)).reshape(shape)
    np.seterr(all="ignore")
    exec(STATEMENTS, names)
    values = re.split(r"; |\n", VALUES.strip())
    wanted = [np.array(eval(value, names)) for value in values]
    done = run(folder, values, wanted)
    assert done.returncode == 0, done.stderr
    with np.load(folder / "out.npz") as results:
        for value, array, found in zip(values, wanted, results.values(), strict=True):
            assert found.tobytes() == array.tobytes(), f"{value} gives\n{found}\nfor NumPy's\n{array}"

    for value, cause in REFUSED.items():
        done = run(folder, [value], wanted[:1])
        assert done.returncode == 1 and re.search(rf"report.hlo:4:\d+: error: .*{cause}", done.stderr), done.stderr

    choose = random.Random(0)
    for _ in range(150):
        tokens, others = (re.findall(r"\w+|.", choose.choice(values)) for _ in range(2))
        tokens[choose.randrange(len(tokens))] = choose.choice([*others, "", "-1", "None", "[]"])
        done = run(folder, ["".join(tokens)], wanted[:1])
        assert done.returncode in (0, 1), "".join(tokens) + "\n" + done.stderr


if __name__ == "__main__":
    main(Path(sys.argv[1]))
