import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from probsvm.linalg import distributed_matrix
from probsvm.linalg.backends import build_design_matrix
from probsvm.linalg.partitions import PartitionedRows
from probsvm.linalg.scaling import fit_scaling

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 12)) * [1e160, 0, *range(1, 11)] + [0, 3, 1e6, *range(9)]
WEIGHTS, THETAS = RNG.random(40), RNG.normal(size=(2, 13))


def build_design(boundaries):
    chunks = tuple(np.diff([0, *sorted(boundaries), len(X)]).tolist())
    rows = PartitionedRows.from_dask(da.from_array(X, (chunks, 5))).with_row_counts()
    return build_design_matrix(rows, fit_scaling(rows, WEIGHTS), intercept=True)


@given(st.lists(st.integers(0, 40), max_size=10))
def test_products_match_explicit_matrix_for_any_partitions(boundaries):
    with dask.config.set(scheduler="sync"):
        design, scaling, index = build_design(boundaries), fit_scaling(X, WEIGHTS), [39, 3, 3, 20]
        Z, A = np.c_[(X - scaling.center) / scaling.scale, np.ones(40)], THETAS.T @ THETAS
        for actual, expected in [
            (design.compute_scores(THETAS[0]), Z @ THETAS[0]),
            (design.compute_scores(THETAS[1]), Z @ THETAS[1]),
            (design.compute_weighted_sum(WEIGHTS), WEIGHTS @ Z),
            (design.compute_gram(), Z.T @ Z),
            (design.compute_moments([WEIGHTS], WEIGHTS)[1], Z.T * WEIGHTS @ Z),
            (design.compute_gram_diagonal(WEIGHTS), WEIGHTS @ Z**2),
            (design.compute_quadratic_forms(A), ((Z @ THETAS.T) ** 2).sum(axis=1)),
            (design.compute_row_products(THETAS, A)[0], THETAS @ Z.T),
            (design.take_rows(np.array(index)).to_dense(), Z[index]),
            (design.take_rows(WEIGHTS < 0).to_dense(), Z[:0]),
        ]:
            assert_allclose(actual, expected, atol=1e-6)


def test_large_selection_stays_distributed(monkeypatch):
    monkeypatch.setattr(distributed_matrix, "MAX_SAMPLE_ENTRIES", 1)
    design, mask = build_design([4, 20]), np.arange(40) > 5
    subset = design.take_rows(mask)
    assert subset.is_distributed
    assert_allclose(subset.compute_scores(THETAS[0]), design.compute_scores(THETAS[0])[mask])


def test_partition_of_unexpected_length_raises():
    rows = PartitionedRows.from_dask(da.from_delayed(dask.delayed(X), (39, 12), float))
    with pytest.raises(ValueError, match="has 40 rows, but 39 were expected"):
        rows.map(len)
