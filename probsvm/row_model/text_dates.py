"""Dates that are stored as text, and the pattern in which to write them back."""

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from probsvm.data.encoding import Encoding

_MILLISECONDS_PER_DAY = 86_400_000


def parse_text_dates(encoding: Encoding, cells: pd.Series) -> tuple[pd.Series, str]:
    """Return the times in UTC, and a `strftime` pattern whose output the encoder reads back.

    The pattern is that of the first cell, or ISO 8601 if that would lose information.
    """
    days = encoding.parse_values(cells)
    times = pd.Series(pd.to_datetime(np.rint(days * _MILLISECONDS_PER_DAY), unit="ms"))
    observed = times.dropna()
    with warnings.catch_warnings():
        # pandas warns if the only possible order contradicts `dayfirst`.
        warnings.simplefilter("ignore", UserWarning)
        first_cell = str(cells.iloc[observed.index[0]]).strip()
        guess = guess_datetime_format(first_cell, dayfirst=bool(encoding.day_first))
    sample = observed.iloc[:: len(observed) // 200 + 1]
    for pattern in filter(None, [guess, "%Y-%m-%d", "%Y-%m-%d %H:%M:%S"]):
        try:
            parsed = encoding.parse_values(sample.dt.tz_localize("UTC").dt.strftime(pattern))
        except ValueError:
            continue
        if np.allclose(parsed, days[sample.index], rtol=0, atol=1 / _MILLISECONDS_PER_DAY):
            return times.dt.tz_localize("UTC"), pattern
    return times.dt.tz_localize("UTC"), "%Y-%m-%d %H:%M:%S.%f"
