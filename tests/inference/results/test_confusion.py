import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix

from probsvm.inference.results.confusion import Confusion


@given(class_count=st.integers(2, 6), seed=st.integers(0, 10**6))
def test_counts_are_the_confusion_matrix_by_level(class_count, seed):
    rng = np.random.default_rng(seed)
    log_likelihoods, weights = 5 * rng.normal(size=(50, class_count)), rng.uniform(size=50)
    codes = np.arange(50) % class_count
    counts = Confusion.from_predictions(log_likelihoods, codes, weights).counts
    expected = confusion_matrix(codes, log_likelihoods.argmax(axis=1), sample_weight=weights)
    assert_allclose(counts.sum(axis=2), expected)

    # Saved counts depend on these edges.
    edges = np.append(np.sinh(0.2 * np.arange(16)), np.inf)
    margins = np.diff(np.sort(log_likelihoods))[:, -1]
    assert_allclose(
        counts.sum(axis=(0, 1)), np.histogram(margins, edges, weights=weights)[0], atol=1e-12
    )
