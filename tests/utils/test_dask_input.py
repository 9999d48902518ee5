"""No entry point loads a Dask collection that it cannot process in partitions."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import probsvm as ps

ROWS = np.random.default_rng(0).normal(size=(60, 2))
Y = np.where(ROWS[:, 0] + np.random.default_rng(1).normal(size=60) > 0, 1, -1)
JOINT = ps.SVMJoint(2.0, 0.5, [1.0, 0.0])
ESTIMATORS = [
    "BayesianSVC",
    "GPRegressor",
    "KernelFeatures",
    "MaxMarginClustering",
    "ProbabilisticSVC",
    "ProbabilisticSVR",
    "SemiSupervisedSVC",
]
CALLS = {
    **{name: lambda X, _, name=name: getattr(ps, name)().fit(X, Y) for name in ESTIMATORS},
    **{
        name: lambda X, fit, name=name: getattr(ps, name)(fit, X, Y, ax=Figure().subplots())
        for name in ("plot_boundary", "plot_reliability", "plot_scores")
    },
    **{
        name: lambda X, _, name=name: getattr(ps, name)(X, Y)
        for name in ("pack", "select_C", "select_tau", "svm_model", "svm_path")
    },
    "fit_svm": lambda X, _: ps.fit_svm(X, Y, C=1.0),
    "fit_cml": lambda X, _: ps.fit_cml(X, tau=1.0),
    "check_model": lambda X, fit: ps.check_model(fit, X, Y),
    "check_model of a joint": lambda X, _: ps.check_model(JOINT, X, Y),
    "compare_tables": lambda X, _: ps.compare_tables((X, Y), (ROWS, Y)),
    "save_figures": lambda X, fit: ps.save_figures(fit, X, Y, "figures"),
    "estimator predict": lambda X, _: ps.BayesianSVC().fit(ROWS, Y).predict(X),
    "estimator score": lambda X, _: ps.BayesianSVC().fit(ROWS, Y).score(X, Y),
    "SVMFit predict": lambda X, _: ps.fit_svm(ROWS, Y, C=1.0).predict(X),
    "X_unlabeled": lambda X, _: ps.SemiSupervisedSVC().fit(ROWS, Y, X_unlabeled=X),
    "SVMJoint.log_prob": lambda X, _: JOINT.log_prob(X),
    "labels": lambda X, _: ps.fit_map(ROWS, X),
    "weights": lambda X, _: ps.fit_map(ROWS, Y, sample_weight=X),
}


@pytest.fixture(scope="module")
def fit():
    return ps.fit_map(ROWS, Y)


@pytest.mark.parametrize("name", CALLS)
def test_entry_point_raises_without_computing(name, fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for X in (da.from_array(ROWS, 30), dd.from_pandas(pd.DataFrame(ROWS), npartitions=2)):
        with (
            dask.config.set(scheduler=lambda *_, **__: pytest.fail("X was computed.")),
            pytest.raises(TypeError, match="needs its data in memory, but got a Dask"),
        ):
            CALLS[name](X, fit)
