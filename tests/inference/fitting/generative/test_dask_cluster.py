"""Fits, posteriors and predictions on partitioned Parquet files, with two worker processes."""

import os
from pathlib import Path

import arviz as az
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import probsvm as ps
from tests.partitioned import make_raw_table

pytestmark = pytest.mark.filterwarnings("ignore:Column 'age'")
TABLE, LABELS = make_raw_table(24_000)
PARTITION_COUNT, MAX_PASSES = 3, 30


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Start the cluster, and return the directory of the Parquet files."""
    path = tmp_path_factory.mktemp("table")
    dd.from_pandas(TABLE.assign(label=LABELS), npartitions=PARTITION_COUNT).to_parquet(path)
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=http,
        ) as cluster,
        Client(cluster),
    ):
        yield path


@pytest.fixture(scope="module")
def expected_fit():
    return ps.fit_map(TABLE, LABELS)


def read_and_log(directory, log, fatal_read=0):
    """Return X, which appends a byte to `log` for each file read. One read can end its worker."""
    client_pid = os.getpid()

    def log_read(partition):
        if os.getpid() != client_pid:
            with log.open("ab", buffering=0) as file:
                # Dask may read several files as one partition.
                file_count = file.write(b"." * (len(partition) * PARTITION_COUNT // len(TABLE)))
                if file.tell() - file_count < fatal_read <= file.tell():
                    os._exit(1)
        return partition

    return dd.read_parquet(directory).drop(columns="label").map_partitions(log_read)


def count_passes(log: Path):
    return log.stat().st_size / PARTITION_COUNT


def test_fit_equals_that_in_memory_even_if_a_worker_dies(directory, expected_fit, tmp_path):
    labels = dd.read_parquet(directory)["label"]
    fit = ps.fit_map(read_and_log(directory, tmp_path / "reads"), labels)
    assert 5 < count_passes(tmp_path / "reads") < MAX_PASSES
    assert fit.columns == expected_fit.columns
    for name in ("w", "offset", "omega", "log_likelihood", "bayes_error"):
        assert_allclose(getattr(fit, name), getattr(expected_fit, name), rtol=1e-6, atol=1e-9)
    assert_allclose(fit.implied_prior([0.1, 0.9]), expected_fit.implied_prior([0.1, 0.9]), 1e-6)
    assert ps.sample_dataset(fit, 5, seed=0)[0].columns.equals(TABLE.columns)

    recovered = ps.fit_map(read_and_log(directory, tmp_path / "retries", fatal_read=32), labels)
    assert count_passes(tmp_path / "retries") > count_passes(tmp_path / "reads")
    assert_array_equal([*recovered.w, recovered.omega], [*fit.w, fit.omega])


def test_posterior_equals_that_in_memory_and_stores_no_rows(directory, tmp_path):
    X, names = read_and_log(directory, tmp_path / "reads"), ["w", "omega", "class_prior"]
    # The collinear indicators of categories would need several times as many proposals.
    X, table = (rows.drop(columns=["city", "plan"]) for rows in (X, TABLE))
    posterior = ps.sample_posterior(X, LABELS, draws=500, seed=0)
    assert count_passes(tmp_path / "reads") <= MAX_PASSES
    expected = ps.sample_posterior(table, LABELS, draws=500, seed=1)
    actual, reference = (az.summary(tree, names, round_to="none") for tree in (posterior, expected))
    for name in ("mean", "sd"):
        errors = np.hypot(actual[f"mcse_{name}"], reference[f"mcse_{name}"])
        assert np.all(abs(actual[name] - reference[name]) < 4 * errors)
    priors = [ps.sample_implied_prior(tree, 0.8) for tree in (posterior, expected)]
    assert abs(priors[0].mean() - priors[1].mean()) < 0.2 * priors[1].std()

    assert not any("row" in group.dims for group in posterior.subtree)
    with pytest.raises(ValueError, match="needs the training rows"):
        ps.loo(posterior)
    with pytest.raises(ValueError, match="need X in memory"):
        ps.sample_posterior(X, LABELS, log_likelihood=True)
    predictions = ps.predict_posterior(posterior, dd.from_pandas(TABLE[100:200], npartitions=2))
    pd.testing.assert_frame_equal(
        predictions.compute(scheduler="sync"), ps.predict_posterior(posterior, TABLE[100:200])
    )


def test_predictions_are_lazy(directory, expected_fit, tmp_path):
    X = read_and_log(directory, tmp_path / "reads")
    # The filter empties a partition.
    X, table = X[X["plan"].astype(int) > 1], TABLE[TABLE["plan"] != 1]
    results = expected_fit.predict_proba(X, class_prior=0.2), expected_fit.predict(X, 0.7)
    with pytest.raises(ValueError, match="threshold"):
        expected_fit.predict(X, 7)
    assert not (tmp_path / "reads").exists()
    probabilities, labels = dask.compute(*results)
    assert_allclose(probabilities, expected_fit.predict_proba(table, class_prior=0.2))
    assert_array_equal(labels, expected_fit.predict(table, 0.7))
    assert_allclose(expected_fit.estimate_class_prior(X), expected_fit.estimate_class_prior(table))


def test_array_fit_and_predictions_on_the_local_scheduler():
    X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.4, [1.0, 1.0]), 3000, seed=0)
    lazy_X, lazy_y = da.from_array(X, (1100, 1)), da.from_array(y, 700)
    with dask.config.set(scheduler="threads"):
        for fit_model in (ps.fit_map, ps.fit_ml):
            probabilities = fit_model(lazy_X, lazy_y).predict_proba(lazy_X)
            assert probabilities.chunks == ((1100, 1100, 800), (2,))
            assert_allclose(probabilities, fit_model(X, y).predict_proba(X), atol=1e-6)
