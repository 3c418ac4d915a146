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
