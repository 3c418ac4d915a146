"""select-and-scatter against a loop over the windows. Values repeat, so that the order of `select` matters."""

import numpy as np
from harness import Cases

SELECT = {"GE": np.greater_equal, "GT": np.greater, "LE": np.less_equal}
PAIR = "{ x = f32[] parameter(0) y = f32[] parameter(1) ROOT r ="
cases = Cases(
    "".join(f"{name} {PAIR} pred[] compare(x, y), direction={name} }}\n" for name in SELECT)
    + f"sum {PAIR} f32[] add(x, y) }}"
)
random = np.random.default_rng(0)


def case(shape, sizes, strides, low, high, select):
    x = random.integers(-3, 0, shape).astype("f4")
    counts = np.maximum((np.array(shape) + low + high - sizes) // strides + 1, 0)
    source, want = random.integers(1, 99, counts).astype("f4"), np.full(shape, 1000, "f4")
    for window in np.ndindex(*counts):
        chosen = None
        for offset in np.ndindex(*sizes):
            at = tuple(np.multiply(window, strides) + offset - low)
            if all(0 <= i < n for i, n in zip(at, shape, strict=True)) and (
                chosen is None or not SELECT[select](x[chosen], x[at])
            ):
                chosen = at
        if chosen is not None:
            want[chosen] += source[window]
    size, stride, pad = ("x".join(map(str, row)) for row in (sizes, strides, map("{}_{}".format, low, high)))
    options = f"window={{size={size} stride={stride} pad={pad}}}, select={select}, scatter=sum"
    cases.add("select-and-scatter", [x, source, np.float32(1000)], want, options)


case((2, 7, 6), (1, 2, 2), (1, 2, 2), (0, 0, 0), (0, 0, 0), "GE")
case((9, 8), (3, 3), (2, 2), (1, 0), (1, 2), "GT")
case((6, 7), (3, 4), (1, 1), (1, 2), (1, 1), "LE")
case((10,), (2,), (3,), (2,), (2,), "GE")  # gaps, and windows of padding alone
case((11,), (2,), (3,), (4,), (5,), "GE")
case((12, 5), (3, 2), (2, 1), (-3, 0), (-1, 1), "GT")
case((12, 13), (9, 9), (1, 1), (4, 0), (4, 0), "GE")  # enough overlap for a scatter
case((3,), (2,), (9,), (8,), (8,), "GE")
case((3,), (5,), (1,), (0,), (0,), "GE")  # no window fits
cases.check(cases.as_hlo())
