"""Exports one decoding step of GPT-2, with its real weights and a KV cache, and prints what JAX generates with it.

It writes, into a folder:
    model.hlo          (weights..., cache..., token, position) -> (cache..., next_token), with the cache donated
    model.safetensors  the hub's file, as it is
    vocabulary.bin     each token's bytes, after a byte that gives their number
"""

import argparse
import json
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))  # where hloc is not installed
import hloc


def step(config: dict[str, Any], weights: dict[str, Any], cache: list[Any], token: Any, position: Any) -> Any:
    """The likeliest token after `token`, and the cache with its keys and values at `position`."""

    def norm(name: str, x: Any) -> Any:
        scale = jax.lax.rsqrt(x.var() + config["layer_norm_epsilon"])
        return (x - x.mean()) * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def dense(name: str, x: Any) -> Any:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][token] + weights["wpe.weight"][position]
    updated = []
    for layer, (keys, values) in enumerate(cache):
        h = f"h.{layer}"
        query, key, value = dense(f"{h}.attn.c_attn", norm(f"{h}.ln_1", x)).reshape(3, config["n_head"], -1)
        keys = jax.lax.dynamic_update_index_in_dim(keys, key, position, 1)
        values = jax.lax.dynamic_update_index_in_dim(values, value, position, 1)
        updated.append((keys, values))
        scores = jnp.einsum("hd,htd->ht", query, keys) * query.shape[1] ** -0.5
        attention = jax.nn.softmax(jnp.where(jnp.arange(keys.shape[1]) <= position, scores, -jnp.inf))
        x += dense(f"{h}.attn.c_proj", jnp.einsum("ht,htd->hd", attention, values).reshape(-1))
        x += dense(f"{h}.mlp.c_proj", jax.nn.gelu(dense(f"{h}.mlp.c_fc", norm(f"{h}.ln_2", x))))
    return {"cache": updated, "next_token": jnp.argmax(weights["wte.weight"] @ norm("ln_f", x))}


def vocabulary_bytes(tokenizer: Any) -> bytes:
    """GPT-2 spells a printable byte as itself, and the others as the characters from 256 on."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + i): byte for i, byte in enumerate(others)}
    tokens = (tokenizer.id_to_token(number) for number in range(tokenizer.get_vocab_size()))
    return b"".join(bytes([len(token), *(byte_of[letter] for letter in token)]) for token in tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder to write into")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="or openai-community/gpt2")
    parser.add_argument("--context", type=int, default=128, help="how many tokens the cache holds")
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--tokens", type=int, default=8, help="how many to generate")
    options = parser.parse_args()

    config = json.loads(Path(hf_hub_download(options.model, "config.json")).read_text(encoding="utf-8"))
    tokenizer = Tokenizer.from_file(hf_hub_download(options.model, "tokenizer.json")).compile()
    prompt = tokenizer.encode(options.prompt).ids
    if not 0 < len(prompt) < len(prompt) + options.tokens <= options.context <= config["n_positions"]:
        parser.error(f"a prompt and its new tokens must fit in --context, which is at most {config['n_positions']}")
    stored = load_file(checkpoint := hf_hub_download(options.model, "model.safetensors"))
    masks = (".attn.bias", ".attn.masked_bias")
    weights = {name.removeprefix("transformer."): array for name, array in stored.items() if not name.endswith(masks)}
    shape = (config["n_head"], options.context, config["n_embd"] // config["n_head"])
    cache = [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(config["n_layer"])]

    jax.config.update("jax_default_matmul_precision", "highest")
    folder, jitted = options.output, jax.jit(partial(step, config))
    hloc.export(jitted, weights, cache, jnp.int32(0), jnp.int32(0), path=folder / "model.hlo", donate=[1])
    shutil.copyfile(checkpoint, folder / "model.safetensors")
    (folder / "vocabulary.bin").write_bytes(vocabulary_bytes(tokenizer))

    tokens, weights = list(prompt), jax.device_put(weights)
    for position in range(len(prompt) + options.tokens - 1):
        cache, following = jitted(weights, cache, jnp.int32(tokens[position]), jnp.int32(position)).values()
        if position + 1 == len(tokens):
            tokens.append(int(following))
    print(f"`generate {folder} {options.tokens} {' '.join(map(str, prompt))}` should print what JAX gives:")
    print(tokenizer.decode(tokens, skip_special_tokens=False))
    print(*tokens[len(prompt) :])


if __name__ == "__main__":
    main()
