"""Every public ArviZ function, on posteriors whose labels have different codings."""

import dataclasses
import inspect
from functools import cache, partial

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import probsvm as ps

pytestmark = [
    # The posteriors are short, and rows at the hinge's kink get a large Pareto k from ArviZ.
    pytest.mark.filterwarnings("ignore:.*(effective draws|R-hat|diverged|too influential)"),
    pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto"),
    pytest.mark.filterwarnings("ignore:At least one parameter has an ESS below"),
    # ArviZ recommends its calibration plots for any binary outcome.
    pytest.mark.filterwarnings("ignore:Variables y in .* look (binary|discrete)"),
    pytest.mark.filterwarnings("ignore:Found chain dimension to be longer"),  # In its rootogram.
]

X, SIGNS = ps.sample_dataset(ps.SVMJoint(2.0, 0.4, [1.0, 1.0]), 20, seed=0)
MODELS = {"joint": {"h": ps.Gaussian(), "offset": 0}, "conditional": {}}
CODINGS = {"signs": (-1, 1), "1/2": (1, 2), "boolean": (False, True), "text": ("well", "ill")}
"""The negative and the positive label. The positive text sorts first."""
DRAW_COUNT = 60
ONE_VARIABLE = {"var_names": ["tau"]}
DEFAULT = {}


@cache
def get_posterior(model, coding):
    negative, positive = CODINGS[coding]
    return ps.sample_posterior(
        X,
        np.where(SIGNS > 0, positive, negative),
        pos_label=positive,
        chains=2,
        draws=DRAW_COUNT,
        predictive_draws=DRAW_COUNT,
        seed=0,
        **MODELS[model],
    )


def build_pair(posterior):
    return {"all": posterior, "thinned": posterior.isel(draw=slice(None, None, 2))}


def get_weights(posterior, index):
    return posterior.posterior["w"].sel(feature=index, drop=True)


def add_probabilities(posterior):
    """Return a copy whose posterior group has each row's predicted probability."""
    copy = posterior.copy()
    mean = posterior.posterior_predictive["y"].rolling(draw=10, min_periods=1).mean()
    copy.posterior["p"] = mean
    return copy


def split_names(text):
    return text.split()


STATISTICS = {
    **dict.fromkeys(
        split_names(
            "convert_to_dataset convert_to_datatree ess eti extract "
            "get_log_likelihood hdi histogram iqr kde loo loo_expectations loo_influence "
            "loo_pit loo_resample loo_score mad mcse mean median metrics mode psense "
            "psense_summary qds rhat std summary text_loo_pit text_ppc_pit thin var"
        ),
        DEFAULT,
    ),
    "bayes_factor": {"var_names": ["omega"], "ref_vals": 0.5},
    "bayesian_r2": lambda p: az.bayesian_r2(add_probabilities(p), "p", None),
    "ci_in_rope": {"rope": (0.0, 1.0)},
    "compare": lambda p: az.compare(build_pair(p)),
    "dataset_to_dataarray": lambda p: az.dataset_to_dataarray(p.posterior.to_dataset()),
    "dataset_to_dataframe": lambda p: az.dataset_to_dataframe(p.posterior.to_dataset()),
    "diagnose": {"return_diagnostics": True, "show_diagnostics": False},
    "ecdf": lambda p: az.ecdf(p.posterior.to_dataset()),
    "explode_dataset_dims": lambda p: az.explode_dataset_dims(p.posterior.to_dataset(), "feature"),
    "hexbin": lambda p: az.hexbin(get_weights(p, 0), get_weights(p, 1)),
    "histogram2d": lambda p: az.histogram2d(get_weights(p, 0), get_weights(p, 1)),
    "kde2d": lambda p: az.kde2d(get_weights(p, 0), get_weights(p, 1)),
    "kl_divergence": lambda p: az.kl_divergence(
        *(p[group].to_dataset() for group in ("posterior", "prior")),
        num_samples=100,
        **ONE_VARIABLE,
    ),
    "loo_i": lambda p: az.loo_i(3, p),
    "loo_metrics": {"kind": "acc"},
    "loo_r2": {"var_name": "y", "n_simulations": 100},
    "loo_subsample": {"observations": 8},
    "references_to_dataset": lambda p: az.references_to_dataset(0, p.posterior.to_dataset()),
    "residual_r2": lambda p: az.residual_r2(add_probabilities(p), "p", "y"),
    "rhat_nested": {"superchain_ids": [0, 1]},
    "update_subsample": lambda p: az.update_subsample(az.loo_subsample(p, 8, pointwise=True), p, 4),
    "wasserstein": lambda p: az.wasserstein(
        *(p[group].to_dataset() for group in ("posterior", "prior")),
        num_samples=100,
        **ONE_VARIABLE,
    ),
    "weight_predictions": lambda p: az.weight_predictions([p, p], random_seed=0),
    "xarray_sel_iter": lambda p: list(az.xarray_sel_iter(p.posterior.to_dataset())),
    "xarray_var_iter": lambda p: list(az.xarray_var_iter(p.posterior.to_dataset())),
}
"""For each function, the arguments after the posterior, or a function that makes the call."""

