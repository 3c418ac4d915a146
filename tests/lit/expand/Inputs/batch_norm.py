"""The batch norms against numpy. The gradient is a central difference, so it shares no formula with the product."""

import numpy as np
from harness import Cases

random = np.random.default_rng(0)
cases = Cases()
OPTIONS = "epsilon=0.125, feature_index=1"


def normalize(x, scale, offset, mean, variance):
    return (x - mean[:, None]) / np.sqrt(variance[:, None] + 0.125) * scale[:, None] + offset[:, None]


def train(x, scale, offset):
    statistics = [x.mean((0, 2)), x.var((0, 2))]
    return [normalize(x, scale, offset, *statistics), *statistics]


def gradient(arguments, which, weights):
    result = np.zeros_like(arguments[which])
    for at in np.ndindex(result.shape):
        for step in (1e-5, -1e-5):
            moved = [x.copy() for x in arguments]
            moved[which][at] += step
            result[at] += (train(*moved)[0] * weights).sum() / (2 * step)
    return result


for dtype in ("f4", "f2"):
    x, scale, offset, weights = (random.integers(-16, 16, s) / 8 for s in [(4, 3, 5), 3, 3, (4, 3, 5)])
    _, mean, variance = trained = train(x, scale, offset)
    for op, operands, wanted in [
        ("inference", [x, scale, offset, offset, scale**2], [normalize(x, scale, offset, offset, scale**2)]),
        ("training", [x, scale, offset], trained),
        ("grad", [x, scale, mean, variance, weights], [gradient([x, scale, offset], i, weights) for i in range(3)]),
    ]:
        operands, wanted = ([array.astype(dtype) for array in arrays] for arrays in (operands, wanted))
        cases.add(f"batch-norm-{op}", operands, wanted, OPTIONS, ulps=8, floor=1)
cases.add("get-dimension-size", [np.zeros((2, 7), "f4")], np.int32(7), "dimensions={1}")
cases.check(cases.as_hlo())
