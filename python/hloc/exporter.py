"""Writes a JAX function as a module or a cubin."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hloc.files import PROGRAM_FOLDER

LANGUAGES = {".hlo": "hlo", ".mlir": "stablehlo", ".cubin": "stablehlo"}


def to_array(leaf: Any) -> Any:
    """The array that the module takes for an argument: a key's data, or a value in JAX's own type for it."""
    import jax
    import numpy

    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        leaf = jax.random.key_data(leaf)
    return numpy.asarray(jax.numpy.asarray(leaf))


def to_keys(names: Sequence[str | None] | None, count: int) -> list[str]:
    """JAX's names for the arrays, such as params['w'], or numbers if one is missing or means something to np.savez."""
    keys = [name for name in names or () if name and not re.fullmatch(r"arr_\d+|file|allow_pickle", name)]
    return keys if len(keys) == len(set(keys)) == count else [f"arg_{number}" for number in range(count)]


def with_result_paths(text: str, results: Any) -> str:
    """HLO has no place for the names of results, so they go in a frontend attribute of the module."""
    import jax

    paths = [path for path, _ in jax.tree_util.tree_flatten_with_path(results)[0]]
    if all(isinstance(step, jax.tree_util.SequenceKey) for path in paths for step in path):
        return text
    lines = "".join(f"{jax.tree_util.keystr(path)}\n" for path in paths)
    entry = f"hloc.result_paths={json.dumps(lines, ensure_ascii=False)}"
    header, rest = text.split("\n", 1)
    opener = "frontend_attributes={"
    header = header.replace(opener, f"{opener}{entry},", 1) if opener in header else f"{header}, {opener}{entry}}}"
    return f"{header}\n{rest}"


def lower(function: Any, arguments: Sequence[Any], language: str, donate: Sequence[int]) -> tuple[str, Any]:
    """The module's text, and its arguments' names."""
    import jax

    from hloc import internals

    if isinstance(function, (bytes, bytearray)):
        function = jax.export.deserialize(bytearray(function))
    platform = "cuda"
    if isinstance(function, jax.export.Exported):
        if not arguments and language == "stablehlo" and len(function.platforms) == 1 and not donate:
            return function.mlir_module(), None  # it keeps its symbolic sizes
        if not arguments:
            arguments, keywords = jax.tree.unflatten(function.in_tree, function.in_avals)
            if keywords:
                raise ValueError("an exported function with keyword arguments can only be written as it is, as .mlir")
        function, platform = function.call, platform if platform in function.platforms else function.platforms[0]
    with internals.constants_embedded():
        traced = jax.jit(function, keep_unused=True, donate_argnums=tuple(donate)).trace(*arguments)
        # Without debug_info, StableHLO has no names for the arguments, and HLO has only part of some.
        text = traced.lower(lowering_platforms=(platform,)).as_text(language, debug_info=True)
    if language == "hlo":
        text = with_result_paths(text, traced.out_info)
    return text, internals.argument_names(traced)


def compile_text(text: str, path: Path, flags: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder) / f"{path.stem}.mlir"
        module.write_text(text, encoding="utf-8")
        command = [str(PROGRAM_FOLDER / "hloc"), "compile", str(module), "-o", str(path), *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)


def export(
    function: Any,
    *arguments: Any,
    path: str | Path,
    inputs: str | Path | None = None,
    donate: Sequence[int] = (),
    flags: Sequence[str] = (),
) -> Path:
    """Writes a function as `path`, whose ending is .hlo, .mlir or .cubin, and returns that.

    The function may also be what jax.export gives, or its serialised bytes, and then needs no arguments. Arguments are
    any pytrees of arrays or of jax.ShapeDtypeStruct; bind static ones with functools.partial first. Each array is named
    by its path, as in params['w'], and those that the function captures become constants. Results are named likewise.

    `inputs` is a .npz file to write the arguments to. Those at the positions in `donate` give their buffers to results.
    `flags` go to `hloc compile`, as in ["--arch=sm_90", "--shape=b=8"].
    """
    import jax
    import numpy

    path = Path(path)
    if path.suffix not in LANGUAGES:
        raise ValueError(f"{path} must end in one of {', '.join(LANGUAGES)}")
    text, names = lower(function, arguments, LANGUAGES[path.suffix], donate)
    leaves = [to_array(leaf) for leaf in jax.tree.leaves(arguments)] if inputs else []
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".cubin":
        compile_text(text, path, flags)
    else:
        path.write_text(text.rstrip() + "\n", encoding="utf-8")
    if inputs:
        Path(inputs).parent.mkdir(parents=True, exist_ok=True)
        numpy.savez(inputs, **dict(zip(to_keys(names, len(leaves)), leaves, strict=True)))
    return path
