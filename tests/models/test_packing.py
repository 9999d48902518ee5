import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.handlers import seed

import probsvm as ps


@pytest.mark.parametrize("y", [[0, 1, 1], [False, True, True], [[-1], [1], [1]], [-1.0, 1.0, 1.0]])
@pytest.mark.parametrize("rows", [slice(None), slice(0, 1), slice(1, 3)])
def test_sign_is_the_same_in_every_batch_eagerly_and_under_jit(y, rows):
    X, y = np.eye(3)[rows], y[rows]
    expected = np.column_stack([X, [-1, 1, 1][rows]])
    np.testing.assert_array_equal(ps.pack(pd.DataFrame(X), y), expected)
    np.testing.assert_array_equal(jax.jit(ps.pack)(X, np.array(y)), expected)


@pytest.mark.parametrize("dtype", [object, "boolean", "Int64", "category"])
def test_pandas_labels_are_mapped_by_value(dtype):
    _, signs = ps.unpack(ps.pack(np.eye(2), pd.Series([True, False]).astype(dtype)))
    np.testing.assert_array_equal(signs, [1, -1])


@pytest.mark.parametrize(
    ("y", "expected"), [([0, 1, 2], [-1, 1, np.nan]), ([-1, 0, 1], [-1, np.nan, 1])]
)
def test_invalid_traced_label_becomes_nan(y, expected):
    np.testing.assert_array_equal(jax.jit(ps.pack)(np.zeros((3, 2)), np.array(y))[:, -1], expected)


@pytest.mark.parametrize(
    "y",
    [
        [1, 2],
        [-1, 0],
        ["no", "yes"],
        [1, np.nan],
        pd.array([True, None]),
        np.ma.array([0, 1], mask=[True, False]),
    ],
)
@pytest.mark.parametrize(
    "function",
    [
        ps.pack,
        lambda X, y: ps.SVMJoint(1.0, 0.5, [1.0, 0.0]).log_class_conditional(X, y),
        lambda X, y: seed(ps.svm_model, 0)(X, y, h=ps.Gaussian()),
    ],
)
def test_labels_without_a_fixed_sign_raise(function, y):
    with pytest.raises(ValueError, match="pass y == positive_label"):
        function(np.eye(2), y)


def test_wrong_label_count_raises():
    with pytest.raises(ValueError, match="one label for each row"):
        ps.pack(np.ones((3, 2)), [0, 1])
