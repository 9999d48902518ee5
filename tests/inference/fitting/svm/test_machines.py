import pytest

from probsvm.inference.fitting.svm.machines import WarmStartCache


@pytest.mark.parametrize(
    ("keeps_all", "expected"), [(True, ("small", 4.0)), (False, ("large", 0.04))]
)
def test_cache_returns_the_retained_solution_nearest_in_log_C(keeps_all, expected):
    cache = WarmStartCache(keeps_all=keeps_all)
    cache.store_solution("small", 1.0, "fold")
    cache.store_solution("large", 100.0, "fold")
    assert cache.get_nearest(4.0, "fold") == expected
    assert cache.get_nearest(20.0, "fold") == ("large", 0.2)


def test_cache_uses_the_first_key_that_has_a_solution():
    cache = WarmStartCache()
    assert cache.get_nearest(1.0, 0) == (None, 1.0)
    cache.store_solution("first", 1.0, 0, None)
    cache.store_solution("second", 1.0, 1, None)
    assert cache.get_nearest(1.0, 0, None)[0] == "first"
    assert cache.get_nearest(1.0, 2, None)[0] == "second"
