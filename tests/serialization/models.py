"""A small fitted model of every kind, and what each predicts for the same few rows."""

import warnings
from functools import cache

import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro import distributions
from scipy import sparse
from sklearn.model_selection import KFold

import probsvm
from probsvm.data.matrices import IndexedRows
from tests.cases import make_binary_blobs


def log_h(radius):
    return -jnp.abs(radius)


def kernel(X, Z):
    return (1 + X @ Z.T) ** 2


FUNCTIONS = {"log_h": log_h, "kernel": kernel}

X, Y = make_binary_blobs(12, 12)
TARGETS = X @ [1.0, -2.0] + np.sin(7 * X[:, 0])
THREE_CLASSES = np.array(["a", "b", "c"])[Y + (X[:, 1] > 0) * Y]
FRAME = pd.DataFrame(
    {
        "id": np.arange(24),
        "size": np.where(np.arange(24) % 7 == 0, np.nan, X[:, 0]),
        "colour": ["red", "green", "blue"] * 8,
        "day": pd.date_range("2024-01-01", periods=8).repeat(3)[np.argsort(X[:, 1])],
    }
)
TEXT_LABELS = np.array(["no", "=yes"], dtype=object)[Y]
OUTLIER_FRAME = pd.DataFrame(
    {"age": 40 + 10 * make_binary_blobs(40, 40)[0][:, 0], "ward": ["a", "b"] * 40}
)
OUTLIER_FRAME.loc[[3, 50, 71], "age"] = 999999.0
OUTLIER_LABELS = np.repeat(["well", "ill"], 40)


def build_indexed_rows(values, base):
    rows = IndexedRows(np.array(values))
    rows.index_base = base
    return rows


NEW = {
    "array": np.array([[0.3, -1.2], [-0.7, 0.1], [2.0, 0.9]]),
    "frame": pd.DataFrame({"day": "2024-01-04", "colour": ["red", "Blue"], "size": [None, 0.4]}),
    "outliers": pd.DataFrame({"age": [25.0, 55.0, 999999.0, 300.0], "ward": ["a", "b", "a", "b"]}),
    "libsvm": build_indexed_rows([[0.8], [-0.5]], base=1),
}

# Name: (the key of its new rows in NEW, the function that fits it).
MODELS = {
    "generative": ("frame", lambda: probsvm.fit_map(FRAME, TEXT_LABELS)),
    "generative_student": (
        "array",
        lambda: probsvm.fit_map(
            X, Y, h=probsvm.StudentT(4), priors=probsvm.Priors(tau=distributions.HalfNormal(5.0))
        ),
    ),
    "generative_ball": ("array", lambda: probsvm.fit_ml(X, Y, h=probsvm.Ball(5.0), tau=1.0)),
    "generative_own_h": ("array", lambda: probsvm.fit_ml(X, Y, h=probsvm.Radial(log_h), tau=1.0)),
    "svm": ("libsvm", lambda: probsvm.fit_svm(build_indexed_rows(X, base=0), Y, C=1.0)),
    "selection": ("array", lambda: probsvm.select_C(X, Y, C=[0.1, 1.0], cv=2)),
    "bayesian": ("frame", lambda: probsvm.BayesianSVC().fit(FRAME, THREE_CLASSES)),
    "bayesian_own_kernel": ("array", lambda: probsvm.BayesianSVC([kernel]).fit(X, Y == 1)),
    "svc": (
        "frame",
        lambda: probsvm.ProbabilisticSVC(
            cv=KFold(3, shuffle=True, random_state=np.random.RandomState(0)),
            class_weight={"no": 2},
        ).fit(FRAME, TEXT_LABELS),
    ),
    "svc_rbf": (
        "array",
        lambda: probsvm.ProbabilisticSVC(1.0, "rbf", 0.5).fit(sparse.csr_array(X), THREE_CLASSES),
    ),
    "svr": ("frame", lambda: probsvm.ProbabilisticSVR().fit(FRAME, TARGETS)),
    "svr_poly": ("array", lambda: probsvm.ProbabilisticSVR(1.0, 0.1, "poly", 1.0).fit(X, TARGETS)),
    "clustering": (
        "array",
        lambda: probsvm.MaxMarginClustering(3, random_state=np.random.RandomState(0)).fit(X),
    ),
    "clustering_rbf": ("array", lambda: probsvm.MaxMarginClustering(2, "rbf", 0.5).fit(X)),
    "semi_supervised": (
        "array",
        lambda: probsvm.SemiSupervisedSVC().fit(
            X[::4], Y[::4], X_unlabeled=make_binary_blobs(20, 20, 3.0)[0]
        ),
    ),
    "features": ("frame", lambda: probsvm.KernelFeatures(gamma=0.3, max_rank=4).fit(FRAME)),
    "gp": ("array", lambda: probsvm.GPRegressor().fit(X.astype(np.float32), TARGETS)),
    "generative_outliers": ("outliers", lambda: probsvm.fit_map(OUTLIER_FRAME, OUTLIER_LABELS)),
    "bayesian_outliers": (
        "outliers",
        lambda: probsvm.BayesianSVC().fit(OUTLIER_FRAME, OUTLIER_LABELS),
    ),
    "path": ("array", lambda: probsvm.svm_path(X, Y, C=[0.01, 0.1, 1.0])),
    "cml": ("array", lambda: probsvm.fit_cml(X, tau=1.0)),
}


@cache
def fit_model(name):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dropped as identifiers")
        warnings.filterwarnings("ignore", ".*is treated as missing")
        return MODELS[name][1]()


def compute_outputs(name, model):
    """Return the result of every method that takes new rows."""
    methods = [
        "decision_function",
        "predict",
        "predict_interval",
        "predict_proba",
        "predict_proba_interval",
        "transform",
    ]
    rows = NEW[MODELS[name][0]]
    if isinstance(model, probsvm.SVMPath):
        return {"scores": rows @ model.w.T + model.offset, "C": model.C, "tau": model.tau}
    if isinstance(model, probsvm.CMLFit):
        return {"u": model.u, "labels": model.labels}
    return {method: getattr(model, method)(rows) for method in methods if hasattr(model, method)}
