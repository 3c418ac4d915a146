"""The figures that need a GPU: its ceilings, and the times of hloc, JAX and torch.compile."""

import importlib.util
import re
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from case import Case, Failure, draw
from layers import BF16, F32, Tree, values

BATCHES, MOST_CALLS, BATCH_SECONDS = 5, 100, 0.05
MOST_COPIED_BYTES = 8e9


def median_seconds(
    call: Callable[..., Any], fresh: Callable[[], Tree], wait: Callable[[Any], Any], most_calls: int = MOST_CALLS
) -> float:
    """Calls are queued in batches, which hides the host's share of each. `fresh` gives one call's arguments."""

    def batch(calls: int) -> float:
        queue = [fresh() for _ in range(calls)]
        wait(queue)
        start = time.perf_counter()
        for arguments in queue:
            results = call(*arguments)
        wait(results)
        return (time.perf_counter() - start) / calls

    batch(1)
    calls = max(1, min(most_calls, int(BATCH_SECONDS / batch(1))))
    return statistics.median(batch(calls) for _ in range(BATCHES))


def ceilings(side: int) -> dict[str, float]:
    """Bytes read and written a second by a copy, and flops a second in each kind of matrix product."""

    def seconds(function: Callable[..., Any], *specs: Tree) -> float:
        arguments = jax.device_put(draw(specs))
        return median_seconds(jax.jit(function), lambda: arguments, jax.block_until_ready)

    rates = {"copy": 2 * 4 * (2 * side) ** 2 / seconds(jnp.copy, values(F32, 2 * side, 2 * side))}
    for name, dtype in ("bf16", BF16), ("tf32", F32):
        rates[name] = 2 * side**3 / seconds(jnp.matmul, values(dtype, side, side), values(dtype, side, side))
    return rates


def time_jax(case: Case) -> tuple[Tree, float, float]:
    """The results, and the seconds to compile and to run."""
    lowered = case.traced.lower()
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_seconds = time.perf_counter() - start
    arguments = jax.device_put(case.arguments)

    def fresh() -> Tree:
        return [jax.tree.map(jnp.copy, tree) if i in case.donated else tree for i, tree in enumerate(arguments)]

    most_calls = min(MOST_CALLS, int(MOST_COPIED_BYTES / case.least_bytes)) if case.donated else MOST_CALLS
    seconds = median_seconds(compiled, fresh, jax.block_until_ready, most_calls)
    return jax.device_get(compiled(*fresh())), compile_seconds, seconds


def time_torch(case: Case, name: str, wanted: Tree) -> float | None:
    if not importlib.util.find_spec("torch"):
        return None
    import torch_programs

    if name not in torch_programs.PROGRAMS:
        return None
    call, arguments, wait = torch_programs.prepare(name, case.arguments, jax.default_backend() == "gpu")
    case.agreement("torch.compile", torch_programs.to_numpy(call(*arguments)), wanted)
    return median_seconds(call, lambda: arguments, wait)


def timed_row(case: Case, name: str, platform: str, rates: dict[str, float]) -> dict[str, Any]:
    stats = case.compile()
    results, text = case.run(f"--platform={platform}", "--benchmark")
    if not (median := re.search(r"median ([\d.]+) ms", text)):
        raise Failure(f"hlorun printed no time: {text}")
    seconds = float(median[1]) / 1e3
    wanted, jax_compile_seconds, jax_seconds = time_jax(case)
    error = case.agreement("hloc", results, wanted)
    torch_seconds = time_torch(case, name, wanted)
    floor = max(case.least_bytes / rates["copy"], case.flops and case.flops / rates[case.arithmetic])
    return {
        "hloc_ms": seconds * 1e3,
        "jax_ms": jax_seconds * 1e3,
        "torch_ms": torch_seconds and torch_seconds * 1e3,
        "jax_over_hloc": jax_seconds / seconds,
        "torch_over_hloc": torch_seconds and torch_seconds / seconds,
        "roofline_share": floor / seconds,
        "compile_s": stats["seconds"],
        "jax_compile_s": jax_compile_seconds,
        "error": error,
    }
