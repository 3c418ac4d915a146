"""Factorizations against numpy where they are unique, and by multiplying the factors out where they are not."""

import numpy as np
from harness import Cases, execute

random = np.random.default_rng(0)
cases, checks = Cases(), []


def normal(shape, dtype):
    x = random.normal(size=shape)
    return (x + 1j * random.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def assert_close(got, want):
    assert got.shape == want.shape and np.isfinite(got).all(), (got, want)
    assert abs(got - want).max() <= 100 * np.finfo(got.dtype).eps * abs(want).max(), (got, want)


def assert_orthonormal(x):
    assert_close(adjoint(x) @ x, np.eye(x.shape[-1]) + np.zeros((*x.shape[:-2], 1, 1)))


def call(target, operands, results, config, check):
    cases.add("custom-call", operands, results, f'custom_call_target="{target}", backend_config={{{config}}}')
    checks.append((check, len(results)))


def status_of(a):
    return np.zeros(a.shape[:-2], "i4")


def lu(a, status=0):
    rows, k = a.shape[-2], min(a.shape[-2:])

    def check(factors, pivots, got_status):
        swapped = a.copy()
        for *batch, i in np.ndindex(pivots.shape):
            other = pivots[(*batch, i)] - 1
            swapped[(*batch, [i, other])] = swapped[(*batch, [other, i])]
        lower = np.tril(factors[..., :k], -1) + np.eye(rows, k, dtype=a.dtype)
        assert_close(lower @ np.triu(factors[..., :k, :]), swapped)
        assert abs(lower).max() <= (2**0.5 if a.dtype.kind == "c" else 1) and (got_status == status).all()

    call("cusolver_getrf_ffi", [a], [a, np.zeros((*a.shape[:-2], k), "i4"), status_of(a)], "", check)


def qr(a):
    factors, scales = np.linalg.qr(a, mode="raw")
    factors, q = factors.swapaxes(-1, -2), np.linalg.qr(a)[0]
    call("cusolver_geqrf_ffi", [a], [a, scales], "", lambda f, s: (assert_close(f, factors), assert_close(s, scales)))
    call("cusolver_orgqr_ffi", [factors[..., : q.shape[-1]], scales], [q], "", lambda got: assert_close(got, q))


def eigh(a, target, config, lower):
    a = a + adjoint(a)
    values, read = np.linalg.eigvalsh(a), np.tri(a.shape[-1], dtype=bool)

    def check(vectors, got, status):
        assert_close(got, values)
        assert_orthonormal(vectors)
        assert_close(vectors * got[..., None, :] @ adjoint(vectors), a)
        assert not status.any()

    call(target, [np.where(read if lower else read.T, a, np.nan)], [a, values, status_of(a)], config, check)


def svd(a, target, complete):
    u, values, vh = np.linalg.svd(a, full_matrices=complete)
    k, as_declared = values.shape[-1], (lambda x: x) if "lapack" in target else adjoint

    def check(_, got, left, right, status):
        right = as_declared(right)
        assert_close(got, values)
        assert_orthonormal(left)
        assert_orthonormal(adjoint(right))
        assert_close(left[..., :k] * got[..., None, :] @ right[..., :k, :], a)
        assert not status.any()

    call(target, [a], [a, values, u, as_declared(vh), status_of(a)], "", check)


lu(normal((2, 7, 5), "f4"))
lu(normal((3, 6), "c16"))
lu(np.array([[1, 2, 3], [2, 4, 5], [4, 8, 1]], "f4"), status=2)
pivots, order = np.array([[2, 2, 3], [0, 3, 3]], "i4"), np.array([[2, 0, 3, 1], [0, 3, 1, 2]], "i4")
call("cu_lu_pivots_to_permutation", [pivots], [order], "", lambda got: np.testing.assert_array_equal(got, order))
qr(normal((2, 6, 4), "c8"))
qr(normal((3, 5), "f4") * np.float32(1e25))
eigh(normal((2, 7, 7), "c8"), "cusolver_syevd_ffi", "algorithm = 0 : ui8, lower = true", True)
eigh(np.ones((6, 6)) + np.eye(6), "lapack_dsyevd_ffi", "mode = 86 : ui8, uplo = 85 : ui8", False)
eigh(normal((1, 1), "f4"), "cusolver_syevd_ffi", "lower = false", False)
svd(normal((2, 3, 6), "c8"), "cusolver_gesvdj_ffi", True)
svd(normal((7, 2), "f4") @ normal((2, 4), "f4") * np.float32(1e-25), "lapack_sgesdd_ffi", False)

triangle, rhs = np.triu(normal((3, 3), "f4"), 1) + np.eye(3, dtype="f4"), normal((3, 2), "f4")
options = "diag = 85 : ui8, side = 76 : ui8, trans_x = 84 : ui8, uplo = 85 : ui8"
call(
    "lapack_strsm_ffi",
    [triangle + np.tri(3, dtype="f4"), rhs],
    [rhs],
    options,
    lambda x: assert_close(triangle.T @ x, rhs),
)
square = triangle.T @ triangle
call(
    "lapack_spotrf_ffi",
    [square],
    [square, status_of(square)],
    "uplo = 76 : ui8",
    lambda x, _: assert_close(np.tril(x), triangle.T),
)

outputs = iter(execute(cases.as_hlo(), cases.inputs))
for check, count in checks:
    check(*(next(outputs) for _ in range(count)))
