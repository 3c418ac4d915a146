"""ragged-dot in both languages against a product for each group. One group is empty, and the last row is in none."""

import numpy as np
from harness import Cases

random = np.random.default_rng(0)
x, w, y = (random.integers(-9, 9, shape).astype("f4") for shape in [(2, 6, 4), (3, 2, 4, 5), (2, 6, 5)])
sizes = np.array([[2, 0, 3], [1, 3, 1]], "i4")
rows, columns = np.zeros((2, 6, 5), "f4"), np.zeros((3, 2, 4, 5), "f4")
for batch, group in np.ndindex(2, 3):
    part = slice(sizes[batch, :group].sum(), sizes[batch, : group + 1].sum())
    rows[batch, part] = x[batch, part] @ w[group, batch]
    columns[group, batch] = x[batch, part].T @ y[batch, part]

hlo, mlir = Cases(), Cases()
for operands, want, batch, contracting, ragged, group in [
    ([x, w, sizes], rows, (0, 1), (2, 2), 1, 0),
    ([x[0], w[:, 0], sizes[0]], rows[0], ("", ""), (1, 1), 0, 0),
    ([x, y, sizes], columns, (0, 0), (1, 1), 1, ""),
    ([x, w[0], np.array([1, 1], "i4")], x @ w[0], (0, 0), (2, 1), 0, ""),
]:
    fields = [("lhs_batch", batch[0]), ("rhs_batch", batch[1]), ("lhs_contracting", contracting[0])]
    fields += [("rhs_contracting", contracting[1]), ("lhs_ragged", ragged), ("rhs_group", group)]
    hlo.add("ragged-dot", operands, want, ", ".join(f"{name}_dims={{{at}}}" for name, at in fields))
    numbers = ", ".join(f"{name.replace('batch', 'batching')}_dimensions = [{at}]" for name, at in fields)
    mlir.add("chlo.ragged_dot", operands, want, f"<{{ragged_dot_dimension_numbers = #chlo.ragged_dot<{numbers}>}}>")
hlo.add("mulhi", [np.int32(-(2**30)), np.int32(12)], np.int32(-3))
hlo.check(hlo.as_hlo())
mlir.check(mlir.as_mlir())
