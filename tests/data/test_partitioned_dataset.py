"""Dask input gives the encoder, the features and the weights of the same data in memory."""

import warnings
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import probsvm as ps
from probsvm.data import partitioned_dataset
from probsvm.inference.fitting.generative.preparation import validate_inputs
from probsvm.linalg.matrix import take_rows, to_dense
from tests.partitioned import make_raw_table

ROW_COUNT = 900
TABLE, LABELS = make_raw_table(ROW_COUNT)
RNG = np.random.default_rng(1)
NUMBERS, CODES = RNG.normal(size=(ROW_COUNT, 12)), RNG.integers(150, size=ROW_COUNT)
DATES = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.permutation(ROW_COUNT), "D"))
IS_LAST = np.arange(ROW_COUNT) == ROW_COUNT - 1
VARIED_TABLE = TABLE.assign(
    id=np.arange(ROW_COUNT),
    email=[f"user{i}@example.org" for i in range(ROW_COUNT)],
    token=[f"t{i}x" for i in range(ROW_COUNT)],
    date=DATES.mask(IS_LAST),
    text_date=DATES.dt.strftime("%d/%m/%Y"),
    text_number=np.where(IS_LAST, "?", NUMBERS[:, 0].astype(str)),
    city=TABLE["city"].mask(IS_LAST, "Doha"),
    store_id=CODES % 5,
    spelling=np.where(IS_LAST, "RED", np.where(CODES % 2, "red", "blue")),
    late=np.where(np.arange(ROW_COUNT) < 600, np.nan, NUMBERS[:, 1]),
    count=pd.array(np.where(IS_LAST, None, CODES), "Int64"),
    empty=np.nan,
)
INPUTS = {
    "varied": VARIED_TABLE,
    "numeric": pd.DataFrame(NUMBERS).add_prefix("x").assign(count=CODES),
    "sparse categories": TABLE.assign(code=[f"c{code}" for code in CODES]),
    "heavy tails": np.exp(3 * NUMBERS),
    "float32": NUMBERS.astype(np.float32),
    "csr": sparse.csr_array(np.exp(3 * NUMBERS) * (NUMBERS > 0)),
}


@pytest.fixture(autouse=True)
def use_small_sketches(monkeypatch):
    monkeypatch.setattr(partitioned_dataset, "MAX_DISTINCT_CELLS", 200)
    with dask.config.set(scheduler="sync"):
        yield


def partition(X):
    if isinstance(X, pd.DataFrame):
        return dd.from_pandas(X, npartitions=3)
    return da.from_array(X, (400, -1), asarray=False)


def validate(X, y=LABELS, **arguments):
    model = {"h": None, "tau": None, "omega": "auto", "offset": "auto", "priors": ps.Priors()}
    with warnings.catch_warnings(record=True, action="always") as caught:
        dataset = validate_inputs(X, y, **model, **arguments)[0]
    return dataset, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("weights", [None, np.arange(ROW_COUNT) // 100 % 8 // 4 * (CODES % 3) / 2])
@pytest.mark.parametrize("name", INPUTS)
def test_dataset_equals_that_in_memory(name, weights):
    run = partial(validate, sample_weight=weights, max_features=100)
    (actual, messages), (expected, expected_messages) = (
        run(partition(INPUTS[name])),
        run(INPUTS[name]),
    )
    has_weight = expected.weights > 0
    assert (actual.columns, messages) == (expected.columns, expected_messages)
    assert actual.columns.integer_ranges == expected.columns.integer_ranges
    assert_array_equal(actual.signs, expected.signs[has_weight])
    assert_allclose(actual.weights, expected.weights[has_weight])
    features = take_rows(actual.X, np.arange(has_weight.sum()))
    assert_allclose(to_dense(features), to_dense(expected.X[has_weight]), rtol=1e-12)


@pytest.mark.parametrize("as_array", [False, True])
def test_filtered_frame_with_an_empty_partition_and_lazy_labels(as_array):
    table = INPUTS["numeric"].assign(label=LABELS, row=np.arange(ROW_COUNT))
    lazy = partition(table).query("row < 250 or row > 700")
    X = lazy[["x0", "x1"]]
    dataset = validate(X.to_dask_array() if as_array else X, lazy["label"])[0]
    expected = table.query("row < 250 or row > 700")
    assert_array_equal(dataset.signs > 0, expected["label"] == "yes")
    assert_array_equal(take_rows(dataset.X, np.arange(len(expected))), expected[["x0", "x1"]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (TABLE[1:], "X has 899 rows but y has 900"),
        (NUMBERS[1:], "X has 899 rows but y has 900"),
        (np.where(IS_LAST[:, None], np.nan, NUMBERS), "NaN in column 0, row 99(.|\n)*partition"),
        (TABLE.assign(size=np.where(IS_LAST, np.inf, 1.5)), "'size' contains infinity in row 899"),
        (TABLE.assign(code=[f"c{i // 3}" for i in range(900)]), "'code' has more than 200 categ"),
    ],
)
def test_invalid_input_raises(X, message):
    with pytest.raises(ValueError, match=message):
        validate(partition(X))


@pytest.mark.parametrize("arguments", [{"h": ps.Gaussian()}, {"tau": 1.0}, {"kernel": "rbf"}])
def test_model_that_needs_rows_in_memory_raises(arguments):
    with pytest.raises(ValueError, match="Dask input takes only"):
        ps.fit_map(partition(NUMBERS), LABELS, **arguments)
