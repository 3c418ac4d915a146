"""The memory-bound benchmarks in PyTorch, on the arguments and with the results of those in programs.py."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from layers import BF16, Tree
from torch import Tensor
from torch.nn import functional


def layer_norm(p: Tree, x: Tensor) -> Tensor:
    return functional.layer_norm(x.float(), x.shape[-1:], p["scale"], p["bias"]).to(x.dtype)


def layernorm_backward(p: Tree, x: Tensor, dy: Tensor) -> Tree:
    y, pullback = torch.func.vjp(layer_norm, p, x)
    return y, pullback(dy)


def rmsnorm_residual(scale: Tensor, x: Tensor, residual: Tensor) -> Tree:
    total = x + residual
    return functional.rms_norm(total, scale.shape, scale, eps=1e-5), total


def cross_entropy_grad(logits: Tensor, labels: Tensor) -> Tree:
    gradient, value = torch.func.grad_and_value(lambda x: functional.cross_entropy(x.float(), labels.long()))(logits)
    return value, gradient


def adam_update(params: Tree, state: Tree, grads: Tree) -> Tree:
    count = state["count"].add_(1)
    for p, m, v, g in zip(
        *map(torch.utils._pytree.tree_leaves, (params, state["mean"], state["var"], grads)), strict=True
    ):
        m.mul_(0.9).add_(0.1 * g)
        v.mul_(0.999).add_(0.001 * g * g)
        p.sub_(1e-3 * (m / (1 - 0.9**count)) / ((v / (1 - 0.999**count)).sqrt() + 1e-8))
    return params, state


PROGRAMS: dict[str, Callable[..., Tree]] = {
    "bias_gelu_residual": lambda x, b, r: functional.gelu(x + b, approximate="tanh") + r,
    "row_sum": lambda x: x.sum(1),
    "column_sum": lambda x: x.sum(0),
    "full_sum": lambda x: x.sum(),
    "softmax": lambda x: x.softmax(-1),
    "layernorm_forward": layer_norm,
    "layernorm_backward": layernorm_backward,
    "rmsnorm_residual": rmsnorm_residual,
    "cross_entropy_grad": cross_entropy_grad,
    "transpose_add": lambda a, b: (a.T + b).contiguous(),
    "adam_update": adam_update,
}


def prepare(name: str, arguments: Tree, on_gpu: bool) -> tuple[Callable[..., Tree], Tree, Callable[[Any], None]]:
    """The compiled function, its arguments, and a function that waits for the device."""
    device = torch.cuda if on_gpu else torch.cpu

    def tensor(array: Any) -> Tensor:
        if array.dtype == BF16:
            return tensor(array.view(np.int16)).view(torch.bfloat16)
        return torch.tensor(array, device="cuda" if on_gpu else "cpu")

    return torch.compile(PROGRAMS[name]), jax.tree.map(tensor, arguments), lambda _: device.synchronize()


def to_numpy(results: Tree) -> list[Any]:
    return [tensor.float().cpu().numpy() for tensor in jax.tree.leaves(results)]
