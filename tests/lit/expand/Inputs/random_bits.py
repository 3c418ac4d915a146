"""Random bits against XLA's, from random_bits.json: jaxlib 0.10.2's lax.rng_bit_generator on the CPU."""

import json
from pathlib import Path

import numpy as np
from harness import Cases

cases = Cases()
for algorithm, dtype, state, new_state, bits in json.loads(Path(__file__).with_suffix(".json").read_text()):
    wanted = [np.array(new_state, "u8"), np.array(bits, dtype)]
    cases.add("rng-bit-generator", [np.array(state, "u8")], wanted, f"algorithm=rng_{algorithm}")

# Random123's known answer for Philox-4x32-10 with a key and a counter of all ones. The counter wraps.
ones = np.full(3, 2**64 - 1, "u8")
wanted = [np.array([2**64 - 1, 0, 0], "u8"), np.array([0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD], "u4")]
cases.add("rng-bit-generator", [ones], wanted, "algorithm=rng_philox")
cases.check(cases.as_hlo())
