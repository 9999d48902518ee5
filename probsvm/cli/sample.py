"""`probsvm sample`."""

import sys
from argparse import Namespace
from typing import Any

import jax
import numpy as np
import pandas as pd

from probsvm import SVMJoint, sample_dataset
from probsvm.cli.options import build_base_density, get_specified, load_generative_fit
from probsvm.cli.parser import DISTRIBUTION_OPTIONS
from probsvm.data.io.delimited import MAX_COLUMNS
from probsvm.data.io.tables import write_table


def run_command(options: Namespace) -> None:
    """Write a synthetic data set as CSV."""
    fixed = [name for name in DISTRIBUTION_OPTIONS if name != "omega"]
    model = load_generative_fit(options, [*fixed, "dim"]) or _build_joint(options)
    row_count = options.rows if get_specified(options, "rows", "class_counts") else 1000
    X, y = sample_dataset(
        model, row_count, class_counts=options.class_counts, omega=options.omega, seed=options.seed
    )
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X, copy=False).add_prefix("x")
    if options.target in X.columns:
        raise ValueError(f"A feature is named {options.target!r}. Rename the labels with --target.")
    write_table(pd.concat([X, pd.Series(y, name=options.target)], axis=1), sys.stdout)


def _build_joint(options: Namespace) -> SVMJoint:
    dim = 2 if options.dim is None else options.dim
    if not 0 < dim < MAX_COLUMNS:
        raise ValueError(f"--dim must be between 1 and {MAX_COLUMNS - 1:,}, but got {dim}.")
    parameters: dict[str, Any] = {"omega": 0.5} | get_specified(options, "tau", "omega", "offset")
    with jax.enable_x64(True):
        return SVMJoint(u=np.ones(dim), h=build_base_density(options), **parameters)
