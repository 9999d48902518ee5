"""Interpretation of the options that several commands share."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import probsvm
from probsvm.cli.parser import DENSITY_CHOICES, DENSITY_OPTIONS
from probsvm.data.io.libsvm import is_libsvm_file, read_libsvm
from probsvm.data.io.sources import load_source
from probsvm.data.io.tables import read_table


def get_specified(options: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named options that the command has and the user has set."""
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value not in (None, [])}


def reject_options(options: Namespace, names: Sequence[str], context: str) -> None:
    """Raise ValueError if one of the named options is set, because it would have no effect."""
    for name in get_specified(options, *names):
        raise ValueError(f"--{name.replace('_', '-')} does not apply {context}.")


def read_rows(
    options: Namespace, verbatim: Sequence[str] = (), expect_libsvm: bool = False
) -> tuple[Any, np.ndarray | None]:
    """Read FILE. Return a data frame and None, or a LIBSVM file's matrix and labels."""
    # FILE is opened several times, but a pipe can be read only once.
    options.file = load_source(options.file, options.encoding)
    names = ["delimiter", "decimal", "header", "skip_lines", "missing", "sheet"]
    if options.format == "libsvm" or (
        options.format is None and (expect_libsvm or is_libsvm_file(options.file))
    ):
        names += ["categorical", "ignore", "keep", "target", "weight"]
        reject_options(options, names, "to a LIBSVM file, whose labels come first (--format)")
        return read_libsvm(options.file)
    categorical = [*options.categorical, *verbatim]
    frame = read_table(options.file, categorical=categorical, **get_specified(options, *names))
    # Messages identify rows by their index, which is 1-based for users.
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), None


def build_base_density(options: Namespace, is_fit: bool = False) -> Any:
    """Build h from --h and its options. Only a fit can leave a parameter to be learned."""
    name = options.h or "gaussian"
    unused = [option for option in DENSITY_OPTIONS if option not in DENSITY_CHOICES[name]]
    reject_options(options, unused, f"to --h {name}")
    if name == "scale-mixture":
        weights, scales = options.component_weights, options.component_scales
        if not (is_fit or (weights and scales)):
            raise ValueError(f"--h {name} requires --component-weights and --component-scales.")
        return probsvm.GaussianScaleMixture(weights, scales, options.components)
    if name == "student-t" and options.df is None and not is_fit:
        raise ValueError("--h student-t requires --df.")
    scale, can_learn = options.scale, is_fit and name != "ball"
    if scale == "learn" and not can_learn:
        raise ValueError("--scale learn applies only to fit, with --h gaussian or student-t.")
    if scale in (None, "learn"):
        scale = None if scale or (can_learn and options.df is None) else 1.0
    if name == "student-t":
        return probsvm.StudentT(options.df, scale)
    return probsvm.Ball(scale) if name == "ball" else probsvm.Gaussian(scale)


def load_generative_fit(options: Namespace, conflicting: Sequence[str]) -> Any:
    """Load the fit in MODEL, or return None if the options specify the parameters."""
    if options.model is None:
        if options.tau is None:
            raise ValueError("Pass a MODEL, or the parameters, of which --tau is required.")
        return None
    reject_options(options, conflicting, "with a MODEL, which defines its own parameters")
    model = probsvm.load(options.model)
    if not isinstance(model, probsvm.Fit):
        raise ValueError(
            f"{options.model} contains a {type(model).__name__}, which is not a generative model. "
            "Fit one with --model generative."
        )
    return model
