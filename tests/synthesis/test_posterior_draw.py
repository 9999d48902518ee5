from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import probsvm as ps
from probsvm.inference.results.posterior_data import PosteriorView

ROWS, Y = ps.sample_dataset(ps.SVMJoint(2.0, 0.4, [1.0, 1.0]), 200, seed=0)
FORMAT_1 = Path(__file__).parents[1] / "serialization" / "format1"


@pytest.fixture(scope="module")
def joint_posterior():
    return ps.sample_posterior(ROWS, Y, h=ps.Gaussian(None), offset=0, seed=0)


@pytest.mark.filterwarnings("ignore:.*(Dropped as|treated as missing)")
def test_saved_posterior_gives_a_table_like_the_real_one_without_its_keys(tmp_path):
    rng, index = np.random.default_rng(0), np.arange(200)
    table = pd.DataFrame(
        {
            "amount": np.where(index == 1, 5000, np.exp(ROWS[:, 0] / 2)).round(2).astype("float32"),
            "age": np.where(index % 10 == 2, 999, (40 + 8 * ROWS[:, 1]).astype(int)),
            "visits": pd.Series(rng.poisson(3, 200), dtype="Int64").mask(index % 7 == 0),
            "is_member": rng.random(200) < 0.3,
            "size": pd.Categorical.from_codes(index % 2, ["small", "large"], ordered=True),
            "day": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(index % 50, "D"),
            "email": [f"person{number % 80}@example.org" for number in index],
        }
    )
    labels, weights = np.where(Y > 0, "ill", "well"), np.where(index < 195, 1, 0)
    posterior = ps.sample_posterior(table, labels, pos_label="ill", sample_weight=weights, seed=0)
    posterior.to_netcdf(path := tmp_path / "posterior.nc")
    assert b"person" not in path.read_bytes()
    loaded, real = az.from_netcdf(path), table[:195]
    pd.testing.assert_frame_equal(PosteriorView(loaded).get_table().iloc[:, :-1], real.iloc[:, :-1])

    rows, drawn = ps.sample_dataset(loaded, 1950, seed=0)
    pd.testing.assert_series_equal(rows.dtypes, table.dtypes)
    assert np.sum(drawn == "ill") == pytest.approx(10 * np.sum(Y[:195] > 0), abs=1)
    assert rows["amount"].between(real["amount"].min(), 5000).all()
    assert np.mean(rows["age"] == 999) == pytest.approx(0.1, abs=0.02)
    assert rows["email"].str.startswith("synthetic-").all()
    assert rows["email"].is_unique
    assert np.mean(ps.predict_posterior(loaded, rows)["label"] == drawn) > 0.65


def test_array_is_stored_once_and_omega_and_decode_apply():
    X = (10 * ROWS).astype(np.int16)
    posterior = ps.sample_posterior(X, Y, seed=0)
    assert "table" not in posterior.constant_data
    rows, labels = ps.sample_dataset(posterior, 2000, omega=0.9, seed=0)
    assert rows.dtype == np.int16
    priors = ps.sample_implied_prior(posterior, 0.9)
    assert priors.min() < np.mean(labels == 1) < priors.max() < np.mean(Y == 1) + 0.05
    features, labels = ps.sample_dataset(posterior, 2000, decode=False, seed=0)
    assert np.all(features % 1 != 0)
    assert np.mean(labels == 1) == pytest.approx(np.mean(Y == 1), abs=0.04)
    from_sparse = ps.sample_posterior(sparse.csr_array(X), Y, seed=0)
    assert ps.sample_dataset(from_sparse, 10, seed=0)[0].shape == (10, 2)


def test_data_sets_vary_as_the_draws_of_a_joint_posterior_do(joint_posterior):
    data_sets = [ps.sample_dataset(joint_posterior, 20_000, seed=seed) for seed in range(30)]
    rates = np.array([np.mean(labels == 1) for _, labels in data_sets])
    priors = joint_posterior.posterior["class_prior"].values
    assert rates.mean() == pytest.approx(priors.mean(), abs=0.6 * priors.std())
    assert rates.std() == pytest.approx(priors.std(), rel=0.4)
    assert np.std([np.std(rows) for rows, _ in data_sets]) > 0.02
    np.testing.assert_array_equal(
        ps.sample_dataset(joint_posterior, 20_000, seed=0)[0], data_sets[0][0]
    )


def test_posterior_without_rows_raises_only_where_rows_are_needed(joint_posterior):
    posterior = joint_posterior.copy()
    del posterior["observed_data"]
    posterior["constant_data"] = posterior.constant_data.to_dataset().drop_dims("row")
    assert len(ps.sample_dataset(posterior, 5)[1]) == len(ps.predict_posterior(posterior, ROWS[:5]))
    assert len(ps.posterior_intervals(posterior)) == 4
    for function in (ps.loo, ps.check_model, ps.plot_posterior_boundary):
        with pytest.raises(ValueError, match="needs the training rows"):
            function(posterior)


@pytest.mark.parametrize("name", ["conditional_arviz1", "direction_arviz1", "joint_arviz0"])
def test_format_1_posterior_gives_rows(name):
    posterior = az.from_netcdf(FORMAT_1 / f"{name}.nc")
    rows, labels = ps.sample_dataset(posterior, 2000, seed=0)
    assert np.mean(ps.predict_posterior(posterior, rows)["label"] == labels) > 0.6
