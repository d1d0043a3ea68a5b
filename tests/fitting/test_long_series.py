import numpy as np
import pytest
from scipy.linalg import lapack
from scipy.sparse import random_array

from gamkit.fitting.long_series import _tabulate


@pytest.mark.parametrize("link", [0.01, 1.0, 1e4], ids=["short memory", "moderate", "long"])
def test_one_pass_gives_the_table_of_the_inverse(link):
    times, size = 400, 120
    table = random_array((times, size), density=0.02, format="csr", random_state=0)
    differences = np.diff(np.eye(times), axis=0)
    matrix = np.eye(times) + link * differences.T @ differences
    inverse = np.linalg.inv(matrix)
    multipliers = lapack.dpttrf(matrix.diagonal(), matrix.diagonal(1))[1]

    # Each column of the factor holds its diagonal entry and then, but for the last, the one below.
    columns = np.minimum(2 * np.arange(times + 1), 2 * times - 1).astype(np.uint32)
    factor, diagonal = np.zeros((2, 2 * times - 1))
    factor[1::2], diagonal[::2] = multipliers, inverse.diagonal()
    rows = table.indptr.astype(np.uint32), table.indices.astype(np.uint32), table.data
    half = np.zeros((size, size))
    _tabulate(*rows, columns, factor, diagonal, np.zeros(size), np.zeros(size, np.uint32), half)
    np.testing.assert_allclose(half + half.T, table.T @ inverse @ table, atol=1e-10)