PLOTS = {
    **dict.fromkeys(
        split_names(
            "plot_convergence_dist plot_loo_interval plot_loo_pava plot_loo_pit "
            "plot_ppc_dist plot_ppc_dist_pit plot_ppc_interval plot_ppc_pava plot_ppc_pit "
            "plot_ppc_rootogram plot_ppc_tstat plot_prior_posterior"
        ),
        DEFAULT,
    ),
    **dict.fromkeys(
        split_names(
            "plot_autocorr plot_dgof plot_dgof_dist plot_dist plot_ess plot_ess_evolution "
            "plot_forest plot_mcse plot_psense_dist plot_psense_quantities plot_rank "
            "plot_rank_dist plot_ridge plot_trace plot_trace_dist"
        ),
        ONE_VARIABLE,
    ),
    "add_bands": lambda p: az.add_bands(az.plot_dist(p, **ONE_VARIABLE), [(1, 2)]),
    "add_lines": lambda p: az.add_lines(az.plot_dist(p, **ONE_VARIABLE), 2),
    "combine_plots": {"plots": [(az.plot_dist, {}), (az.plot_trace, {})], **ONE_VARIABLE},
    "plot_bf": {"var_names": ["omega"], "ref_val": 0.5},
    "plot_compare": lambda p: az.plot_compare(ps.compare(build_pair(p))),
    "plot_khat": lambda p: az.plot_khat(az.loo(p, pointwise=True)),
    "plot_lm": lambda p: az.plot_lm(p.sel(feature=0), x="X"),
    "plot_pair": {"var_names": ["tau", "omega"]},
    "plot_pair_focus": {"focus_var": "omega", **ONE_VARIABLE},
    "plot_parallel": {"var_names": ["tau", "omega"]},
    "plot_ppc_pava_residuals": lambda p: az.plot_ppc_pava_residuals(
        p, x_var=p.constant_data["X"].sel(feature=0)
    ),
}

NOT_APPLICABLE = {
    "It takes no posterior": "citations clear_data_home dict_to_dataset from_cmdstanpy from_dict "
    "from_emcee generate_dims_coords get_data_home get_function list_datasets load_arviz_data "
    "make_attrs ndarray_to_dataarray",
    "It is tested with the conversion or the file format": "from_netcdf from_numpyro "
    "from_numpyro_svi",
    "It needs the energy of HMC or NUTS, so test_posterior.py calls it": "bfmi plot_energy",
    "It is deprecated": "xarray_to_ndarray",
    "It needs the optional package zarr": "from_zarr",
    "It needs survival times": "generate_survival_curves kaplan_meier plot_ppc_censored",
    "It needs a time series": "lfo_cv lfo_score",
    "It needs a multivariate normal or Student t likelihood": "log_lik_nonfactorized",
    "It needs an approximate posterior": "loo_approximate_posterior",
    "It needs the user's code for a refit or for unconstrained draws": "get_unconstrained_samples "
    "loo_kfold loo_moment_match reloo",
    "It needs the ranks of simulation-based calibration": "plot_ecdf_pit",
}


