import numpy as np
import pandas as pd
import pytest

from probsvm.data.personal import is_personal_column

KEYS = np.arange(600) % 80


def format_keys(pattern):
    return [pattern.format(key) for key in KEYS]


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", format_keys("user{}@example.org")),
        ("x", format_keys("Ann Lee <ann{}@example.org>")),
        ("x", format_keys("+44 20 7946 {:04}")),
        ("x", format_keys("(212) 555-{:04}")),
        ("x", format_keys("020 7946 {:04}")),
        ("x", format_keys("078-05-{:04}")),
        ("x", format_keys("192.0.2.{}")),
        ("x", format_keys("123e4567-e89b-12d3-a456-{:012}")),
        ("x", format_keys("The parcel arrived {} days late and was damaged")),
        ("customer_id", KEYS),
        ("CustomerID", KEYS.astype(float)),
        ("patientid", format_keys("P{}")),
        ("Account No.", KEYS),
        ("phone", KEYS + 2125550100),
        ("last_name", format_keys("Name{}")),
        ("billing address", format_keys("{} High Street")),
    ],
)
def test_repeated_keys_and_contact_details_are_personal(name, cells, dtype):
    assert is_personal_column(name, pd.Series(cells, dtype=dtype))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("store_id", KEYS),
        ("product_name", format_keys("Item {}")),
        ("phone", KEYS),
        ("phone", np.where(KEYS % 2, "yes", "no")),
        ("contact", np.take(["cellular", "telephone", "unknown"], KEYS % 3)),
        ("has_customer_id", KEYS % 2),
        ("customer", KEYS / 7),
        ("x", format_keys("2024-01-{:02}")),
        ("x", format_keys("01.02.19{:02}")),
        ("x", format_keys("{:05}")),
        ("x", [f"I would agree with statement {key % 5} of the survey" for key in KEYS]),
        ("x", [None] * 600),
    ],
)
def test_measurements_and_categories_are_not_personal(name, cells):
    assert not is_personal_column(name, pd.Series(cells))
