"""`az.from_numpyro` on `svm_model`. test_posterior.py converts a run of NUTS itself."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import probsvm as ps

pytestmark = pytest.mark.filterwarnings("ignore:.*(treated as missing|too influential)")

ROWS, Y = ps.sample_dataset(ps.SVMJoint(2.0, 0.4, [1.0, 1.0]), 200, seed=0)
X = pd.DataFrame(ROWS.round(2), columns=["left", "right"])
IRREGULAR_X = X.copy()
IRREGULAR_X.iloc[0, 0], IRREGULAR_X.iloc[10:30, 1] = 500.0, 999.0
WEIGHTS = np.arange(200) % 3
CASES = {
    "joint": (X, {"h": ps.Gaussian(None), "offset": 0, "sample_weight": WEIGHTS}),
    "direction": (X, {"tau": 2.0, "offset": 0}),
    "conditional": (IRREGULAR_X, {"sample_weight": WEIGHTS}),
}


class StoredDraws(az.NumPyroInferenceAdapter):
    """A run of `svm_model` that has the draws of `posterior`, so that results can be equal."""

    sample_dims = ("chain", "draw")

    def get_samples(self, **kwargs):
        return {name: draws.values for name, draws in self.posterior.data_vars.items()}


def convert_draws(posterior, X, arguments, **options):
    draws = posterior.posterior.to_dataset().drop_vars(["unit_tau", "class_prior"], errors="ignore")
    run = StoredDraws(draws, ps.svm_model, (X, Y), arguments, draws["w"].shape[:2])
    return az.from_numpyro(run, **options)


@pytest.fixture(scope="module", params=CASES)
def pair(request, tmp_path_factory):
    """The rows, a result of `sample_posterior`, and a saved NumPyro run with the same draws."""
    X, arguments = CASES[request.param]
    expected = ps.sample_posterior(X, Y, seed=0, **arguments)
    path = tmp_path_factory.mktemp("numpyro") / "run.nc"
    convert_draws(expected, X, arguments).to_netcdf(path)
    return X, expected, az.from_netcdf(path)


def test_results_match_those_of_sample_posterior(pair):
    X, expected, actual = pair
    pd.testing.assert_frame_equal(*(ps.predict_posterior(p, X.iloc[:, ::-1]) for p in pair[1:]))
    # Where h is fitted afterwards, the mean of the draws gives a slightly different one.
    pd.testing.assert_frame_equal(*map(ps.posterior_intervals, pair[1:]), rtol=0.06)
    ranking = ps.compare({"expected": expected, "actual": actual})
    assert_allclose(ranking["elpd_diff"], 0, atol=0.1)


def test_plots_checks_and_synthetic_rows_take_the_result(pair):
    X, _, actual = pair
    for plot in (ps.plot_weights, ps.plot_scores, ps.plot_prior_by_omega):
        assert plot(actual, ax=Figure().add_subplot()).has_data()
    assert ps.plot_reliability(actual, X, Y, ax=Figure().add_subplot()).has_data()
    assert ps.check_model(actual, advise=False).findings["calibration"].p_value > 0.001
    rows, labels = ps.sample_dataset(actual, 100, seed=0)
    assert list(rows) == ["left", "right"]
    assert set(labels) == {-1, 1}


def test_h_without_a_schema_uses_the_stored_log_likelihood():
    arguments = {"h": ps.Gaussian(), "offset": 0, "sample_weight": WEIGHTS}
    expected = ps.sample_posterior(X, Y, seed=0, **arguments)

    class Unregistered(ps.Gaussian):
        pass

    actual = convert_draws(expected, X, arguments | {"h": Unregistered()}, log_likelihood=True)
    assert list(actual.log_likelihood.data_vars) == ["xy"]
    assert_allclose(ps.loo(actual).pointwise, ps.loo(expected).pointwise, atol=1e-4)
    with pytest.raises(ValueError, match="class with a schema"):
        ps.posterior_intervals(actual)
    del actual.posterior["omega"]
    with pytest.raises(ValueError, match=r"must hold \['omega', 'w'\]"):
        ps.predict_posterior(actual, X)
