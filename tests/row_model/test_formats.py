import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from probsvm.row_model.formats import fit_format, fit_number_format
from probsvm.serialization.codec import Decoder, Encoder

INTEGERS = np.random.default_rng(0).integers(120, size=400)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(3 * INTEGERS, "D")
IS_MISSING = INTEGERS % 7 == 3
COLUMNS = {
    "float32": (INTEGERS / 100).astype(np.float32),
    "float16": (INTEGERS / 4).astype(np.float16),
    "continuous": np.sqrt(INTEGERS),
    "int8": (2 * INTEGERS - 120).astype(np.int8),
    "bool": INTEGERS < 30,
    "Int64": pd.Series(INTEGERS, dtype="Int64").mask(IS_MISSING),
    "large Int64": pd.Series(INTEGERS + 2**62, dtype="Int64").mask(IS_MISSING),
    "Float32": pd.Series(INTEGERS / 10, dtype="Float32").mask(IS_MISSING),
    "boolean": pd.Series(INTEGERS < 30, dtype="boolean").mask(IS_MISSING),
    "empty": np.full(400, np.nan),
    "date": pd.Series(DAYS).mask(IS_MISSING),
    "local midnight": DAYS.tz_localize("Europe/Paris"),
    "UTC midnight": DAYS.tz_localize("UTC").tz_convert("America/New_York"),
    "fixed offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
    "nanoseconds": DAYS.as_unit("ns") + pd.to_timedelta(INTEGERS % 2, "us"),
    "timedelta": pd.Series(pd.to_timedelta(15 * INTEGERS, "min")).mask(IS_MISSING),
    "period": DAYS.to_period("M"),
    "str": pd.Series(list("abc"), dtype="str").take(INTEGERS % 3).mask(IS_MISSING),
    "string": pd.Series(["a", "?", "A "], dtype="string").take(INTEGERS % 3).mask(IS_MISSING),
    "object": pd.Series([1, "a", "b"], dtype=object).take(INTEGERS % 3),
    "ordered": pd.Categorical.from_codes(INTEGERS % 3 - 1, ["low", "high", "unused"], ordered=True),
    "boolean category": pd.Categorical(INTEGERS < 30),
    "intervals": pd.cut(INTEGERS, 4),
    "date category": pd.Categorical(DAYS.tz_localize("Asia/Tokyo")),
    "period category": pd.Categorical(DAYS.to_period("Q")),
    "text number": np.where(IS_MISSING, "?", [f"{i / 10:.1f}" for i in INTEGERS]),
    "text boolean": np.where(INTEGERS < 30, "TRUE", "FALSE"),
    "text date": DAYS.strftime("%d/%m/%Y"),
    "text time": (DAYS + pd.to_timedelta(INTEGERS, "min")).strftime("%Y-%m-%dT%H:%M"),
    "date objects": DAYS.date,
    "int objects": INTEGERS.astype(object),
    "Decimal": [Decimal(int(i)) / 100 for i in INTEGERS],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_stored_format_rebuilds_the_cells_from_their_values(name):
    cells = pd.Series(COLUMNS[name]).reset_index(drop=True)
    form, values = fit_format("x", False, cells)
    encoder = Encoder()
    node = json.loads(json.dumps(encoder.encode(form)))
    form = Decoder({str(i): buffer for i, buffer in enumerate(encoder.buffers)}, {}).decode(node)
    pd.testing.assert_series_equal(form.build_cells(values), cells, check_exact=True)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from(["i1", "i8", "u8", "f2", "f4", "f8"]))
def test_values_between_the_extremes_give_cells_in_range(data, dtype):
    elements = hnp.from_dtype(np.dtype(dtype), allow_nan=False, allow_infinity=False)
    numbers = data.draw(hnp.arrays(dtype, st.integers(1, 8), elements=elements))
    form, values = fit_number_format(pd.Series(numbers))
    middle = np.clip(np.floor(values.min() / 2 + values.max() / 2), values.min(), values.max())
    cells = form.build_cells(np.array([values.min(), middle, values.max()]))
    assert cells.dtype == numbers.dtype
    assert numbers.min() == cells[0] <= cells[1] <= cells[2] <= numbers.max()


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("contact", [f"p{i}@mail.org" for i in INTEGERS], "synthetic-1@example.com"),
        ("note", [f"Row {i}" for i in range(400)], "synthetic-1"),
        ("customer_id", INTEGERS, 1000),
        ("customer_id", INTEGERS.astype(np.int8), 1000),
    ],
)
def test_surrogates_are_distinct_and_differ_from_the_real_keys(name, cells, expected):
    form, values = fit_format(name, False, pd.Series(cells))
    surrogates = form.build_cells(values)
    assert surrogates[0] == expected
    assert surrogates.is_unique
    assert not surrogates.isin(cells).any()
