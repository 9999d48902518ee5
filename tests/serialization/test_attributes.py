"""Posteriors of format 1, which version 0.2.0 wrote with h5netcdf.

The file names give the likelihood and the ArviZ series that wrote the file.
"""

import json
from pathlib import Path

import arviz as az
import pytest
from numpy.testing import assert_allclose

import probsvm
from probsvm.inference.results.posterior_data import PosteriorView
from tests.serialization.models import NEW, OUTLIER_FRAME, OUTLIER_LABELS

FORMAT_1 = Path(__file__).parent / "format1"
EXPECTED = json.loads((FORMAT_1 / "expected_posteriors.json").read_text())


def compute_outputs(name, posterior):
    X = NEW["outliers" if name.startswith("conditional") else "array"]
    predictions = probsvm.predict_posterior(posterior, X)
    return {
        "labels": predictions.pop("label").tolist(),
        "predictions": predictions.to_numpy().tolist(),
        "intervals": probsvm.posterior_intervals(posterior).to_numpy().tolist(),
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_posterior_predicts_as_when_saved(name):
    actual, expected = compute_outputs(name, az.from_netcdf(FORMAT_1 / name)), EXPECTED[name]
    assert actual["labels"] == expected["labels"]
    assert_allclose(actual["predictions"], expected["predictions"], rtol=1e-10)
    assert_allclose(actual["intervals"][:3], expected["intervals"], rtol=1e-10)
    # The file has no unit_tau, which is derived from its mode.
    _, lower, upper = actual["intervals"][3]
    assert (
        0.99 * lower < PosteriorView(az.from_netcdf(FORMAT_1 / name)).mode.unit_tau < 1.01 * upper
    )


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.filterwarnings("ignore:.*Pareto k above")  # The files hold only 120 draws.
def test_format_1_posterior_keeps_its_data_and_mode(name):
    posterior = az.from_netcdf(FORMAT_1 / name)
    assert probsvm.loo(posterior).elpd == pytest.approx(EXPECTED[name]["elpd"], rel=1e-3)
    findings = probsvm.check_model(posterior, advise=False).findings
    expected = dict(
        zip(["scores", "radial law", "calibration"], EXPECTED[name]["p_values"], strict=True)
    )
    for test in ["calibration"] if name.startswith("conditional") else expected:
        assert findings[test].p_value == pytest.approx(expected[test], rel=1e-4)


@pytest.mark.filterwarnings("ignore:.*is treated as missing")
def test_current_format_round_trips_and_a_newer_one_raises(tmp_path):
    posterior = probsvm.sample_posterior(OUTLIER_FRAME, OUTLIER_LABELS, seed=0)
    posterior.to_netcdf(tmp_path / "posterior.nc")
    loaded = az.from_netcdf(tmp_path / "posterior.nc")
    assert compute_outputs("conditional", loaded) == compute_outputs("conditional", posterior)
    fit, rows = probsvm.fit_map(OUTLIER_FRAME, OUTLIER_LABELS), NEW["outliers"]
    probabilities = PosteriorView(loaded).mode.predict_proba(rows)
    assert_allclose(probabilities, PosteriorView(posterior).mode.predict_proba(rows), rtol=0)
    # A posterior solves for its mode only to within 0.1 nats.
    assert_allclose(probabilities, fit.predict_proba(rows), atol=1e-4)
    loaded.constant_data.attrs["format"] += 1
    with pytest.raises(ValueError, match="Upgrade probsvm"):
        probsvm.predict_posterior(loaded, rows)
