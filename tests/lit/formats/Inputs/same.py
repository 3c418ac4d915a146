import sys

import numpy as np

got, want = map(np.load, sys.argv[1:])
assert got.files == want.files and want.files
for name in want.files:
    np.testing.assert_allclose(got[name], want[name], rtol=1e-4, atol=1e-4, err_msg=name)
