"""The interpreter supplies the expected values. Integer results must be the same, and floats within a few ulp."""

import itertools
import sys

import ml_dtypes
import numpy as np
from harness import Cases, execute

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = list(map(np.dtype, ["float16", ml_dtypes.bfloat16, "float32", "float64"]))
BYTE_FLOATS = list(map(np.dtype, [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]))
BOOL = np.dtype(bool)
ARITHMETIC = "add subtract multiply divide remainder maximum minimum"
BITWISE = "and or xor shift-left shift-right-logical shift-right-arithmetic power"
EXACT_UNARY = "abs negate sign ceil floor round-nearest-afz round-nearest-even sqrt"
ROUNDED_UNARY = (
    "acos acosh asin asinh atanh cbrt cosh cosine erf exponential exponential-minus-one log log-plus-one logistic "
    "rsqrt sine sinh tan tanh"
)


def edges(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 3, -1, -2, 7, 8, 31, 32, 63, 64, 2**24 + 2**16 + 1, limits.min, limits.max, limits.max - 1]
        return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)
    limits = ml_dtypes.finfo(dtype)
    values = [0.0, 0.3, 0.5, 1, 1.5, 2.5, 19, 255.5, 464, 2**31, 2**63, 1 + 2**-8 + 2**-30, np.inf]
    values += [float(limits.max), float(limits.smallest_subnormal)]
    with np.errstate(over="ignore"):
        return np.array([np.nan, *values, *(-value for value in values)]).astype(dtype)


def add(cases, op, operands, dtype=None, attributes="", ulps=0):
    cases.add(
        op, operands, np.zeros(operands[0].shape, operands[0].dtype if dtype is None else dtype), attributes, ulps
    )


def cases_of(dtype):
    cases, x = Cases(), edges(dtype)
    pair = [np.repeat(x, x.size), np.tile(x, x.size)]
    for target in [BOOL, *INTEGERS, *FLOATS, *BYTE_FLOATS]:
        add(cases, "convert", [x], target)
    for direction in ("EQ", "NE", "LT", "GE"):
        add(cases, "compare", pair, BOOL, f"direction={direction}")
    if dtype == BOOL:
        unary, binary = "not", "and or xor add multiply maximum minimum"
    elif dtype in INTEGERS:
        unary, binary = "abs negate sign not popcnt count-leading-zeros", f"{ARITHMETIC} {BITWISE}"
    else:
        unary, binary = EXACT_UNARY, ARITHMETIC
        add(cases, "is-finite", [x], BOOL)
        add(cases, "compare", pair, BOOL, "direction=LT, type=TOTALORDER")
        add(cases, "reduce-precision", [x], None, "exponent_bits=3, mantissa_bits=1")
    for op, operands in itertools.chain(((op, [x]) for op in unary.split()), ((op, pair) for op in binary.split())):
        add(cases, op, operands)
    if dtype in FLOATS[1:]:
        for op, operands in [*((op, [x]) for op in ROUNDED_UNARY.split()), ("power", pair), ("atan2", pair)]:
            add(cases, op, operands, ulps=4)
    return cases


for dtype in [BOOL, *INTEGERS, *FLOATS, *BYTE_FLOATS]:
    cases = cases_of(dtype)
    text, device = cases.as_hlo(), sys.argv[2:]
    sys.argv[2:] = ["hlorun", "--platform=interpreter"]
    for case, result in zip(cases.cases, execute(text, cases.inputs), strict=True):
        case[3][0][...] = result.view(case[3][0].dtype)
    sys.argv[2:] = device
    cases.check(text)