def call_function(name, posterior):
    entry = (STATISTICS | PLOTS)[name]
    return entry(posterior) if callable(entry) else getattr(az, name)(posterior, **entry)


def iter_numbers(result):
    """Yield the numeric arrays of any result."""
    if isinstance(result, xr.DataTree):
        result = [node.to_dataset() for node in result.subtree]
    elif dataclasses.is_dataclass(result):
        result = vars(result)
    if isinstance(result, dict | xr.Dataset | pd.DataFrame):
        result = [value for key, value in result.items() if key != "classes"]
    if isinstance(result, list | tuple):
        for item in result:
            yield from iter_numbers(item)
    elif (array := np.asarray(result)).dtype.kind in "biuf":
        yield array.astype(float).ravel()
    elif array.dtype == object and array.ndim:
        yield from iter_numbers(array.ravel().tolist())
    elif isinstance(result, str):
        yield np.frombuffer(result.encode(), np.uint8)


def test_every_public_function_is_called_or_excluded():
    functions = inspect.getmembers(az, lambda o: inspect.isfunction(o) or isinstance(o, partial))
    listed = [*STATISTICS, *PLOTS, *split_names(" ".join(NOT_APPLICABLE.values()))]
    assert sorted(listed) == [name for name, _ in functions if not name.startswith("_")]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", STATISTICS)
def test_statistic_does_not_depend_on_the_label_coding(name, model, capsys):
    def collect_numbers(coding):
        result = call_function(name, get_posterior(model, coding))
        return np.concatenate(list(iter_numbers([result, capsys.readouterr().out])))

    expected, *others = map(collect_numbers, CODINGS)
    assert np.isfinite(expected).any()
    for actual in others:
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("model", MODELS)
def test_all_groups_are_equal_under_every_coding(model):
    expected, *others = (get_posterior(model, coding).copy() for coding in CODINGS)
    for posterior in (expected, *others):
        del posterior.constant_data["classes"]
        xr.testing.assert_equal(posterior, expected)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", PLOTS)
def test_plot_is_drawn(name, model):
    # The groups are equal under every coding, so the plots take the codings in turn.
    coding = list(CODINGS)[list(PLOTS).index(name) % len(CODINGS)]
    collection = call_function(name, get_posterior(model, coding))
    assert any(ax.has_data() for ax in collection.viz["figure"].item().axes)
    plt.close("all")


@pytest.mark.parametrize("model", MODELS)
def test_leave_one_out_accuracy_matches_importance_weighting(model):
    posterior = get_posterior(model, "1/2")
    weights = np.exp(-posterior.log_likelihood["y"])
    predicted = posterior.posterior_predictive["y"].weighted(weights).mean(["chain", "draw"])
    expected = np.mean((predicted.values > 0.5) == (SIGNS > 0))
    assert az.loo_metrics(posterior, kind="acc").mean == pytest.approx(expected, abs=0.051)


@pytest.mark.parametrize("model", MODELS)
def test_labels_and_attributes_follow_the_schema(model):
    posterior = get_posterior(model, "text")
    np.testing.assert_array_equal(posterior.observed_data["y"], SIGNS > 0)
    assert posterior.constant_data["classes"].values.tolist() == ["well", "ill"]
    assert posterior.posterior["class_prior"].attrs["class"] == "ill"
    for node in posterior.subtree:
        assert az.make_attrs(inference_library=ps).keys() <= node.attrs.keys()
