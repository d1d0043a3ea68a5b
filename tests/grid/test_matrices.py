import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gamkit.grid.matrices import block_slices, tridiagonal, whitening


def test_blocks_lie_end_to_end_even_if_one_is_empty():
    assert block_slices([2, 0, 3]) == [slice(0, 2), slice(2, 2), slice(2, 5)]


def test_a_tridiagonal_matrix_is_symmetric():
    matrix = tridiagonal(np.array([1.0, 2, 3]), np.array([4.0, 5]))
    assert_array_equal(matrix.toarray(), [[1, 4, 0], [4, 2, 5], [0, 5, 3]])


@pytest.mark.parametrize("threshold", [{"absolute": 1e-8}, {"relative": 1e-11}])
def test_whitening_gives_as_many_orthonormal_columns_as_the_rank(threshold):
    random = np.random.default_rng(0)
    columns = random.normal(size=(20, 3)) @ random.normal(size=(3, 5))
    white = columns @ whitening(columns.T @ columns, **threshold)
    assert_allclose(white.T @ white, np.eye(3), atol=1e-10)
