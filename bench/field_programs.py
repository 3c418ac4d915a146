"""Whole steps as users write them: training, decoding, sorting, solvers and simulations."""

import math
from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import Array, lax
from layers import (
    BF16,
    F32,
    Random,
    Tree,
    adam,
    adam_spec,
    cross_entropy,
    dense,
    dense_spec,
    indices,
    norm_spec,
    rms_norm,
    scales,
    values,
    weights,
)
from suite import Program, benchmark

HEAD = 128


def llama_spec(width: int, hidden: int) -> Tree:
    """Four heads of queries share each head of keys."""
    wide = {"q": width, "k": width // 4, "v": width // 4, "o": width, "gate": hidden, "up": hidden}
    norms = {"norm1": scales(BF16, width), "norm2": scales(BF16, width)}
    return (
        {name: weights(BF16, width, size) for name, size in wide.items()}
        | norms
        | {"down": weights(BF16, hidden, width)}
    )


def rotate(x: Array, positions: Array) -> Array:
    """The rotary embedding of [batch, position, head, feature]."""
    angle = positions[..., None, None] * 10000.0 ** (-jnp.arange(0, HEAD, 2) / HEAD)
    first, second = jnp.split(x.astype(F32), 2, axis=-1)
    cosine, sine = jnp.cos(angle), jnp.sin(angle)
    return jnp.concatenate([first * cosine - second * sine, second * cosine + first * sine], axis=-1).astype(x.dtype)


def project(p: Tree, x: Array, positions: Array) -> Tree:
    normal = rms_norm(p["norm1"], x)
    q, k, v = ((normal @ p[name]).reshape(*x.shape[:2], -1, HEAD) for name in "qkv")
    return rotate(q, positions), rotate(k, positions), v


def finish_layer(p: Tree, x: Array, mixed: Array) -> Array:
    x = x + mixed.reshape(x.shape) @ p["o"]
    normal = rms_norm(p["norm2"], x)
    return x + (jax.nn.silu(normal @ p["gate"]) * (normal @ p["up"])) @ p["down"]


@benchmark(batch=1, length=64, width=512, hidden=256)
def llama_layer_grad(batch: int = 4, length: int = 2048, width: int = 2048, hidden: int = 5632) -> Program:
    def loss(p: Tree, x: Array) -> Array:
        mixed = jax.nn.dot_product_attention(*project(p, x, jnp.arange(length)[None]), is_causal=True)
        return jnp.square(finish_layer(p, x, mixed).astype(F32)).mean()

    return jax.value_and_grad(loss, (0, 1)), (llama_spec(width, hidden), values(BF16, batch, length, width))


@benchmark(donated=(1,), writes_donated=False, layers=1, batch=16, context=128, width=1024, hidden=256)
def batched_decode(
    layers: int = 4, batch: int = 32, context: int = 2048, width: int = 4096, hidden: int = 14336
) -> Program:
    """One token for each sequence, each at its own place in the cache."""

    def decode(params: Tree, caches: Tree, x: Array, positions: Array) -> Tree:
        updated, rows = [], jnp.arange(batch)
        mask = (jnp.arange(context) <= positions[:, None])[:, None, None]
        for p, (keys, cached) in zip(params, caches, strict=True):
            q, k, v = project(p, x, positions[:, None])
            updated.append((keys.at[rows, positions].set(k[:, 0]), cached.at[rows, positions].set(v[:, 0])))
            x = finish_layer(p, x, jax.nn.dot_product_attention(q, *updated[-1], mask=mask))
        return x, updated

    cache = values(BF16, batch, context, width // 4 // HEAD, HEAD)
    state = [llama_spec(width, hidden)] * layers, [(cache, cache)] * layers
    return decode, (*state, values(BF16, batch, 1, width), indices(context, batch))


@benchmark(width=256, hidden=4096)
def int8_weights(width: int = 4096, hidden: int = 14336) -> Program:
    """Sixteen rows through an MLP whose weights are s8 with a scale for each column."""

    def layer(p: Tree, x: Array) -> Array:
        return x @ (p["w"].astype(BF16) * (p["scale"] / 4096))

    def run(up: Tree, down: Tree, x: Array) -> Array:
        return layer(down, jax.nn.silu(layer(up, x)))

    sizes = (width, hidden), (hidden, width)
    specs = ({"w": Random(jnp.int8, size, -127, 128), "scale": scales(BF16, size[1])} for size in sizes)
    return run, (*specs, values(BF16, 16, width))


@benchmark(sectors=1.35, conflicts=40_000, rows=2, vocabulary=20000)
def top_p_filter(rows: int = 64, vocabulary: int = 128256) -> Program:
    """Nucleus filtering by a full sort, and the fifty largest logits."""

    def keep(logits: Array) -> Tree:
        ranked = -jnp.sort(-logits, axis=-1)
        inside = jnp.cumsum(jax.nn.softmax(ranked), axis=-1) < 0.9
        least = jnp.min(jnp.where(inside, ranked, jnp.inf), axis=-1, keepdims=True)
        # Clipping and not masking, since a sum's last bit may move the cut by one logit.
        return jnp.maximum(logits, least), lax.top_k(logits, 50)[0]

    return keep, (values(F32, rows, vocabulary),)


@benchmark(sectors=1.2, conflicts=21_000, count=1 << 14)
def argsort_16m(count: int = 1 << 24) -> Program:
    return jnp.argsort, (values(F32, count),)


@benchmark(sectors=1.3, is_sensitive=True, batch=8, side=16, width=16)
def cnn_train(batch: int = 128, side: int = 64, width: int = 64) -> Program:
    """The gradient of a residual network, with batch norm in training mode."""

    def layer(p: Tree, x: Array, stride: int = 1) -> Array:
        labels = "NHWC", "HWIO", "NHWC"
        y = lax.conv_general_dilated(x, p["w"], (stride, stride), "SAME", dimension_numbers=labels).astype(F32)
        normal = (y - y.mean((0, 1, 2))) * lax.rsqrt(y.var((0, 1, 2)) + 1e-5)
        return (normal * p["scale"] + p["bias"]).astype(x.dtype)

    def loss(params: Tree, x: Array, labels: Array) -> Array:
        for stage, (enter, first, second) in enumerate(params["stages"]):
            x = jax.nn.relu(layer(enter, x, 2 if stage else 1))
            x = jax.nn.relu(x + layer(second, jax.nn.relu(layer(first, x))))
        return cross_entropy(dense(params["head"], x.mean((1, 2))), labels)

    def spec(fan_in: int, fan_out: int) -> Tree:
        return {"w": weights(BF16, 3, 3, fan_in, fan_out), **norm_spec(F32, fan_out)}

    stages = [(spec(a, b), spec(b, b), spec(b, b)) for a, b in pairwise([3, width, 2 * width, 4 * width])]
    params = {"stages": stages, "head": dense_spec(BF16, 4 * width, 1000)}
    return jax.value_and_grad(loss), (params, values(BF16, batch, side, side, 3), indices(1000, batch))


@benchmark(nodes=1000, edges=4000)
def graph_network_grad(nodes: int = 100_000, edges: int = 1_000_000) -> Program:
    """The gradient of two rounds of message passing."""

    def loss(params: Tree, features: Array, ends: Array) -> Array:
        senders, receivers = ends
        for p in params:
            inbox = jax.ops.segment_sum(jax.nn.relu(features[senders] - features[receivers]), receivers, nodes)
            features = features + jnp.tanh(dense(p, inbox / 10))
        return jnp.square(features).mean()

    arguments = [dense_spec(F32, 128, 128)] * 2, values(F32, nodes, 128), indices(nodes, 2, edges)
    return jax.value_and_grad(loss, (0, 1)), arguments


@benchmark(points=192)
def gaussian_process(points: int = 4096) -> Program:
    """The log marginal likelihood under a Gaussian kernel: a Cholesky factor and two solves."""

    def evidence(x: Array, y: Array) -> Array:
        distances = jnp.square(x[:, None] - x[None]).sum(-1)
        factor = jnp.linalg.cholesky(jnp.exp(-distances / 2) + 0.5 * jnp.eye(points))
        return -y @ jax.scipy.linalg.cho_solve((factor, True), y) / 2 - jnp.log(jnp.diag(factor)).sum()

    return evidence, (values(F32, points, 8), values(F32, points))


@benchmark(side=256)
def eigenvalues_512(side: int = 512) -> Program:
    def analyse(a: Array) -> Tree:
        return jnp.linalg.eigvalsh(a + a.T), jnp.linalg.solve(a + 100 * jnp.eye(side), a[0])

    return analyse, (values(F32, side, side),)


@benchmark(side=256, steps=5)
def shallow_water(side: int = 2048, steps: int = 100) -> Program:
    """A periodic grid, written with roll."""

    def slope(a: Array, axis: int) -> Array:
        return (jnp.roll(a, -1, axis) - jnp.roll(a, 1, axis)) / 2

    def step(_: Array, state: Tree) -> Tree:
        h, u, v = state
        u, v = u - 0.01 * (slope(h, 0) + u * slope(u, 0)), v - 0.01 * (slope(h, 1) + v * slope(v, 1))
        return h - 0.01 * (slope((5 + h) * u, 0) + slope((5 + h) * v, 1)), u, v

    def run(*state: Array) -> Tree:
        return lax.fori_loop(0, steps, step, state)

    return run, (values(F32, side, side, bound=0.2),) * 3


@benchmark(steps=3)
def leapfrog_chains(steps: int = 200, chains: int = 64) -> Program:
    """Chains of a Bayesian logistic regression on 2,000 points of 50 features."""

    def run(x: Array, y: Array, position: Array, momentum: Array) -> Tree:
        def energy(w: Array) -> Array:
            return jax.nn.softplus(-jnp.sign(y) * (x @ w) / 8).sum() + w @ w / 2

        def step(_: Array, state: Tree) -> Tree:
            w, m = state
            m = m - 1e-3 * jax.grad(energy)(w)
            return w + 1e-3 * m, m

        return jax.vmap(lambda w, m: lax.fori_loop(0, steps, step, (w, m)))(position, momentum)

    return run, (values(F32, 2000, 50), values(F32, 2000), values(F32, chains, 50), values(F32, chains, 50))


@benchmark(donated=(0, 1))
def small_mlp_step(batch: int = 128) -> Program:
    """An Adam step of a small classifier with dropout, which is all latency."""

    def loss(params: Tree, x: Array, labels: Array, key: Array) -> Array:
        for p, own_key in zip(params[:-1], jax.random.split(key), strict=True):
            x = jax.nn.relu(dense(p, x))
            x = jnp.where(jax.random.bernoulli(own_key, 0.9, x.shape), x / 0.9, 0)
        return cross_entropy(dense(params[-1], x), labels)

    def train(params: Tree, state: Tree, x: Array, labels: Array) -> Tree:
        value, gradients = jax.value_and_grad(loss)(params, x, labels, jax.random.key(state["count"]))
        return *adam(params, state, gradients), value

    params = [dense_spec(F32, a, b) for a, b in pairwise([784, 256, 256, 10])]
    return train, (params, adam_spec(params, 0.01), values(F32, batch, 784), indices(10, batch))


# Each warp of its main kernel reads one word, the seed, and writes only four sectors.
@benchmark(sectors=1.25, paths=1 << 17, steps=16)
def monte_carlo(paths: int = 1 << 18, steps: int = 256) -> Program:
    """The price of an Asian option."""

    def price(seed: Array) -> Array:
        moves = 0.2 / math.sqrt(steps) * jax.random.normal(jax.random.key(seed), (paths, steps))
        return jnp.maximum(jnp.exp(jnp.cumsum(moves, axis=1)).mean(1) - 1, 0).mean()

    return price, (indices(1000),)
