"""seeds.py BIN FOLDER: writes each fuzzer's first inputs under FOLDER, from the tests' modules and random ones."""

import hashlib
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parent.parent
sys.path.append(str(TESTS / "random"))
sys.path.append(str(TESTS / "lit" / "tools" / "Inputs"))
from generate import random_module  # noqa: E402
from report_values import STATEMENTS, VALUES  # noqa: E402

MOST_BYTES = 6000
RANDOM_SEEDS = 400
# A module for each of these, so that every kind of step is in some cubin.
CUBIN_WORDS = [" dot(", " while(", " conditional(", " reduce(", "input_output_alias", " all-reduce("]


def modules():
    for path in sorted(TESTS.rglob("*")):
        if path.suffix in (".hlo", ".mlir", ".test"):
            for part in re.split(r"^(?://|#)--- \S+\n", path.read_text(errors="replace"), flags=re.MULTILINE):
                text = re.sub(r"^\s*//.*\n", "", part, flags=re.MULTILINE)
                if len(text) <= MOST_BYTES and re.search(r"ENTRY|func\.func", text):
                    yield text
    generated = (random_module(seed) for seed in range(RANDOM_SEEDS))
    yield from (text for text in generated if len(text) <= MOST_BYTES)


def tensor_files():
    grid = np.arange(6).reshape(2, 3)
    arrays = [grid.astype(kind) for kind in ("<f4", ">i8", "?", ">c8", "<f2")]
    arrays += [np.asfortranarray(arrays[0]), arrays[4].view("V2"), np.float64(1), np.zeros((0, 2), "u1")]
    for array in arrays:
        for save in (np.save, np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, array) if save is np.save else save(file, array, grid)
            yield file.getvalue()
    entries = {
        "w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
        "b.0": {"dtype": "BF16", "shape": [], "data_offsets": [24, 26]},
        "__metadata__": {"format": "pt"},
    }
    header = json.dumps(entries).encode()
    yield len(header).to_bytes(8, "little") + header + bytes(26)


def main():
    programs, folder = map(Path, sys.argv[1:])

    def keep(fuzzer, data):
        if data:
            (folder / fuzzer).mkdir(parents=True, exist_ok=True)
            (folder / fuzzer / hashlib.sha1(data).hexdigest()).write_bytes(data)
        return data

    def hloc(text, *words):
        return subprocess.run([programs / "hloc", *words, "-"], input=text.encode(), capture_output=True).stdout

    texts = sorted(modules(), key=len)
    for text in texts:
        keep("stablehlo" if "func.func" in text else "hlo", text.encode())
        if "func.func" not in text:
            keep("stablehlo", hloc(text, "translate", "--to=stablehlo"))
    for data in tensor_files():
        keep("tensor_file", data)
    for line in VALUES.strip().splitlines():
        keep("values", (STATEMENTS + "\n".join(f"v = {value}" for value in line.split("; "))).encode())
    for word in CUBIN_WORDS:
        any(keep("cubin", hloc(text, "compile", "-o", "-")) for text in texts if word in text)


if __name__ == "__main__":
    main()
