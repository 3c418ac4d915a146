"""JAX's hints and kernels, and the library calls of XLA's dumps."""

import json

from computation import ANY, INTEGERS, Value, step

HINTS = ["annotate_device_placement", "LayoutConstraint", "MoveToHost", "MoveToDevice", "xla.sdy.PropagationBarrier"]


def custom_call(c, like, target, operands, **attributes):
    return c.add_several(like, "custom-call", operands, custom_call_target=f'"{target}"', **attributes)


def library_call(c, like, target, operands, config=None, **attributes):
    """Its last result is scratch memory, which is left out."""
    attributes |= {"backend_config": json.dumps(config)} if config else {}
    return custom_call(c, [*like, Value("u8", (c.rng.choice([0, 64]),))], target, operands, **attributes)[:-1]


@step(types=ANY)
def hint(c, x):
    if c.chance(0.3) and not c.is_in_region:
        return custom_call(c, [x], "Sharding", [x], sharding="{replicated}")[0]
    return custom_call(c, [x], c.rng.choice(HINTS), [x])[0]


@step()
def threefry(c, x):
    words = [c.convert(x, "u32"), *(c.like("u32", x.dims) for _ in range(3))]
    return c.keep_others(custom_call(c, words[:2], "cu_threefry2x32_ffi", words))


@step(weight=2, ranks=range(2, 4))
def gemm(c, x):
    *batch, rows, depth = x.dims
    columns = c.size_beside([*batch, max(rows, depth)], 128)
    if depth > 4100:
        return None
    operand, result = c.rng.choice([("f32", "f32"), ("bf16", "f32"), ("f16", "f32"), ("f64", "f64")])
    like, beta = Value(result, (*batch, rows, columns)), c.rng.choice([0, 0, 1, 2])
    epilogue = c.rng.choice(["DEFAULT", "RELU", "BIAS", "BIAS_RELU"])
    operands = [c.small(x, operand), c.like(operand, [*batch, depth, columns])]
    operands += [c.like(result, like.dims)] if beta else []
    operands += [c.like(result, [columns])] if "BIAS" in epilogue else []
    numbers = {"lhs_contracting_dimensions": [x.rank - 1], "rhs_contracting_dimensions": [x.rank - 2]}
    numbers |= {f"{side}_batch_dimensions": list(range(len(batch))) for side in ("lhs", "rhs")}
    config = {"alpha_real": c.rng.choice([1, -2]), "beta": beta, "epilogue": epilogue, "dot_dimension_numbers": numbers}
    return library_call(c, [like], "__cublas$lt$matmul", operands, {"gemm_backend_config": config})[0]


@step(types=["f32", "f16"], ranks=range(1, 3))
def library_sort(c, x):
    if x.size > 12000:
        return None
    if c.chance(0.4):
        dims = (*x.dims[:-1], min(x.dims[-1], c.rng.choice([1, 4, 16])))
        return c.keep_others(custom_call(c, [Value(x.type, dims), Value("s32", dims)], "__gpu$TopK", [x]))
    arrays, config = [x, c.like(c.rng.choice(INTEGERS), x.dims)], {"descending": c.chance(0.5)}
    return c.keep_others(library_call(c, arrays, "__cub$DeviceRadixSort", arrays, config))
