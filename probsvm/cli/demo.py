"""`probsvm demo`: example analyses of synthetic data and of a scikit-learn data set."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from textwrap import indent
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import probsvm
from probsvm import Gaussian, SVMJoint
from probsvm.plots.export import save_plots

type Plots = dict[str, Callable[..., Any]]


def run_command(options: Namespace) -> None:
    """Print three example analyses, and save their figures."""
    # An invalid output directory must raise before the fits run.
    options.figures.mkdir(parents=True, exist_ok=True)
    plots = _recover_parameters() | _tabulate_priors() | _classify_tumors()
    _print_heading("4. Figures")
    _print_result("\n".join(map(str, save_plots(plots, options.figures))))


def _recover_parameters() -> Plots:
    tau, omega, u = 3.0, 0.7, np.array([0.8, 0.6])
    _print_heading("1. Draw 5,000 rows from the paper's model, and recover its parameters")
    X, y = probsvm.sample_dataset(SVMJoint(tau, omega, u), 5000, seed=0)
    fit = probsvm.fit_ml(X, y, h=Gaussian())
    table = {
        "true": [tau, omega, *u, probsvm.class_prior(tau, omega, Gaussian())],
        "fitted": [fit.tau, fit.omega, *fit.u, fit.class_prior],
    }
    _print_result(pd.DataFrame(table, ["tau", "omega", "u[0]", "u[1]", "p(y = +1)"]))
    _print_result(probsvm.check_model(fit, X, y))
    return {
        "model": partial(probsvm.plot_model, tau, omega),
        "synthetic_boundary": partial(probsvm.plot_boundary, fit, X, y),
        "synthetic_scores": partial(probsvm.plot_scores, fit, X, y),
    }


def _tabulate_priors() -> Plots:
    taus, omegas = np.array([0.3, 1, 3, 10]), np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    _print_heading(
        "2. The class prior p(y = +1) that a cost factor omega implies, for a Gaussian h"
    )
    priors = probsvm.class_prior(taus[:, None], omegas, Gaussian())
    _print_result(
        pd.DataFrame(priors, [f"tau {t:g}" for t in taus], [f"omega {o:g}" for o in omegas])
    )
    offset = probsvm.offset_for_prior(0.05, 3, 0.5, Gaussian())
    _print_result(
        f"No omega makes a class rare. At tau 3, a prior of 0.05 needs the offset {offset:.2f}."
    )
    return {"implied_priors": partial(probsvm.plot_prior_by_omega, taus, Gaussian())}


def _classify_tumors() -> Plots:
    _print_heading(
        "3. Breast-cancer data: fit 70% of the rows in their raw units, and predict the rest"
    )
    cancer = load_breast_cancer(as_frame=True)
    labels = cancer.target_names[cancer.target]
    X, X_test, y, y_test = train_test_split(
        cancer.data, labels, test_size=0.3, stratify=labels, random_state=0
    )
    fit = probsvm.fit_map(X, y, pos_label="malignant")
    _print_result(fit)
    is_error = fit.predict(X_test) != y_test
    _print_result(
        f"held-out error     {is_error.mean():.3f}  ({is_error.sum()} of {len(is_error)} rows)\n"
        f"held-out log-loss  {log_loss(y_test, fit.predict_proba(X_test)):.3f}"
    )

    posterior = probsvm.sample_posterior(X, y, pos_label="malignant", seed=0, progress=False)
    divergences = int(posterior.sample_stats["diverging"].sum())
    _print_result(f"Posterior medians and 90% intervals ({divergences} divergences):")
    _print_result(_summarize_posterior(posterior, X.std()))
    _print_result(probsvm.check_model(fit, X, y))
    return {
        "cancer_scores": partial(probsvm.plot_scores, fit, X, y),
        "cancer_reliability": partial(probsvm.plot_reliability, fit, X_test, y_test),
        "cancer_weights": partial(probsvm.plot_weights, posterior),
    }


def _summarize_posterior(posterior: Any, feature_stds: pd.Series) -> pd.DataFrame:
    """Tabulate the class prior, the Bayes error and the four largest standardized weights."""
    effects = posterior.posterior["w"] * feature_stds.to_numpy()
    table = effects.quantile([0.5, 0.05, 0.95], ["chain", "draw"]).T.to_pandas()
    largest = table.loc[table[0.5].abs().nlargest(4).index].rename("w x sd: {}".format)
    intervals = probsvm.posterior_intervals(posterior).drop(["margin", "unit-free tau"])
    return pd.concat([intervals, largest.set_axis(intervals.columns, axis=1)])


def _print_heading(text: str) -> None:
    print(f"{text}\n", flush=True)


def _print_result(result: object) -> None:
    if isinstance(result, pd.DataFrame):
        result = result.to_string(float_format="{:.3f}".format)
    print(indent(str(result), "   ") + "\n", flush=True)
