import re
import subprocess
import sys

import numpy as np
from harness import execute

ADD = "add {\n a = s32[] parameter(0)\n b = s32[] parameter(1)\n ROOT c = s32[] add(a, b)\n}\n"
random = np.random.default_rng(0)


def check(body, inputs, wanted, kinds):
    results = execute(f"HloModule large\n{ADD}ENTRY main {{\nzero = s32[] constant(0)\n{body}\n}}\n", inputs)
    for result, want in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(result, want)
    plan = subprocess.check_output(["hloc", "compile", f"{sys.argv[1]}.module", "--emit=plan"], text=True)
    assert re.findall(r"kernel ([a-z]+)_", plan) == kinds.split(), plan


def rows_that_carry_columns(rows, length):
    x = random.integers(-100, 100, (rows, length), np.int8)
    centred = x - x.sum(1, np.int32, keepdims=True)
    body = f"""
        x = s8[{rows},{length}] parameter(0)
        wide = s32[{rows},{length}] convert(x)
        sum = s32[{rows}] reduce(wide, zero), dimensions={{1}}, to_apply=add
        sums = s32[{rows},{length}] broadcast(sum), dimensions={{0}}
        centred = s32[{rows},{length}] subtract(wide, sums)
        down = s32[{length}] reduce(centred, zero), dimensions={{0}}, to_apply=add
        negated = s32[{length}] negate(down)
        ROOT all = (s32[{rows}], s32[{length}]) tuple(sum, negated)"""
    check(body, [x], [x.sum(1, np.int32), -centred.sum(0, np.int32)], "row column")


def cumulative_sum(shape, axis, backward, kinds):
    x = random.integers(-100, 100, shape, np.int32)
    pad = f"0_{shape[axis] - 1}" if backward else f"{shape[axis] - 1}_0"
    window = f"size={shape[0]}x1 pad={pad}x0_0" if axis == 0 else f"size=1x{shape[1]} pad=0_0x{pad}"
    array = f"s32[{shape[0]},{shape[1]}]"
    body = f"x = {array} parameter(0)\nROOT y = {array} reduce-window(x, zero), window={{{window}}}, to_apply=add"
    flip = (lambda a: np.flip(a, axis)) if backward else (lambda a: a)
    check(body, [x], [flip(flip(x).cumsum(axis))], kinds)


def positions_past_2_to_the_32():
    """Only a few of the array's six billion elements are ever computed."""
    size, start = 3 * 2**31, 2**32 + 5
    body = f"""
        start = s64[] parameter(0)
        rows = s64[3,{2**31}] iota(), iota_dimension=0
        columns = s64[3,{2**31}] iota(), iota_dimension=1
        both = s64[3,{2**31}] subtract(columns, rows)
        flat = s64[{size}] reshape(both)
        ROOT y = s64[2000] dynamic-slice(flat, start), dynamic_slice_sizes={{2000}}"""
    check(body, [np.int64(start)], [np.arange(2000) + 5 - 2], "loop")


rows_that_carry_columns(2900, 2900)
rows_that_carry_columns(70001, 120)
cumulative_sum((2, 30001), 1, False, "scan scan loop")
cumulative_sum((1, 30001), 1, True, "scan scan loop")
cumulative_sum((9001, 3), 0, True, "scan scan scan loop")
positions_past_2_to_the_32()
