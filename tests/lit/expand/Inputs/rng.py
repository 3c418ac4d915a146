"""`rng` has no right values, only distributions."""

import numpy as np
from harness import execute

first, second, coarse, normal, dice = execute(
    """HloModule rng
    ENTRY main {
      two = f32[] constant(2)
      five = f32[] constant(5)
      first = f32[40,100] rng(two, five), distribution=rng_uniform
      second = f32[40,100] rng(two, five), distribution=rng_uniform
      low = f16[] constant(1000)
      high = f16[] constant(1002)
      coarse = f16[4000] rng(low, high), distribution=rng_uniform
      normal = f32[4000] rng(five, two), distribution=rng_normal
      least = s8[] constant(-100)
      limit = s8[] constant(100)
      dice = s8[4000] rng(least, limit), distribution=rng_uniform
      ROOT all = (f32[40,100], f32[40,100], f16[4000], f32[4000], s8[4000]) tuple(first, second, coarse, normal, dice)
    }""",
    [],
)
assert first.min() >= 2 and first.max() < 5
assert abs(np.quantile(first, [0.1, 0.5, 0.9]) - [2.3, 3.5, 4.7]).max() < 0.1
assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.06
assert set(coarse) == {1000, 1000.5, 1001, 1001.5}
assert abs(np.quantile(normal, [0.02275, 0.15866, 0.5, 0.84134, 0.97725]) - [1, 3, 5, 7, 9]).max() < 0.3
assert set(dice) == set(range(-100, 100))


def counted_loop(name, trips, step):
    """Its state is a counter, a position and the numbers so far. `step` makes `drawn` and `moved` from them."""
    return f"""
    {name}_more {{
      state = (s32[], s32[], u32[12]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      end = s32[] constant({trips})
      ROOT more = pred[] compare(i, end), direction=LT
    }}
    {name}_step {{
      state = (s32[], s32[], u32[12]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      at = s32[] get-tuple-element(state), index=1
      numbers = u32[12] get-tuple-element(state), index=2
      one = s32[] constant(1)
      next = s32[] add(i, one)
      {step}
      ROOT new = (s32[], s32[], u32[12]) tuple(next, moved, drawn)
    }}"""


INNER = """number = u32[1] conditional(i, one, one), branch_computations={draw, draw}
      drawn = u32[12] dynamic-update-slice(numbers, number, at)
      moved = s32[] add(at, one)"""
OUTER = """zero = s32[] constant(0)
      start = (s32[], s32[], u32[12]) tuple(zero, at, numbers)
      end = (s32[], s32[], u32[12]) while(start), condition=inner_more, body=inner_step
      moved = s32[] get-tuple-element(end), index=1
      drawn = u32[12] get-tuple-element(end), index=2"""
(numbers,) = execute(
    f"""HloModule trips
    draw {{
      unused = s32[] parameter(0)
      low = u32[] constant(1)
      high = u32[] constant(4000000000)
      ROOT number = u32[1] rng(low, high), distribution=rng_uniform
    }}
    {counted_loop("inner", 4, INNER)}
    {counted_loop("outer", 3, OUTER)}
    ENTRY main {{
      zero = s32[] constant(0)
      none = u32[] constant(0)
      empty = u32[12] broadcast(none), dimensions={{}}
      start = (s32[], s32[], u32[12]) tuple(zero, zero, empty)
      end = (s32[], s32[], u32[12]) while(start), condition=outer_more, body=outer_step
      ROOT numbers = u32[12] get-tuple-element(end), index=2
    }}""",
    [],
)
assert len(set(numbers) - {0}) == 12
