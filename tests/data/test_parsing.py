import pandas as pd
import pytest

from probsvm.data.parsing import parse_dates


@pytest.mark.parametrize("serial", [4511, 4511.5, 45110])
def test_serial_number_in_a_date_column_raises(serial):
    with pytest.raises(ValueError, match="must contain dates"):
        parse_dates("day", pd.Series([serial]), None)
