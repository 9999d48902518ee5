"""The constraints on constructor parameters, across all estimators."""

import numpy as np
import pytest

import probsvm as ps
from probsvm.estimators.constraints import PARAMETER_CONSTRAINTS
from tests.cases import make_binary_blobs

ESTIMATOR_CLASSES = [
    ps.BayesianSVC,
    ps.GPRegressor,
    ps.KernelFeatures,
    ps.MaxMarginClustering,
    ps.ProbabilisticSVC,
    ps.ProbabilisticSVR,
    ps.SemiSupervisedSVC,
]
INVALID_VALUES = {
    "C": [0, np.inf],
    "alpha": [0],
    "balance": [-0.1, 1.1, np.nan],
    "calibrate": ["isotonic"],
    "epsilon": [-1],
    "link": ["probit"],
    "loss": ["huber"],
    "max_exact": [0, 2.5],
    "max_rank": [0, 2.5, None],
    "n_clusters": [0, 2.5],
    "omega": [0, 1, 1.5],
    "noise": [-1],
    "prior_scale": [0],
    "robust": ["no", None],
    "tau": [0],
    "variance": [0, 1.1],
}


@pytest.mark.parametrize(
    ("estimator_class", "name", "value"),
    [
        (estimator_class, name, value)
        for estimator_class in ESTIMATOR_CLASSES
        for name in estimator_class().get_params()
        for value in INVALID_VALUES.get(name, [])
    ],
)
def test_invalid_parameter_raises_before_x_is_read(estimator_class, name, value):
    with pytest.raises(ValueError, match=f"^{name} must .* but got"):
        estimator_class(**{name: value}).fit([[np.inf], [0]], [0, 1])


def test_fractional_max_rank_raises_the_same_error_in_all_estimators():
    messages = set()
    for estimator_class in ESTIMATOR_CLASSES:
        with pytest.raises(ValueError, match="max_rank") as error:
            estimator_class(max_rank=2.5).fit(*make_binary_blobs(10, 10))
        messages.add(str(error.value))
    assert len(messages) == 1


def test_every_parameter_has_a_constraint_or_is_handled_elsewhere():
    names = {name for cls in ESTIMATOR_CLASSES for name in cls().get_params()}
    exempt = {"kernel", "gamma", "degree", "coef0", "class_weight", "cv", "random_state", "scale"}
    constrained = {key.rpartition(".")[2] for key in PARAMETER_CONSTRAINTS}
    assert names - exempt == constrained == INVALID_VALUES.keys()


def test_balance_range_depends_on_the_estimator_type():
    X, y = make_binary_blobs(10, 10)
    assert ps.ProbabilisticSVC(C=1, balance=0.6).fit(X, y).balance_ == 0.6
    with pytest.raises(ValueError, match=r"balance must be at most 0\.5"):
        ps.MaxMarginClustering(balance=0.6).fit(X)


def test_array_for_a_scalar_parameter_raises():
    with pytest.raises(TypeError, match="alpha must be a scalar"):
        ps.GPRegressor(alpha=[1, 2]).fit(*make_binary_blobs(10, 10))
