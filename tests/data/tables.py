"""Tables of mixed column types, and their equivalents in every data frame library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

FRAME_BUILDERS = {
    "pandas": pd.DataFrame,
    "nullable pandas": pd.DataFrame.convert_dtypes,
    "ArrowDtype": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "polars lazy": lambda table: pl.from_pandas(table).lazy(),
    "pyarrow": pa.table,
    "dict": lambda table: {name: column.array for name, column in table.items()},
}


def make_mixed_table(seed, row_count=400):
    """Return a table with one key, and missing values in a random subset of its other columns."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(366, size=row_count), "D")
    table = pd.DataFrame(
        {
            "size": rng.normal(size=row_count),
            "NO": rng.poisson(40, row_count),
            "member": pd.array(rng.random(row_count) < 0.3),
            "gene": rng.choice(["AA", "Aa", "aa"], row_count),
            "grade": pd.Categorical(rng.choice(["1", "2", "3"], row_count)),
            "zip": [f"{code:05}" for code in rng.integers(rng.choice([5, 150]), size=row_count)],
            "store_id": rng.integers(6, size=row_count),
            "day": days.strftime("%d/%m/%Y"),
            "time": days.tz_localize("Asia/Tokyo"),
            "duration": days - days[0],
        }
    )
    is_missing = (rng.random(table.shape) < 0.1) & (rng.random(table.shape[1]) < 0.5)
    return table.mask(is_missing).assign(user_id=rng.permutation(row_count))
