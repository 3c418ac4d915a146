"""The arguments that the sweep tries."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

AXIS, DEVICES = "devices", 4


@dataclass(frozen=True)
class Traced:
    array: Any
    is_key: bool = False

    def prepare(self, array: Any) -> Any:
        return jax.random.wrap_key_data(array) if self.is_key else array

    def varied(self, position: int) -> "Traced":
        """So that the operands of one call differ."""
        return Traced(np.ascontiguousarray(np.flip(self.array))) if position % 2 and self.array.ndim else self


random = np.random.default_rng(0)


def fractions(*dims: int) -> Traced:
    return Traced(np.asarray(random.uniform(0.1, 0.9, dims), np.float32))


def integers(*dims: int, limit: int = 4) -> Traced:
    return Traced(np.asarray(random.integers(0, limit, dims), np.int32))


# Positive definite, with every element between 0 and 1.
MATRIX = Traced(
    np.array(
        [[0.9, 0.21, 0.1, 0.15], [0.21, 0.8, 0.25, 0.12], [0.1, 0.25, 0.7, 0.3], [0.15, 0.12, 0.3, 0.6]], np.float32
    )
)
VECTOR, SCALAR, CUBE, IMAGES = fractions(4), fractions(), fractions(4, 4, 4), fractions(2, 4, 4, 4)
INDICES, INDEX, MASK = integers(4), Traced(np.asarray(1, np.int32)), Traced(MATRIX.array > 0.2)
KEY = Traced(np.array([7, 11], np.uint32), is_key=True)
SORTED = Traced(np.array([0.1, 0.3, 0.6, 0.95], np.float32))
SKEW = 0.3j * (np.triu(MATRIX.array) - np.tril(MATRIX.array))
HERMITIAN = Traced(np.complex64(MATRIX.array + SKEW))

FAMILIES = [
    [MATRIX, VECTOR, SCALAR, CUBE, INDICES],
    [Traced(np.int32(MATRIX.array * 10)), Traced(INDICES.array + 1), INDEX],
    [HERMITIAN, Traced(np.complex64(VECTOR.array + 0.5j * SORTED.array))],
]

# What to try first for a parameter of that name.
BY_NAME: dict[str, list[Any]] = {
    "key": [KEY],
    "axis_name": [AXIS],
    "shape": [(4, 4), (4,)],
    "new_sizes": [(2, 8)],
    "new_shape": [(3, 6)],
    "size": [6, None],
    "axis": [0],
    "dimension": [0],
    "axes": [(0,), (1, 0)],
    "dimensions": [(0,)],
    "permutation": [(1, 0)],
    "dtype": [jnp.float32, jnp.uint32],
    "new_dtype": [jnp.int32],
    "indices": [INDICES],
    "condition": [MASK],
    "pred": [MASK],
    "mask": [MASK],
    "bins": [SORTED],
    "xp": [SORTED],
    "num_classes": [4],
    "window_strides": [(1, 1)],
    "strides": [(1, 1)],
    "padding": ["SAME", [(1, 0), (0, 1)]],
    "lhs": [IMAGES],
    "rhs": [IMAGES],
    "source": [0],
    "destination": [1],
    "axis1": [0],
    "axis2": [1],
    "split_axis": [0],
    "concat_axis": [1],
    "index_dtype": [jnp.int32],
    "sizes": [(1, 3)],
    "reps": [(2, 3)],
    "keys": [KEY],
    "filter_shape": [(2, 2)],
    "lhs_dilation": [(2, 1)],
    "rhs_dilation": [(1, 2)],
    "exponent_bits": [5],
    "mantissa_bits": [3],
    "permutation_size": [4],
    "perm": [[(i, (i + 1) % DEVICES) for i in range(DEVICES)], [2, 0, 3, 1]],
}

PRODUCT = (((1,), (0,)), ((), ()))
ROWS = Traced(np.array([[2], [0], [3], [1]], np.int32))
SCATTER_ROWS = lax.ScatterDimensionNumbers((1,), (0,), (0,))
GROUP_SIZES = Traced(np.array([1, 0, 2, 1], np.int32))
INITIALIZERS = "glorot_normal glorot_uniform he_normal he_uniform lecun_normal lecun_uniform normal orthogonal"
INITIALIZERS += " truncated_normal uniform delta_orthogonal"


def given(*arguments: Any, **keywords: Any) -> tuple[Any, ...]:
    return lambda f, *actual: f(*actual, **keywords), *arguments


def initializer(*arguments: Any) -> tuple[Any, ...]:
    return lambda f, key: f(*arguments)(key, (3, 4, 4)), KEY


def up_to_phase() -> tuple[Any, ...]:
    """An eigenvector or a singular vector may be turned by any phase."""
    return lambda f, *matrices: [[abs(x) for x in f(a)] for a in matrices], MATRIX, HERMITIAN


def unspecified(*arguments: Any) -> tuple[Any, ...]:
    """Only that the result is not negative is compared."""
    return lambda f, *actual: f(*actual) >= 0, *arguments


# For functions whose arguments cannot be guessed: how to call the function `f`, and then the arguments.
BY_FUNCTION: dict[str, tuple[Any, ...]] = {
    "numpy.apply_along_axis": given(jnp.cumsum, 0, MATRIX),
    "numpy.apply_over_axes": given(jnp.sum, CUBE, (0, 2)),
    "numpy.bincount": given(INDICES, length=4),
    "numpy.choose": given(INDICES, MATRIX, mode="clip"),
    "numpy.clip": given(MATRIX, 0.2, SCALAR),
    "numpy.compress": given(INDICES, MATRIX, 0, size=3),
    "numpy.cross": given(fractions(2, 3), fractions(2, 3)),
    "numpy.einsum": given("ij,jkl,l->ki", MATRIX, CUBE, VECTOR),
    "numpy.fill_diagonal": given(MATRIX, VECTOR, inplace=False),
    "numpy.fromfunction": given(jnp.hypot, (3, 4)),
    "numpy.frompyfunc": (lambda f, x: f(lax.add, 2, 1, identity=0).accumulate(x), MATRIX),
    "numpy.mask_indices": given(4, jnp.triu, size=10),
    "numpy.place": given(MATRIX, MASK, VECTOR, inplace=False),
    "numpy.put": given(MATRIX, INDEX, SCALAR, inplace=False),
    "numpy.put_along_axis": given(MATRIX, ROWS, SCALAR, 1, inplace=False),
    "numpy.ravel_multi_index": given((INDICES, INDICES), (4, 4), mode="clip"),
    "numpy.unpackbits": given(Traced(np.array([5, 200], np.uint8))),
    "numpy.vectorize": (lambda f, x, y: f(jnp.hypot)(x, y), MATRIX, VECTOR),
    "numpy.linalg.lstsq": given(fractions(6, 3), fractions(6)),
    **{f"{package}.linalg.{name}": up_to_phase() for package in ("numpy", "lax", "scipy") for name in ("eigh", "svd")},
    "numpy.linalg.cross": given(fractions(2, 3), fractions(2, 3)),
    "lax.after_all": (lambda f, x: (f(lax.create_token()), x)[1], VECTOR),
    "lax.associative_scan": given(jnp.matmul, CUBE),
    "lax.block_slice": given(MATRIX, (2, 2), (INDEX, 0)),
    "lax.block_update": given(MATRIX, fractions(2, 2), (INDEX, 0)),
    "lax.broadcast_in_dim": given(VECTOR, (4, 3), (0,)),
    "lax.composite": (lambda f, x: f(lambda y: jnp.sin(y), name="sweep.sine")(x), VECTOR),
    "lax.cond": given(INDEX, jnp.sin, jnp.cos, VECTOR),
    "lax.conv_general_dilated_local": given(IMAGES, fractions(3, 16, 4, 4), (1, 1), "SAME", (2, 2)),
    "lax.custom_linear_solve": given(lambda x: 2 * x, VECTOR, lambda _, x: x / 2),
    "lax.custom_root": given(jnp.sin, VECTOR, lambda g, x: x - g(x), lambda _, x: x),
    "lax.dot_general": given(MATRIX, CUBE, PRODUCT),
    "lax.dynamic_slice": given(MATRIX, (INDEX, 2), (2, 2)),
    "lax.dynamic_update_slice": given(MATRIX, fractions(2, 2), (INDEX, 3)),
    "lax.fft": given(MATRIX, "RFFT", (4, 4)),
    "lax.fori_loop": given(INDEX, 5, jnp.add, VECTOR),
    "lax.gather": given(MATRIX, ROWS, lax.GatherDimensionNumbers((1,), (0,), (0,)), (1, 4)),
    "lax.index_take": given(MATRIX, (INDICES,), (0,)),
    "lax.map": given(jnp.cumsum, MATRIX),
    "lax.pad": given(VECTOR, SCALAR, [(1, -1, 2)]),
    "lax.pbroadcast": (lambda f, x, axis: f(x, (axis,), 1), MATRIX, AXIS),
    "lax.pcast": given(VECTOR, AXIS, to="varying"),
    "lax.ragged_all_to_all": (
        lambda f, x, at, axis: f(x, -x, at, at * 0 + 1, at, at * 0 + 1, axis_name=axis),
        MATRIX,
        Traced(np.zeros(4, np.int32)),
        AXIS,
    ),
    "lax.rng_bit_generator": given(
        Traced(np.arange(4, dtype=np.uint32)), (3, 5), algorithm=lax.RandomAlgorithm.RNG_PHILOX
    ),
    "lax.with_sharding_constraint": (lambda f, x: f(x, jax.sharding.SingleDeviceSharding(jax.devices()[0])), VECTOR),
    "lax.platform_dependent": given(VECTOR, cpu=jnp.sin, cuda=jnp.sin),
    "lax.ragged_dot": given(MATRIX, CUBE, GROUP_SIZES),
    "lax.ragged_dot_general": given(
        MATRIX, CUBE, GROUP_SIZES, lax.RaggedDotDimensionNumbers((((1,), (1,)), ((), ())), (0,), (0,))
    ),
    "lax.reduce": given(MATRIX, SCALAR, lax.max, (0,)),
    "lax.reduce_window": given(MATRIX, 0.0, lax.add, (2, 3)),
    "lax.rng_uniform": unspecified(0.0, SCALAR, (4,)),
    "lax.scan": given(lambda carry, x: (carry * x, carry), VECTOR, MATRIX),
    **{
        f"lax.scatter{how}": given(MATRIX, ROWS, fractions(4, 4), SCATTER_ROWS)
        for how in ("", "_add", "_max", "_min", "_mul", "_sub")
    },
    "lax.scatter_apply": given(MATRIX, ROWS, jnp.sin, SCATTER_ROWS, update_shape=(4, 4)),
    "lax.slice": given(MATRIX, (1, 0), (3, 4), (1, 2)),
    "lax.squeeze": given(ROWS, (1,)),
    "lax.switch": given(INDEX, [jnp.sin, jnp.cos, jnp.exp], VECTOR),
    "lax.while_loop": given(lambda x: x.sum() < 50, lambda x: 2 * x, VECTOR),
    **{f"nn.initializers.{name}": initializer() for name in INITIALIZERS.split()},
    "nn.initializers.constant": initializer(3),
    "nn.initializers.variance_scaling": initializer(2, "fan_avg", "truncated_normal"),
    "nn.scaled_dot_general": given(MATRIX, MATRIX, PRODUCT),
    "nn.scaled_matmul": given(CUBE, CUBE, fractions(4, 4, 2), fractions(4, 4, 2)),
    "random.wrap_key_data": given(Traced(KEY.array)),
    "scipy.linalg.cho_solve": given((MATRIX, True), VECTOR),
    # Otherwise JAX leaves the upper triangle unspecified.
    "lax.linalg.symmetric_product": given(MATRIX, MATRIX, beta=0.5, symmetrize_output=True),
    "scipy.linalg.eigh_tridiagonal": given(VECTOR, fractions(3), eigvals_only=True),
    "scipy.linalg.funm": given(MATRIX, jnp.exp),
    "scipy.linalg.leslie": given(VECTOR, fractions(3)),
    "scipy.linalg.lu_solve": given((MATRIX, Traced(np.array([2, 3, 2, 3], np.int32))), VECTOR),
    "scipy.ndimage.map_coordinates": given(MATRIX, [VECTOR, SORTED], 1),
    "scipy.optimize.minimize": (lambda f, x: f(lambda y: jnp.sum((y - 2) ** 2), x, method="BFGS").x, VECTOR),
    "scipy.special.sph_harm_y": given(Traced(INDICES.array + 1), INDICES, VECTOR, SORTED, n_max=4),
    "scipy.special.zeta": given(Traced(VECTOR.array + 1), SORTED),
}
