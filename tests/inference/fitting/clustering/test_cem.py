"""CEM and eq. 24, against enumeration of every labeling."""

from dataclasses import asdict
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse

from probsvm import fit_cml, fit_svm, load, save
from probsvm.inference.fitting.clustering.cem import CMLProblem, run_cem
from probsvm.linalg.design_matrix import DesignMatrix
from tests.cases import make_binary_blobs

LABELINGS = np.array(list(product([1.0, -1.0], repeat=12)))
ANGLES = np.linspace(0, 2 * np.pi, 7200, endpoint=False)
DIRECTIONS = np.stack([np.cos(ANGLES), np.sin(ANGLES)])


def compute_costs(scores, omega):
    """Return each row's term of eq. 24 under the label +1, and under −1."""
    return omega * np.maximum(1 - scores, 0), (1 - omega) * np.maximum(1 + scores, 0)


def enumerate_objectives(X, tau, omega=0.5, offset=0.0, labelings=LABELINGS):
    """Return eq. 24 for each labeling, minimized over a fine grid of directions."""
    positive, negative = compute_costs(tau * X @ DIRECTIONS + offset, omega)
    batches = np.array_split(labelings > 0, 16)
    return np.concatenate([(batch @ positive + ~batch @ negative).min(axis=1) for batch in batches])


def test_theorem_5_maximum_margin_labels_maximize_the_classification_likelihood():
    X, C = make_binary_blobs(6, 6, seed=3)[0], 0.3
    # Without an offset, flipping every label changes nothing. Dual coordinate descent on all the
    # labelings at once solves eq. 23 independently of the package.
    labelings = LABELINGS[:2048]
    duals, w = np.zeros(labelings.shape), np.zeros((2048, 2))
    for _, i in product(range(500), range(12)):
        step = (1 - labelings[:, i] * (w @ X[i])) / (X[i] @ X[i])
        step = (duals[:, i] + step).clip(0, C) - duals[:, i]
        duals[:, i] += step
        w += np.outer(step * labelings[:, i], X[i])
    primal = (w**2).sum(axis=1) / 2 + C * np.maximum(1 - labelings * (w @ X.T), 0).sum(axis=1)
    best = primal.argmin()
    dual = duals.sum(axis=1) - (w**2).sum(axis=1) / 2
    assert primal[best] < np.delete(dual, best).min()

    tau = fit_svm(X, labelings[best], C=C, offset=0.0).tau
    assert tau == pytest.approx(np.linalg.norm(w[best]), rel=1e-6)
    assert enumerate_objectives(X, tau, labelings=labelings).argmin() == best
    labels = fit_cml(X, tau=tau).labels
    assert_array_equal(labels * labels[0], labelings[best])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("tau", "omega", "offset", "balance", "labeled"),
    [
        (1.0, 0.5, 0.0, (0, 1), 0),
        (2.0, 0.7, -0.5, (0, 1), 0),
        (1.5, 0.5, 0.3, (0.2, 0.35), 0),
        (1.0, 0.5, 0.0, (0, 1), 4),
    ],
)
def test_fit_cml_finds_the_global_optimum(seed, tau, omega, offset, balance, labeled):
    X = np.random.default_rng(seed).normal(size=(12, 2))
    known = np.resize([1.0, -1.0], 12) * (np.arange(12) < labeled)
    fractions = (LABELINGS[:, labeled:] > 0).mean(axis=1)
    allowed = (
        (LABELINGS * known >= 0).all(axis=1) & (fractions >= balance[0]) & (fractions <= balance[1])
    )
    minimum = enumerate_objectives(X, tau, omega, offset, LABELINGS[allowed]).min()

    fit = fit_cml(X, known, tau=tau, omega=omega, offset=offset, balance=balance)
    assert minimum - 2e-3 <= fit.objective <= minimum + 1e-7
    assert (LABELINGS[allowed] == fit.labels).all(axis=1).any()
    terms = np.where(fit.labels > 0, *compute_costs(tau * X @ fit.u + offset, omega))
    assert fit.objective == pytest.approx(terms.sum())


@settings(max_examples=20)
@given(st.integers(0, 999), st.floats(0.3, 4), st.floats(0.2, 0.8), st.floats(-1, 1), st.booleans())
def test_cem_objective_is_nonincreasing_at_fixed_tau(seed, tau, omega, offset, exact):
    rng = np.random.default_rng(seed)
    X, known = rng.normal(size=(40, 3)), np.append([1.0, -1.0], np.zeros(38))
    problem = CMLProblem(DesignMatrix(X), known, np.ones(40), 10, 25, omega)
    steps = run_cem(problem, tau, np.eye(3)[0], offset, exact=exact)
    for step in steps:
        positive, negative = compute_costs(tau * X @ step.u + offset, omega)
        extra = np.cumsum(np.sort(positive[2:] - negative[2:]))[9:25]
        assert step.objective == pytest.approx(positive[0] + negative[1:].sum() + extra.min())
        assert np.linalg.norm(step.u) == pytest.approx(1)
    assert all(later.objective <= earlier.objective for earlier, later in pairwise(steps))


def test_cem_rotates_a_poor_start_to_the_low_density_region():
    X, y = make_binary_blobs(100, 100, 3)
    problem = CMLProblem(DesignMatrix(X), np.zeros(200), np.ones(200), 0, 200)
    steps = run_cem(problem, 0.5, np.array([0.2, np.sqrt(0.96)]), 0.0)
    assert steps[-1].objective < steps[0].objective / 5
    assert np.mean((X @ steps[-1].u > 0) == y) > 0.98


def test_fit_cml_with_all_labels_known_matches_fit_svm():
    X, y = make_binary_blobs(20, 20)
    svm = fit_svm(X, y, C=0.1, offset=0.0)
    fit = fit_cml(sparse.csr_array(X), 2 * y - 1, tau=svm.tau, random_starts=0)
    assert_allclose(svm.tau * fit.u, svm.w, atol=1e-6)


def test_fit_cml_result_round_trips_through_save(tmp_path):
    fit = fit_cml(make_binary_blobs(6, 6)[0], tau=1.0, omega=0.6, offset=0.2)
    save(fit, tmp_path / "fit")
    assert_equal(asdict(load(tmp_path / "fit")), asdict(fit))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"balance": (0.6, 0.4)}, "min <= max"),
        ({"balance": (0.5, 0.5)}, "no integer count of the 5"),
        ({"known": [0, 1, 2, 0, 0]}, "known must contain"),
        ({"X": np.ones((5, 2))}, "identical"),
    ],
)
def test_invalid_input_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_cml(**{"X": make_binary_blobs(2, 3)[0], "tau": 1.0} | arguments)
