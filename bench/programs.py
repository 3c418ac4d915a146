"""Single kernels, whole models and loops."""

import math
from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import Array, lax
from layers import (
    BF16,
    F32,
    Tree,
    adam,
    adam_spec,
    attend,
    cross_entropy,
    dense,
    dense_spec,
    gpt2_logits,
    gpt2_spec,
    indices,
    layer_norm,
    norm_spec,
    rms_norm,
    scales,
    values,
    weights,
)
from suite import Program, benchmark


@benchmark(rows=256)
def bias_gelu_residual(rows: int = 16384, width: int = 4096) -> Program:
    x = values(BF16, rows, width)
    return lambda x, b, r: jax.nn.gelu(x + b) + r, (x, values(BF16, width), x)


@benchmark(rows=512)
def row_sum(rows: int = 16384, width: int = 8192) -> Program:
    return lambda x: x.sum(1), (values(F32, rows, width),)


@benchmark(rows=2048, width=1024)
def column_sum(rows: int = 16384, width: int = 8192) -> Program:
    return lambda x: x.sum(0), (values(F32, rows, width),)


@benchmark(rows=256)
def full_sum(rows: int = 16384, width: int = 8192) -> Program:
    return lambda x: x.sum(), (values(F32, rows, width),)


@benchmark(rows=256)
def softmax(rows: int = 16384, width: int = 4096) -> Program:
    return lambda x: jax.nn.softmax(x), (values(BF16, rows, width),)


@benchmark(rows=256)
def layernorm_forward(rows: int = 16384, width: int = 4096) -> Program:
    return layer_norm, (norm_spec(F32, width), values(BF16, rows, width))


@benchmark(rows=2048)
def layernorm_backward(rows: int = 16384, width: int = 4096) -> Program:
    def forward_backward(p: Tree, x: Array, dy: Array) -> Tree:
        y, pullback = jax.vjp(layer_norm, p, x)
        return y, pullback(dy)

    x = values(BF16, rows, width)
    return forward_backward, (norm_spec(F32, width), x, x)


@benchmark(rows=256)
def rmsnorm_residual(rows: int = 16384, width: int = 4096) -> Program:
    def add_norm(scale: Array, x: Array, residual: Array) -> Tree:
        total = x + residual
        return rms_norm(scale, total), total

    x = values(BF16, rows, width)
    return add_norm, (scales(BF16, width), x, x)


@benchmark(rows=128)
def cross_entropy_grad(rows: int = 8192, vocabulary: int = 50257) -> Program:
    return jax.value_and_grad(cross_entropy), (values(BF16, rows, vocabulary, bound=8), indices(vocabulary, rows))


@benchmark(width=1024)
def transpose_add(width: int = 8192) -> Program:
    x = values(F32, width, width)
    return lambda a, b: a.T + b, (x, x)


@benchmark(donated=(0, 1), width=128, vocabulary=1001)
def adam_update(layers: int = 4, width: int = 768, vocabulary: int = 50257) -> Program:
    """Adam, in place, on the tensors of a GPT-2."""
    params = gpt2_spec(F32, layers, width, 1024, vocabulary)
    return adam, (params, adam_spec(params, moment=0.1), params)


@benchmark(rows=256, width=256)
def mlp(rows: int = 8192, width: int = 2048) -> Program:
    def forward(up: Tree, down: Tree, x: Array) -> Array:
        return dense(down, jax.nn.gelu(dense(up, x)))

    return forward, (dense_spec(BF16, width, 4 * width), dense_spec(BF16, 4 * width, width), values(BF16, rows, width))


@benchmark(batch=1, heads=4, length=512)
def causal_attention(batch: int = 8, heads: int = 16, length: int = 2048, head: int = 64) -> Program:
    x = values(BF16, batch, heads, length, head)
    return attend, (x, x, x)


@benchmark(layers=2, batch=2, length=256, width=256, vocabulary=1001)
def gpt2_forward(
    layers: int = 12, batch: int = 8, length: int = 1024, width: int = 768, vocabulary: int = 50257
) -> Program:
    return gpt2_logits, (gpt2_spec(BF16, layers, width, length, vocabulary), indices(vocabulary, batch, length))


