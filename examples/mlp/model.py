"""A small classifier with random weights. model.hlo and inputs.npz come from:

python examples/export.py examples/mlp/model.py predict arguments -o examples/mlp
"""

from typing import Any

import jax
import numpy as np


def predict(layers: list[tuple[Any, Any]], x: Any) -> Any:
    """The probability of each class, for each row of x."""
    (w1, b1), (w2, b2) = layers
    hidden = jax.nn.gelu(jax.nn.standardize(x) @ w1 + b1)
    return jax.nn.softmax(hidden @ w2 + b2)


def arguments() -> tuple[Any, ...]:
    random = np.random.default_rng(0)
    layers = [(random.normal(0, m**-0.5, (m, n)), random.normal(0, 0.1, n)) for m, n in [(16, 32), (32, 4)]]
    return layers, random.normal(size=(8, 16))
