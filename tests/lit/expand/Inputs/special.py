"""chlo's functions against numpy, and against special.json: mpmath's values, with XLA's at the poles."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from harness import Cases

np.seterr(all="ignore")
cases = Cases()
for name, rows in json.loads(Path(__file__).with_suffix(".json").read_text()).items():
    for dtype in ("f8", "f4", "f2"):
        table = np.array(rows, "f8")
        exact = ((table.astype(dtype) == table) | np.isnan(table))[:, :-1].all(1)
        *operands, want = table[exact].astype(dtype).T
        # digamma is a difference of numbers near 2, so at its zeros only the absolute error is small.
        cases.add(f"chlo.{name}", operands, want, ulps=1 if dtype == "f2" else 16, floor=name == "digamma")

for dtype in ("f8", "f4", "f2", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn):
    limits = ml_dtypes.finfo(dtype)
    x = np.array([0, limits.smallest_subnormal, limits.tiny, 1, limits.max, np.inf, np.nan], "f8")
    x = np.concatenate([x, -x]).astype(dtype)
    start, goal = np.meshgrid(x, x)
    cases.add("chlo.next_after", [start, goal], np.nextafter(start, goal))
    for name, function in [("is_inf", np.isinf), ("is_pos_inf", np.isposinf), ("is_neg_inf", np.isneginf)]:
        cases.add(f"chlo.{name}", [x], function(x.astype("f8")))

for dtype in ("i1", "u2", "i4", "u4", "i8", "u8"):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, 6, dtype)
    x, y = np.meshgrid(*[np.concatenate([x, np.array([limits.min, limits.max, 1], dtype)])] * 2)
    cases.add("chlo.mulhi", [x, y], (x.astype(object) * y.astype(object) >> limits.bits).astype(dtype))

z = np.array([0.5 - 2j, -3 + 0.25j, 2j, complex(-0.0, 2), 1e30 + 1e30j], "c8")
cases.add("chlo.atan", [z], np.arctan(z), ulps=8)
cases.add("chlo.atan", [z.real], np.arctan(z.real), ulps=4)
cases.add("chlo.conj", [z], z.conj())
cases.add("chlo.square", [z], np.square(z.astype("c16")).astype("c8"), ulps=2)
cases.check(cases.as_mlir())