@benchmark(donated=(0, 1), layers=1, batch=2, length=256, width=256, vocabulary=1001)
def gpt2_train(
    layers: int = 4, batch: int = 8, length: int = 1024, width: int = 768, vocabulary: int = 50257
) -> Program:
    """An AdamW step of f32 weights in bf16. The old moments are tiny, so that the new ones show the gradients."""

    def loss(params: Tree, tokens: Array, labels: Array) -> Array:
        narrow = jax.tree.map(lambda p: p.astype(BF16), params)
        return cross_entropy(gpt2_logits(narrow, tokens), labels)

    def train(params: Tree, state: Tree, tokens: Array, labels: Array) -> Tree:
        value, grads = jax.value_and_grad(loss)(params, tokens, labels)
        return *adam(params, state, grads, decay=0.01), value

    params, tokens = gpt2_spec(F32, layers, width, length, vocabulary), indices(vocabulary, batch, length)
    return train, (params, adam_spec(params, moment=1e-6), tokens, tokens)


@benchmark(donated=(1,), writes_donated=False, layers=2, hidden=1024, vocabulary=1024)
def llama_decode(
    layers: int = 16, width: int = 2048, hidden: int = 8192, vocabulary: int = 128256, context: int = 2048
) -> Program:
    """One token of a Llama-style model, with its key-value cache updated in place."""
    group, head = 4, 64
    kv_heads = width // (group * head)

    def rotate(x: Array, position: Array) -> Array:
        angle = position * 500000.0 ** (-jnp.arange(0, head, 2) / head)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        a, b = jnp.split(x.astype(F32), 2, axis=-1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1).astype(x.dtype)

    def layer(p: Tree, cache: Tree, x: Array, position: Array) -> tuple[Array, Tree]:
        h = rms_norm(p["norm1"], x)
        q = rotate((h @ p["q"]).reshape(kv_heads, group, head), position)
        k = rotate((h @ p["k"]).reshape(kv_heads, 1, head), position)
        v = (h @ p["v"]).reshape(kv_heads, 1, head)
        keys = lax.dynamic_update_slice(cache["k"], k, (0, position, 0))
        values = lax.dynamic_update_slice(cache["v"], v, (0, position, 0))
        scores = jnp.einsum("hgd,hsd->hgs", q, keys).astype(F32) / math.sqrt(head)
        weights = jax.nn.softmax(jnp.where(jnp.arange(context) <= position, scores, -1e30))
        x = x + jnp.einsum("hgs,hsd->hgd", weights.astype(BF16), values).reshape(1, width) @ p["o"]
        h = rms_norm(p["norm2"], x)
        return x + (jax.nn.silu(h @ p["gate"]) * (h @ p["up"])) @ p["down"], {"k": keys, "v": values}

    def decode(params: Tree, caches: Tree, token: Array, position: Array) -> Tree:
        x, updated = params["tokens"][token], []
        for p, cache in zip(params["layers"], caches, strict=True):
            x, cache = layer(p, cache, x, position)
            updated.append(cache)
        return rms_norm(params["norm"], x) @ params["tokens"].T, updated

    block = {
        "norm1": scales(BF16, width),
        "q": weights(BF16, width, width),
        "k": weights(BF16, width, kv_heads * head),
        "v": weights(BF16, width, kv_heads * head),
        "o": weights(BF16, width, width),
        "norm2": scales(BF16, width),
        "gate": weights(BF16, width, hidden),
        "up": weights(BF16, width, hidden),
        "down": weights(BF16, hidden, width),
    }
    params = {"tokens": values(BF16, vocabulary, width), "layers": [block] * layers, "norm": scales(BF16, width)}
    caches = [dict.fromkeys("kv", values(BF16, kv_heads, context, head))] * layers
    return decode, (params, caches, indices(vocabulary, 1), indices(context))


