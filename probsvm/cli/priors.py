"""`probsvm priors`."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import probsvm
from probsvm.cli.options import build_base_density, load_generative_fit, reject_options
from probsvm.cli.parser import DENSITY_OPTIONS
from probsvm.data.io.tables import write_table

_DEFAULT_OMEGAS = np.arange(1, 10) / 10
_PARAMETER_OPTIONS = ("tau", "offset", "solve", "h", *DENSITY_OPTIONS, "dim")
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
"""The first bytes of a netCDF file that has groups."""


def run_command(options: Namespace) -> None:
    """Write the implied class priors and Bayes errors as CSV."""
    if options.model and _is_netcdf_file(options.model):
        table = _evaluate_posterior(options)
    else:
        reject_options(options, ["coverage"], "without a posterior, which fit --posterior writes")
        fit = load_generative_fit(options, _PARAMETER_OPTIONS)
        table = _evaluate_fit(fit, options) if fit else _evaluate_grid(options)
    write_table(table, sys.stdout)


def _is_netcdf_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def _evaluate_fit(fit: Any, options: Namespace) -> pd.DataFrame:
    """Return one row per ω, which --omega gives or --prior determines."""
    omega = options.omega or _DEFAULT_OMEGAS
    if options.prior:
        reject_options(options, ["omega"], "when --prior determines the omega")
        try:
            omega = fit.omega_for_prior(options.prior)
        except ValueError as error:
            # The remedy that follows the attainable range has no command-line option.
            raise ValueError(str(error).partition(" For ")[0]) from None
    table = pd.DataFrame({"omega": omega, f"p({fit.pos_label})": fit.implied_prior(omega)})
    table["bayes error"] = fit.implied_error(omega)
    return table


def _evaluate_posterior(options: Namespace) -> pd.DataFrame:
    """Return the table of the posterior's mode, with the limits of each prior's interval."""
    # Deferred, because only a posterior needs xarray.
    import xarray as xr

    from probsvm.inference.results.implied_posterior import compute_prior_intervals
    from probsvm.inference.results.posterior_data import PosteriorView
    from probsvm.inference.results.prediction import get_quantile_levels

    reject_options(options, _PARAMETER_OPTIONS, "with a posterior, which defines its parameters")
    coverage = 0.9 if options.coverage is None else options.coverage
    with xr.open_datatree(options.model) as posterior:
        table = _evaluate_fit(PosteriorView(posterior).mode, options)
        lower, upper = compute_prior_intervals(posterior, table["omega"], coverage)
    lower_percent, upper_percent = 100 * get_quantile_levels(coverage)
    table.insert(2, f"lower {lower_percent:g}%", lower)
    table.insert(3, f"upper {upper_percent:g}%", upper)
    return table


def _evaluate_grid(options: Namespace) -> pd.DataFrame:
    """Return one row per combination of the specified parameter values."""
    axes = {
        "tau": options.tau,
        "omega": options.omega or ([0.5] if options.prior else _DEFAULT_OMEGAS),
        "offset": options.offset or [0.0],
    }
    unknown = options.solve or "omega"
    if options.prior:
        reject_options(options, [unknown], f"when --prior determines the {unknown}; see --solve")
        axes["prior"] = options.prior
        del axes[unknown]
    else:
        reject_options(options, ["solve"], "without --prior")
    values = map(np.ravel, np.meshgrid(*axes.values(), indexing="ij"))
    grid: dict[str, Any] = dict(zip(axes, values, strict=True))

    density = {"h": build_base_density(options), "dim": options.dim}
    if options.prior:
        solve = probsvm.omega_for_prior if unknown == "omega" else probsvm.offset_for_prior
        try:
            grid[unknown] = solve(**grid, **density)
        except ValueError as error:
            raise ValueError(str(error).replace("offset_for_prior", "--solve offset")) from None
    parameters = {name: grid[name] for name in ("tau", "omega", "offset")}
    table = pd.DataFrame(parameters | {"p(+1)": probsvm.class_prior(**parameters, **density)})
    table["bayes error"] = probsvm.bayes_error(**parameters, **density)
    return table
