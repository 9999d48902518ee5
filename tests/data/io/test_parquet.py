import io

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

from probsvm.data.io.tables import read_table


def test_dtypes_and_all_rows_are_kept():
    expected = pd.DataFrame(
        {
            "code": ["007", None, "Total"],
            "level": pd.Categorical(["1", None, "2"]),
            "count": pd.array([1, None, 3], dtype="Int64"),
            "size": np.array([0.1, np.nan, 2], dtype=np.float32),
            "time": pd.to_datetime(["2024-01-31", None, "2024-02-01"], utc=True),
        }
    )
    assert_frame_equal(read_table(io.BytesIO(expected.to_parquet())), expected)


def test_only_named_index_becomes_column():
    expected = pd.DataFrame({"key": ["a", "b"], "x": [1, 2]})
    for frame in (expected.set_index("key"), expected.set_axis([7, 3])):
        assert_frame_equal(read_table(io.BytesIO(frame.to_parquet())), expected)


def test_missing_and_categorical_apply():
    frame = pd.DataFrame({"a": np.float32([-99.9, 1]), "b": ["x", "none"], "c": [1, 2]})
    options = {"missing": ["-99.9", "none"], "categorical": ["c"]}
    expected = pd.DataFrame(
        {"a": np.float32([np.nan, 1]), "b": ["x", np.nan], "c": pd.Categorical(["1", "2"])}
    )
    assert_frame_equal(read_table(io.BytesIO(frame.to_parquet()), **options), expected)
