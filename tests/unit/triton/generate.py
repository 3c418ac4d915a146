"""Writes products.ptx: Triton's code for D = A B, which checks the simulator's tensor cores against another compiler.

Needs the `triton` package and no GPU. Tests use the stored output.
"""

import pathlib
import re

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def product(d, a, b):
    """Row-major, with m = 32, n = 16 and k = 64, in a pipelined loop."""
    rows, columns, depths = tl.arange(0, 32), tl.arange(0, 16), tl.arange(0, 16)
    total = tl.zeros((32, 16), tl.float32)
    for k in range(0, 64, 16):
        left = tl.load(a + rows[:, None] * 64 + (k + depths)[None, :])
        right = tl.load(b + (k + depths)[:, None] * 16 + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(d + rows[:, None] * 16 + columns[None, :], total)


def compile_product(element: str) -> str:
    signature = {"d": "*fp32", "a": f"*{element}", "b": f"*{element}"}
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(3)}
    options = {"num_warps": 2, "num_stages": 2}
    kernel = triton.compile(ASTSource(product, signature, attrs=aligned), GPUTarget("cuda", 80, 32), options)
    ptx = re.sub(r"//.*|\.(loc|file)\s.*|\$L__(tmp|func)\w+:", "", kernel.asm["ptx"].split(".section")[0])
    lines = (" ".join(line.split()) for line in ptx.replace("product", f"product_{element}").splitlines())
    return "".join(f"{line}\n" for line in lines if line)


if __name__ == "__main__":
    first, second = compile_product("fp16"), compile_product("fp32")
    text = f"// Written by generate.py with Triton {triton.__version__}.\n{first}{second[second.index('.visible') :]}"
    pathlib.Path(__file__).with_name("products.ptx").write_text(text)
