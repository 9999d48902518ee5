"""Synthetic data sets from a distribution, a fit or a posterior."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.random import Generator, RandomState

from probsvm.data.dataset import to_labels
from probsvm.inference.results.fit import Fit
from probsvm.models.joint import Proposal, SVMJoint
from probsvm.synthesis.decoding import decode_features, needs_decoding
from probsvm.synthesis.labeling import (
    MAX_ENTRIES,
    draw_labeled_table,
    select_by_sign,
    validate_draw_count,
)
from probsvm.utils.validation import validate_fraction, validate_integer

# With fixed block sizes, no size recompiles, and results do not depend on the number of cores.
_PROPOSAL_BLOCK_SIZE = 2**15
_BLOCK_ENTRIES = 2**17
_MIN_DECODED_ROWS = 4096
"""Enough rows to reproduce the frequency of each category."""
_MAX_DECODED_ENTRIES = 2**24
"""The number of features that are drawn at once for a table, which has far fewer columns."""
_LABEL_INDEX = Proposal._fields.index("label")

_draw_proposal = jax.jit(SVMJoint.draw_proposal, static_argnums=2)
_build_features = jax.jit(SVMJoint.build_features)
_compute_class_prior = jax.jit(lambda joint: joint.class_prior)


def sample_dataset(
    distribution_or_fit: Any,
    size: int | None = None,
    *,
    class_counts: Any = None,
    omega: float | None = None,
    seed: int | Generator | RandomState | None = None,
    decode: bool = True,
) -> tuple[Any, np.ndarray]:
    """Draw rows and labels from eq. 4.

    A fit without a given h draws rows from the distribution that it learns on the raw table, and
    labels from eq. 10. The rows have the dtypes, ranges, resolution, levels and missing values of
    the table, with surrogates for keys and contact details. This is not differential privacy.

    A posterior acts as a fit at one of its draws, which `seed` selects. So data sets of different
    seeds also differ by the uncertainty of the parameters.

    Parameters
    ----------
    distribution_or_fit : SVMJoint, Fit or xarray.DataTree
        An `SVMJoint` must have no batch shape. A posterior is as for `predict_posterior`.
    size : int, optional
        The number of rows. It may be omitted if `class_counts` is given.
    class_counts : sequence of two ints, mapping or Series, optional
        The number of rows of each class, in sorted label order or by label, such as
        `y.value_counts()`. By default the classes follow the class prior.
    omega : float, optional
        Draw at this cost factor, with all other parameters fixed. The class prior is then
        `fit.implied_prior(omega)`.
    seed : int, Generator or RandomState, optional
    decode : bool
        For a fit: whether to return a table like the real one, or the real-valued features of
        `fit.distribution`. In both cases the labels follow the fit's probabilities.

    Returns
    -------
    X : ndarray or DataFrame of shape (size, n)
        A data frame for a fit to named columns.
    y : ndarray of shape (size,)
        −1 and +1, or the fit's labels.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), class_counts=(30, 10), seed=0)
    >>> X.shape, int(np.sum(y == 1))
    ((40, 2), 10)
    >>> rows, labels = ps.sample_dataset(ps.fit_map(X.round(1), y), 200, seed=0)
    >>> np.array_equal(rows, rows.round(1)), int(np.sum(labels == 1))
    (True, 50)
    """
    # A RandomState cannot spawn the streams that threads need.
    rng = np.random.default_rng(seed.randint(2**31) if isinstance(seed, RandomState) else seed)
    fit = distribution_or_fit if isinstance(distribution_or_fit, Fit) else None
    if hasattr(distribution_or_fit, "posterior"):
        # Deferred, because a fit does not need xarray.
        from probsvm.synthesis.posterior_draw import draw_fit

        fit = draw_fit(distribution_or_fit, rng)
    classes, positive_index = (fit.classes, fit.positive) if fit else (np.array([-1, 1]), 1)
    omega = _validate_omega(omega)
    counts = None if class_counts is None else _validate_class_counts(class_counts, classes)
    size = _validate_size(size, counts)
    sign_counts = {-1: counts[1 - positive_index], 1: counts[positive_index]} if counts else {}
    if fit and decode and (row_model := fit.get_row_model()):
        _validate_entry_count(size * fit.columns.input_count)
        draw_table = partial(row_model.draw, rng=rng)
        table, signs = draw_labeled_table(draw_table, fit, omega, size, sign_counts, rng)
        X = row_model.renumber_surrogates(table)
    else:
        with jax.enable_x64(True):
            joint = _validate_joint(fit.distribution if fit else distribution_or_fit)
            if fit and decode and needs_decoding(fit.columns):
                X, signs = _draw_decoded(fit, joint, omega, size, sign_counts, rng)
                X = X if fit.columns.names else X.to_numpy(copy=True)
            else:
                X, signs = _draw_features(joint, omega, size, sign_counts, rng)
                if fit and fit.columns.names is not None:
                    X = pd.DataFrame(X, columns=list(fit.columns.names), copy=False)
    return X, to_labels(signs > 0, classes, positive_index)


def _validate_omega(omega: Any) -> float | None:
    if omega is None:
        return None
    value = validate_fraction("omega", omega)
    if value.ndim:
        raise ValueError(f"omega must be one number, but has shape {value.shape}.")
    return float(value)


def _validate_joint(joint: Any) -> SVMJoint:
    if not isinstance(joint, SVMJoint):
        raise TypeError(
            f"Expected an SVMJoint, a Fit or a posterior, but got {type(joint).__name__}."
        )
    if joint.batch_shape:
        raise ValueError(
            f"The distribution has batch shape {joint.batch_shape}, but a data set comes from one "
            "set of parameters. Use its own sample method for a batch."
        )
    return jax.tree.map(lambda leaf: jax.device_put(np.array(leaf, np.float64)), joint)


def _validate_class_counts(class_counts: Any, classes: np.ndarray) -> list[int]:
    labels = classes.tolist()
    if isinstance(class_counts, Mapping | pd.Series):
        by_label = dict(class_counts.items())
        is_known = by_label.keys() <= set(labels)
        class_counts = [by_label.get(label, 0) for label in labels] if is_known else None
    if np.shape(class_counts) != (2,):
        raise ValueError(f"class_counts must give a number of rows for each of {labels}.")
    return [validate_integer("class_counts", count, minimum=0) for count in class_counts]


def _validate_size(size: int | None, counts: list[int] | None) -> int:
    if size is None and counts is None:
        raise ValueError("Pass the number of rows, as size or as class_counts.")
    size = validate_integer("size", sum(counts) if size is None and counts else size)
    if counts and sum(counts) != size:
        raise ValueError(f"class_counts sums to {sum(counts)}, but size is {size}.")
    return size


def _validate_entry_count(entry_count: int) -> None:
    if entry_count > MAX_ENTRIES:
        raise ValueError(f"A data set has at most {MAX_ENTRIES:,} entries. Reduce size.")


def _validate_sign_counts(joint: SVMJoint, sign_counts: dict[int, int]) -> None:
    if sign_counts:
        validate_draw_count(sign_counts, float(_compute_class_prior(joint)), MAX_ENTRIES)


def _draw_features(
    joint: SVMJoint, omega: float | None, size: int, sign_counts: dict[int, int], rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    if omega is not None:
        joint = _validate_joint(SVMJoint.from_weights(joint.w, omega, joint.h, joint.offset))
    _validate_entry_count(size * joint.dim)
    _validate_sign_counts(joint, sign_counts)
    return _draw_rows(joint, size, sign_counts, rng)


def _draw_accepted(joint: SVMJoint, size: int, rng: Generator) -> np.ndarray:
    """Return the fields of `size` accepted proposals, as the rows of one array."""
    blocks, remaining = [], size
    while remaining > 0:
        # At least half are accepted. Dispatching several blocks at once uses all cores.
        data = rng.integers(2**32, size=(remaining // _PROPOSAL_BLOCK_SIZE + 1, 2), dtype=np.uint32)
        # The size of raw key data depends on `jax_default_prng_impl`, so the generator is named.
        keys = [jax.random.wrap_key_data(row, impl="threefry2x32") for row in data]
        for proposals in [_draw_proposal(joint, key, (_PROPOSAL_BLOCK_SIZE,)) for key in keys]:
            fields = np.array(proposals)
            blocks.append(fields.compress(fields[_LABEL_INDEX] != 0, axis=1))
            remaining -= blocks[-1].shape[1]
    return np.concatenate(blocks, axis=1)[:, :size]


def _draw_by_class(joint: SVMJoint, sign_counts: dict[int, int], rng: Generator) -> np.ndarray:
    blocks, remaining = [], dict(sign_counts)
    while any(remaining.values()):
        draws = _draw_accepted(joint, _PROPOSAL_BLOCK_SIZE // 2, rng)
        blocks.append(draws[:, select_by_sign(draws[_LABEL_INDEX], remaining)])
    return rng.permutation(np.concatenate(blocks, axis=1), axis=1)


def _draw_decoded(
    fit: Fit,
    joint: SVMJoint,
    omega: float | None,
    size: int,
    sign_counts: dict[int, int],
    rng: Generator,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw a table from a fit without a row model. The signs follow the decoded rows' scores."""
    _validate_entry_count(size * (len(fit.columns.encodings) or joint.dim))
    block_size = max(min(size, _MAX_DECODED_ENTRIES // joint.dim), _MIN_DECODED_ROWS)

    def draw_block() -> tuple[pd.DataFrame, np.ndarray]:
        X, _ = _draw_rows(joint, block_size, {}, rng)
        table = decode_features(X, fit)
        return table, np.sign(fit.log_odds(table) + rng.logistic(size=len(table)))

    if omega is not None:
        # Decoding restores the training means, so the rows are drawn at the fitted omega.
        return draw_labeled_table(lambda _: draw_block()[0], fit, omega, size, sign_counts, rng)
    _validate_sign_counts(joint, sign_counts)
    if not sign_counts:
        blocks = [draw_block() for _ in range(0, size, block_size)]
        table = pd.concat([table for table, _ in blocks], ignore_index=True)
        return table.iloc[:size], np.concatenate([signs for _, signs in blocks])[:size]
    tables, labels, remaining = [], [], dict(sign_counts)
    while any(remaining.values()):
        table, signs = draw_block()
        index = select_by_sign(signs, remaining)
        tables.append(table.iloc[index])
        labels.append(signs[index])
    order = rng.permutation(size)
    return pd.concat(tables).iloc[order].reset_index(drop=True), np.concatenate(labels)[order]


def _draw_rows(
    joint: SVMJoint, size: int, counts: dict[int, int], rng: Generator
) -> tuple[Any, np.ndarray]:
    """Draw rows and signs, with `counts[sign]` of each sign unless `counts` is empty.

    The normal noise comes from NumPy, which generates it three times faster than JAX.
    """
    block_size = max(_BLOCK_ENTRIES // joint.dim, 1)
    blocks = np.zeros((-(-size // block_size), block_size, joint.dim))

    def fill_noise(index: int, stream: Generator) -> None:
        stream.standard_normal(out=blocks[index, : size - index * block_size])

    def transform_block(index: int) -> None:
        fields = draws[:, index * block_size : (index + 1) * block_size]
        proposal = Proposal(*np.pad(fields, [(0, 0), (0, block_size - fields.shape[1])]))
        with jax.enable_x64(True):
            blocks[index] = _build_features(joint, proposal, blocks[index])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        noise_tasks = pool.map(fill_noise, range(len(blocks)), rng.spawn(len(blocks)))
        draws = _draw_by_class(joint, counts, rng) if counts else _draw_accepted(joint, size, rng)
        list(noise_tasks)
        transform_block(0)  # Compile once, before the threads start.
        list(pool.map(transform_block, range(1, len(blocks))))
    X = blocks.reshape(-1, joint.dim)[:size]
    return X.copy() if size < block_size else X, draws[_LABEL_INDEX]
