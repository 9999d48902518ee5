"""Tables for the tests of Dask input."""

import numpy as np
import pandas as pd

from probsvm.models.links import compute_log_odds


def make_raw_table(row_count, seed=0):
    """Return a table with categories, missing values, outliers and a sentinel, and its labels."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=row_count),
            "income": rng.lognormal(size=row_count),
            "age": rng.integers(18, 90, row_count),
            "city": rng.choice(["Ava", "Bern", "Cali"], row_count),
            "plan": pd.Categorical(np.sort(rng.choice([1, 2, 5], row_count))),
            "member": rng.random(row_count) < 0.3,
        }
    )
    scores = 2 * table["size"] + (table["age"] - 50) / 30 + (table["city"] == "Ava") - 0.5
    is_positive = rng.logistic(size=row_count) < compute_log_odds(scores.to_numpy(), 0.4)
    table.loc[rng.random(row_count) < 0.1, "income"] = np.nan
    table.loc[rng.random(row_count) < 0.05, "city"] = None
    table.loc[rng.random(row_count) < 0.02, "age"] = 9999
    table.loc[5, "size"] = 1e4
    return table, np.where(is_positive, "yes", "no")