@benchmark(batch=2)
def resnet18_forward(batch: int = 128, side: int = 224) -> Program:
    def conv_spec(size: int, fan_in: int, fan_out: int) -> Tree:
        statistics = {"mean": values(BF16, fan_out, bound=0.1), "var": scales(BF16, fan_out)}
        return {"w": weights(BF16, size, size, fan_in, fan_out), **norm_spec(BF16, fan_out), **statistics}

    def conv_norm(p: Tree, x: Array, stride: int) -> Array:
        padding = [(p["w"].shape[0] // 2,) * 2] * 2
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, p["w"], (stride, stride), padding, dimension_numbers=layout)
        return (y - p["mean"]) * (lax.rsqrt(p["var"] + 1e-5) * p["scale"]) + p["bias"]

    def forward(params: Tree, images: Array) -> Array:
        x = jax.nn.relu(conv_norm(params["stem"], images, 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for p in params["blocks"]:
            stride = 2 if "skip" in p else 1
            y = conv_norm(p["second"], jax.nn.relu(conv_norm(p["first"], x, stride)), 1)
            x = jax.nn.relu(y + (conv_norm(p["skip"], x, stride) if "skip" in p else x))
        return dense(params["head"], x.mean((1, 2)))

    blocks, widths = [], [64, 64, 64, 128, 128, 256, 256, 512, 512]
    for fan_in, fan_out in pairwise(widths):
        skip = {"skip": conv_spec(1, fan_in, fan_out)} if fan_in != fan_out else {}
        blocks.append({"first": conv_spec(3, fan_in, fan_out), "second": conv_spec(3, fan_out, fan_out), **skip})
    params = {"stem": conv_spec(7, 3, 64), "blocks": blocks, "head": dense_spec(BF16, 512, 1000)}
    return forward, (params, values(BF16, batch, side, side, 3))


@benchmark(steps=8, width=256)
def lstm_scan(steps: int = 256, batch: int = 64, width: int = 512) -> Program:
    def run(p: Tree, xs: Array) -> Array:
        def step(carry: Tree, x: Array) -> Tree:
            h, c = carry
            i, f, g, o = jnp.split(x @ p["wx"] + h @ p["wh"] + p["b"], 4, axis=-1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return lax.scan(step, (jnp.zeros((batch, width)),) * 2, xs)[1]

    gates = weights(F32, width, 4 * width)
    return run, ({"wx": gates, "wh": gates, "b": values(F32, 4 * width)}, values(F32, steps, batch, width))


@benchmark(steps=100, systems=4096)
def rk4_lorenz(steps: int = 2000, systems: int = 16384) -> Program:
    """Independent Lorenz systems, over a time too short for chaos."""
    dt = 2.5e-4

    def slope(state: Array) -> Array:
        x, y, z = state
        return jnp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    def step(_: Array, state: Array) -> Array:
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def solve(state: Array) -> Array:
        return lax.fori_loop(0, steps, step, state)

    return jax.vmap(solve), (values(F32, systems, 3),)


@benchmark(side=256, most_steps=20)
def conjugate_gradient(side: int = 1024, most_steps: int = 2000) -> Program:
    """A shifted five-point Laplacian, solved until the residual has fallen by 1e4."""

    def stencil(u: Array) -> Array:
        p = jnp.pad(u, 1)
        return 4.002 * u - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]

    def solve(b: Array) -> Array:
        start = jnp.sum(b * b)

        def unfinished(state: Tree) -> Array:
            *_, norm, count = state
            return (norm > 1e-8 * start) & (count < most_steps)

        def step(state: Tree) -> Tree:
            x, r, p, norm, count = state
            q = stencil(p)
            alpha = norm / jnp.sum(p * q)
            r = r - alpha * q
            next_norm = jnp.sum(r * r)
            return x + alpha * p, r, r + next_norm / norm * p, next_norm, count + 1

        return lax.while_loop(unfinished, step, (jnp.zeros_like(b), b, b, start, 0))[0]

    return solve, (values(F32, side, side),)
