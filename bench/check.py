"""Runs each benchmark on the simulator at reduced sizes, and checks its results and its memory accesses."""

import argparse
import sys
from collections.abc import Iterator

import jax
from case import Case, Failure, parse_options

ARCHITECTURE = "--arch=sm_90"
MOST_SECTORS = 1.1  # Over the fewest that hold the bytes used.
FEWEST_BYTES = 32 * 1024  # The time of a launch that moves less does not depend on how it does so.


def kernel_counters(profile: str) -> Iterator[tuple[str, float, int]]:
    """The name, sectors over those needed, and bank conflicts of each kernel in --profile that moves real data."""
    for name, kind, runs, moved, *counters in (line.split() for line in profile.splitlines()[1:-1]):
        if kind == "kernel" and int(moved) >= FEWEST_BYTES * int(runs):
            yield name, float(counters[-2]), int(counters[-1])


def check(case: Case, full: Case) -> tuple[str, list[str]]:
    """A line of figures, and what falls short."""
    case.compile(ARCHITECTURE)
    results, profile = case.run("--platform=sim", "--profile")
    error = case.agreement("hloc", results, case.jitted(*case.arguments))
    kinds, counters = case.kinds(ARCHITECTURE), list(kernel_counters(profile))
    misses = [f"the reduced sizes take no {kind} launch" for kind in sorted(full.kinds(ARCHITECTURE) - kinds)]
    misses += [
        f"{name} takes {ratio} times the sectors it needs" for name, ratio, _ in counters if ratio > MOST_SECTORS
    ]
    misses += [f"{name} has {conflicts} bank conflicts" for name, _, conflicts in counters if conflicts]
    worst = f"{max(ratio for _, ratio, _ in counters):.2f}" if counters else "-"
    return f"{error:8.1e} {worst:>8}  {', '.join(sorted(kinds))}", misses


def main() -> int:
    options, benchmarks = parse_options(argparse.ArgumentParser(description=__doc__))
    jax.config.update("jax_platforms", "cpu")
    print(f"{'benchmark':20} {'error':>8} {'sectors':>8}  kinds of launch")
    failed = 0
    for benchmark in benchmarks:
        try:
            figures, misses = check(Case(benchmark, True, options.build), Case(benchmark, False, options.build))
        except Failure as failure:
            figures, misses = "", [str(failure)]
        print(f"{benchmark.name:20} {figures}", *misses, sep="\n    FAILED: ", flush=True)
        failed += bool(misses)
    print(f"{len(benchmarks) - failed} passed, {failed} failed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
