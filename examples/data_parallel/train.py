"""One step of data-parallel training on eight devices. model.hlo and inputs.npz come from:

XLA_FLAGS=--xla_force_host_platform_device_count=8 \\
    python examples/export.py examples/data_parallel/train.py step arguments -o examples/data_parallel --donate 0
"""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

Layers = list[tuple[Any, Any]]
RATE = 0.1


def loss(layers: Layers, x: Any, y: Any) -> Any:
    (w1, b1), (w2, b2) = layers
    return ((jax.numpy.tanh(x @ w1 + b1) @ w2 + b2 - y) ** 2).mean()


def step(layers: Layers, x: Any, y: Any) -> Any:
    """The new layers and the loss. Each device has all the weights and an eighth of the batch."""

    def on_device(layers: Layers, x: Any, y: Any) -> Any:
        value, gradients = jax.lax.pmean(jax.value_and_grad(loss)(layers, x, y), "batch")
        return jax.tree.map(lambda weights, gradient: weights - RATE * gradient, layers, gradients), value

    whole, rows = PartitionSpec(), PartitionSpec("batch")
    mesh = Mesh(np.array(jax.devices()[:8]), ("batch",))
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=(whole, rows, rows), out_specs=whole, check_vma=False)
    return sharded(layers, x, y)


def arguments() -> tuple[Any, ...]:
    random = np.random.default_rng(0)
    layers = [(random.normal(0, m**-0.5, (m, n)), random.normal(0, 0.1, n)) for m, n in [(16, 32), (32, 4)]]
    return layers, random.normal(size=(64, 16)), random.normal(size=(64, 4))
