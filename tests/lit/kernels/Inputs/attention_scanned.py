"""attention_scanned.py PREFIX HLORUN...: the gradient of scanned layers, beside JAX's in f32."""

import re
import sys
from pathlib import Path

import flax.linen
import jax
import jax.numpy as jnp
import numpy
from attention_program import run

PREFIX, HLORUN = sys.argv[1], sys.argv[2:]
LAYERS, HEADS, FEATURES = 3, 2, 16
KERNELS = {"attention", "attention_keys", "attention_queries"}
UNFUSED = "--disable-passes=recompute-scores"


def scores_of(q, k):
    return jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=jnp.float32) / 4


def weigh(weights, v):
    return jnp.einsum("bhqk,bkhd->bqhd", weights.astype(v.dtype), v)


def causal(q, k, v, is_real, layer):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True), None


def padded_groups(q, k, v, is_real, layer):
    return jax.nn.dot_product_attention(q, k[:, :, :1], v[:, :, :1], mask=is_real[:, None, None]), None


def dropped(q, k, v, is_real, layer):
    return flax.linen.dot_product_attention(q, k, v, dropout_rate=0.25, dropout_rng=jax.random.key(layer)), None


def capped_and_sloped_by_layer(q, k, v, is_real, layer):
    scores = 3 * jnp.tanh(scores_of(q, k) / 3) - 0.05 * layer * jnp.arange(k.shape[1])
    weights = jnp.exp(scores - scores.max(-1, keepdims=True))
    return weigh(weights / weights.sum(-1, keepdims=True), v), None


def shows_weights(q, k, v, is_real, layer):
    weights = jax.nn.softmax(scores_of(q, k))
    return weigh(weights, v), weights


def fixed_keys(q, k, v, is_real, layer):
    """Nothing saves the queries."""
    return weigh(jax.nn.softmax(scores_of(q, jax.lax.stop_gradient(k))), v), None


def gradient(attend, **scan_options):
    def loss(weights, x, is_real):
        def layer(x, step):
            w, number = step
            q, k, v = ((x @ w[i]).reshape(*x.shape[:2], HEADS, FEATURES) for i in range(3))
            result, shown = attend(q, k, v, is_real, number)
            return x + result.reshape(x.shape), shown

        x, shown = jax.lax.scan(layer, x, (weights, jnp.arange(LAYERS)), **scan_options)
        return jnp.square(x.astype(jnp.float32)).mean(), shown

    return jax.jit(jax.grad(loss, (0, 1), has_aux=True), keep_unused=True)


def reread(order):
    """A second loop, written by hand, that reads the weights at step i and the queries and keys at `order(i)`."""

    def both(weights, x, is_real):
        def attend(x, w):
            q, k, v = ((x @ w[i]).reshape(*x.shape[:2], HEADS, FEATURES) for i in range(3))
            shares = jax.nn.softmax(scores_of(q, k))
            return x + weigh(shares, v).reshape(x.shape), (shares, q, k)

        def add(i, total):
            return total + weigh(shares[i], q[order(i)] + k[order(i)])

        shares, q, k = jax.lax.scan(attend, x, weights)[1]
        return jax.lax.fori_loop(0, LAYERS, add, jnp.zeros_like(q[0]))

    return jax.jit(both, keep_unused=True)


def write(name, function, length):
    random, width = numpy.random.default_rng(0), HEADS * FEATURES
    arguments = [
        jnp.asarray(random.normal(size=(LAYERS, 3, width, width)) / width**0.5, jnp.float16),
        jnp.asarray(random.normal(size=(2, length, width)), jnp.float16),
        jnp.asarray(random.random((2, length)) < 0.8),
    ]
    lowered = function.trace(*arguments).lower(lowering_platforms=("cuda",))
    module = Path(f"{PREFIX}.{name}.hlo")
    module.write_text(lowered.compiler_ir("hlo").as_hlo_text(print_large_constants=True))
    return module, arguments


def plan_of(module, *flags):
    return run(["hloc", "compile", module, "--emit=plan", *flags])


def errors(module, exact, *flags):
    run([*HLORUN, module, f"--input={PREFIX}.in.npz", f"--output={PREFIX}.npz", *flags])
    with numpy.load(f"{PREFIX}.npz") as results:
        pairs = zip(results.values(), exact, strict=True)
        return numpy.array([numpy.linalg.norm(result - wanted) / numpy.linalg.norm(wanted) for result, wanted in pairs])


def fuses(name, function, kernels=KERNELS):
    module, arguments = write(name, function, 70)
    assert set(re.findall(r"kernel (attention\w*)_\d+<", plan_of(module))) == kernels, name
    numpy.savez(f"{PREFIX}.in.npz", *arguments)
    exact = jax.tree.leaves(function(*(x.astype(jnp.float32) for x in arguments[:2]), arguments[2]))
    fused, unfused = errors(module, exact), errors(module, exact, UNFUSED)
    # Most of either error is from the roundings outside the attention, which differ by some per cent between runs.
    assert (fused <= 1.1 * unfused).all() and (unfused < 0.02).all(), (name, fused, unfused)


def stays(name, function, *flags):
    module = write(name, function, 70)[0]
    assert plan_of(module, *flags) == plan_of(module, *flags, UNFUSED), name


def temporaries(attend, length):
    return int(re.search(r"^temp (\d+)", plan_of(write("large", gradient(attend), length)[0]), re.MULTILINE)[1])


fuses("causal", gradient(causal))
fuses("padded_groups", gradient(padded_groups, reverse=True))
fuses("dropped", gradient(dropped))
fuses("by_layer", gradient(capped_and_sloped_by_layer, reverse=True))
fuses("reread", reread(lambda i: i), {"attention"})
for attend in causal, padded_groups:
    assert temporaries(attend, 4096) <= 4 * temporaries(attend, 1024), attend

stays("strict", gradient(causal), "--strict")
stays("shows_weights", gradient(shows_weights))
stays("fixed_keys", gradient(fixed_keys))
stays("out_of_step", reread(lambda i: LAYERS - 1 - i))
