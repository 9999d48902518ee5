"""`probsvm fit`."""

import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import probsvm
from probsvm.cli import log_message
from probsvm.cli.options import build_base_density, get_specified, reject_options
from probsvm.cli.parser import DENSITY_OPTIONS, MODEL_CHOICES
from probsvm.cli.training import find_label, read_training_rows, validate_class_count
from probsvm.data.cells import normalize_text
from probsvm.data.columns import ColumnEncoder
from probsvm.utils.files import write_atomically


def run_command(options: Namespace) -> None:
    """Fit a model, print its summary, and write the requested outputs."""
    choice = MODEL_CHOICES[options.model]
    names = {name for other in MODEL_CHOICES.values() for name in other.option_names}
    reject_options(options, sorted(names - set(choice.option_names)), f"to --model {options.model}")
    paths = get_specified(options, "output", "posterior")
    if len({path.resolve() for path in [Path(options.file), *paths.values()]}) <= len(paths):
        raise ValueError("FILE, --output and --posterior must be different files.")

    # An invalid path raises before the fit, and no output is replaced until all are written.
    with ExitStack() as stack:
        staged = {name: stack.enter_context(write_atomically(path)) for name, path in paths.items()}
        X, y, weights = read_training_rows(options, choice)
        validate_class_count(y, options, choice)
        log_message(f"Fitting {X.shape[0]:,} rows and {X.shape[1]:,} columns.")
        # The summary lists the dropped columns.
        warnings.filterwarnings("ignore", "Dropped as")
        fit_model = _fit_estimator if choice.estimator_name else _fit_generative
        model, sample_posterior = fit_model(options, X, y, weights)
        posterior = None
        if options.posterior:
            log_message("Sampling the posterior.")
            posterior = sample_posterior(seed=options.seed)
            posterior.to_netcdf(str(staged["posterior"]))
        if options.output:
            probsvm.save(model, staged["output"])
        written = list(paths.values())
        if options.figures:
            written += probsvm.save_figures(
                model, X, y, options.figures, sample_weight=weights, posterior=posterior
            )
    print(_format_summary(model) if choice.estimator_name else model)
    for path in written:
        log_message(f"Wrote {path}.")


def _fit_generative(
    options: Namespace, X: Any, y: np.ndarray, weights: np.ndarray | None
) -> tuple[Any, Callable[..., Any]]:
    """Return the fit, and a function that samples its posterior."""
    arguments = get_specified(options, "tau", "omega", "offset", "robust")
    arguments |= {name: None for name, value in arguments.items() if value == "learn"}
    arguments |= {"sample_weight": weights, "pos_label": find_label(options.positive, y)}
    if options.h is None:
        reject_options(options, DENSITY_OPTIONS, "without --h")
    else:
        arguments["h"] = build_base_density(options, is_fit=True)
    if kernel := get_specified(options, "kernel", "gamma"):
        reject_options(options, ["ml", "posterior"], "to the generative model with a kernel")
    fit = (probsvm.fit_ml if options.ml else probsvm.fit_map)(X, y, **arguments, **kernel)
    fit = replace(fit, columns=_attach_file_options(fit.columns, options))
    return fit, lambda seed: probsvm.sample_posterior(X, y, seed=seed, **arguments)


def _fit_estimator(
    options: Namespace, X: Any, y: np.ndarray, weights: np.ndarray | None
) -> tuple[Any, Callable[..., Any]]:
    """Return the fitted estimator, and a function that samples its posterior if it has one."""
    estimator_class = getattr(probsvm, str(MODEL_CHOICES[options.model].estimator_name))
    estimator = estimator_class(**get_specified(options, "kernel", "gamma", "C", "robust"))
    estimator.fit(X, y, sample_weight=weights)
    estimator.columns_ = _attach_file_options(estimator.columns_, options)
    return estimator, lambda seed: estimator.sample_posterior(X, y, weights, seed=seed)


def _attach_file_options(columns: ColumnEncoder, options: Namespace) -> ColumnEncoder:
    """Return `columns` with the options that `predict` needs to parse cells in the same way."""
    # Other columns, such as the target, may be absent from later files.
    features = {normalize_text(encoding.name) for encoding in columns.encodings}
    categorical = [name for name in options.categorical if normalize_text(name) in features]
    file_options = get_specified(options, "decimal", "missing") | {"categorical": categorical}
    return replace(columns, file_options=file_options)


def _format_summary(estimator: Any) -> str:
    columns = estimator.columns_
    lines = [f"{estimator!r}: {len(columns.names or ()) or columns.input_count:,} features"]
    if hasattr(estimator, "classes_"):
        rates = zip(estimator.classes_.tolist(), estimator.class_prior_, strict=True)
        lines.append(f"{'class rates':<15} " + ", ".join(f"{c!r} {p:.3g}" for c, p in rates))
    for name in ("C", "epsilon", "gamma", "prior_scale", "noise", "log_evidence"):
        value = getattr(estimator, f"{name}_", None)
        if isinstance(value, float | np.ndarray):
            # A multiclass model has one value per pair of classes.
            extremes = dict.fromkeys(f"{x:.4g}" for x in (np.min(value), np.max(value)))
            lines.append(f"{name.replace('_', ' '):<15} {' to '.join(extremes)}")
    if not estimator.exact_:
        lines.append("The data exceed the exact size limit, so a low-rank approximation is used.")
    return "\n  ".join([*lines, *columns.notes])
