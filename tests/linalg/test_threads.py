from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import probsvm as ps
from probsvm.linalg.threads import limit_blas_threads


def get_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def set_thread_count(count):
    # OpenBLAS ignores other threads' limits while the thread that set this one is alive.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, count, "blas").result()


@pytest.fixture(autouse=True)
def use_three_blas_threads():
    original_count = max(get_thread_counts())
    set_thread_count(3)
    yield
    set_thread_count(original_count)


def test_limit_applies_to_narrow_matrices_and_is_restored_after_an_exception():
    with limit_blas_threads(500):
        assert get_thread_counts() == {3}
    with limit_blas_threads(499):
        with limit_blas_threads(1):
            assert get_thread_counts() == {1}
        assert get_thread_counts() == {1}
    with pytest.raises(ZeroDivisionError), limit_blas_threads(1):
        raise ZeroDivisionError
    assert get_thread_counts() == {3}


@pytest.mark.parametrize("exit_order", [(0, 1), (1, 0)])
def test_overlapping_blocks_in_two_threads_restore_the_thread_count(exit_order):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        pools, blocks = (first, second), []
        for pool in pools:
            blocks.append(pool.submit(limit_blas_threads, 1).result())
            pool.submit(blocks[-1].__enter__).result()
        for index in exit_order:
            pools[index].submit(blocks[index].__exit__, None, None, None).result()
        assert get_thread_counts() == {3}


def test_concurrent_fits_equal_sequential_fits_and_restore_the_thread_count():
    def fit_probabilities(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 4))
        y = X[:, 0] + rng.normal(size=150) > 0
        fit = [ps.fit_map, ps.BayesianSVC().fit, ps.ProbabilisticSVC().fit][seed % 3]
        return fit(X, y).predict_proba(X)

    expected = list(map(fit_probabilities, range(12)))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(fit_probabilities, range(12))), expected, 1e-6)
    assert get_thread_counts() == {3}
