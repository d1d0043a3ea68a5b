import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gamkit import defaults
from gamkit.grid.sparse import Pattern, SparseFactor


def crossed(sizes, n_rows):
    rng = np.random.default_rng(0)
    design = sparse.hstack(
        [sparse.eye_array(k, format="csr")[rng.integers(k, size=n_rows)] for k in sizes]
    )
    matrix = design.T @ design + sparse.eye_array(sum(sizes))
    lower = sparse.tril(matrix, format="coo")
    pattern = Pattern.of(lower.row, lower.col, sum(sizes))
    places = pattern.places(lower.row, lower.col)
    factor = SparseFactor(pattern, np.bincount(places, lower.data, len(pattern.rows)))
    return matrix.toarray(), factor, (lower.row, lower.col, places)


@pytest.mark.parametrize(("sizes", "is_exact"), [((60, 25, 4), True), ((900, 800), False)])
def test_it_agrees_with_dense_algebra(sizes, is_exact):
    matrix, factor, where = crossed(sizes, 5 * sizes[0])
    assert factor.pattern.is_complete is is_exact
    right, inverse = np.sin(np.arange(2 * len(matrix))).reshape(-1, 2), np.linalg.inv(matrix)
    assert_allclose(factor.solve(right), inverse @ right, atol=1e-10 if is_exact else 1e-4)
    error = 1e-10 if is_exact else 3e-3
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1], rel=error)
    entries = np.array([where[0] == where[1], matrix[where[:2]]], float)
    assert factor.trace(*where, entries) == pytest.approx(
        [np.trace(inverse), len(matrix)], rel=error
    )


@pytest.mark.parametrize("compensate", [False, True])
def test_a_series_beside_crossed_factors_keeps_its_pivots(monkeypatch, compensate):
    monkeypatch.setattr(defaults, "SPARSE_WORK", 0)
    monkeypatch.setattr(defaults, "SPARSE_WORK_PER_ENTRY", 0)
    rng, size = np.random.default_rng(0), 300
    factors = [sparse.eye_array(10, format="csr")[rng.integers(10, size=size)] for _ in range(8)]
    design = sparse.hstack([sparse.eye_array(size), *factors])
    series = sparse.diags_array([-0.99, 1.99, -0.99], offsets=[-1, 0, 1], shape=(size, size))
    matrix = design.T @ design + 0.01 * sparse.block_diag([series, sparse.eye_array(80)])
    lower = sparse.tril(matrix, format="coo")
    pattern = Pattern.of(lower.row, lower.col, size + 80)
    entries = np.bincount(pattern.places(lower.row, lower.col), lower.data, len(pattern.rows))
    factor, right = SparseFactor(pattern, entries, compensate), np.sin(np.arange(size + 80))
    assert not pattern.is_complete
    assert_allclose(factor.solve(right), np.linalg.solve(matrix.toarray(), right), atol=0.01)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix.toarray())[1], abs=8)
