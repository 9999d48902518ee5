import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from probsvm.inference.fitting.multiclass import (
    couple_pairwise_log_odds,
    get_class_codes,
    iter_class_pairs,
)


@given(class_count=st.integers(2, 9), scale=st.sampled_from([1, 1000]), seed=st.integers(0, 10**6))
def test_coupling_is_exact_for_consistent_pairs(class_count, scale, seed):
    logits = scale * np.random.default_rng(seed).normal(size=(5, class_count))
    log_probabilities = special.log_softmax(logits, axis=1)
    first, second = np.triu_indices(class_count, 1)
    log_odds = logits[:, second] - logits[:, first]
    assert_allclose(couple_pairwise_log_odds(log_odds, class_count), log_probabilities, atol=1e-9)


@given(class_count=st.integers(2, 12), seed=st.integers(0, 10**6))
def test_get_class_codes_inverts_iter_class_pairs(class_count, seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(40) % (class_count + 1) - 1)
    weights = rng.uniform(1, 2, 40) * (codes >= 0)
    assert_array_equal(
        get_class_codes(list(iter_class_pairs(codes, weights)), 40), [codes, weights]
    )
