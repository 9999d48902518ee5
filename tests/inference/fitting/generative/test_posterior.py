import gc

import arviz as az
import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import stats
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer

import probsvm as ps
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.inference.results.posterior_layout import SAMPLE_DIMS
from probsvm.inference.samplers.convergence import warn_if_not_mixed
from tests.cases import make_binary_blobs
from tests.compilations import record_compilations

H = ps.Gaussian()


def draw_model_data(size, tau=2.0, h=H, dim=2, seed=0):
    return ps.sample_dataset(ps.SVMJoint(tau, 0.3, np.ones(dim), h), size, seed=seed)


NO_SIGNAL = draw_model_data(30, tau=0.05)
SIGNS = np.sign(draw_model_data(30)[0][:, 0])
SEPARABLE = draw_model_data(30)[0] + 0.2 * SIGNS[:, None], SIGNS


def sum_hinge_losses(X, y, w, omega):
    return np.maximum(0, 1 - y * (w @ X.T)) @ np.where(y > 0, omega, 1 - omega)


def assert_quantiles_match(draws, values, log_weights):
    """The draws have the quantiles of a weighted grid."""
    for level in (0.05, 0.5, 0.95):
        quantile = np.quantile(values, level, weights=softmax(log_weights), method="inverted_cdf")
        assert np.mean(draws < quantile) == pytest.approx(
            level, abs=0.1 * np.sqrt(level - level**2)
        )


@pytest.fixture(scope="module")
def frame():
    X, y = draw_model_data(600)
    return pd.DataFrame(X, columns=["left", "right"]), np.where(y > 0, "yes", "no")


@pytest.fixture(scope="module")
def posterior(frame):
    return ps.sample_posterior(*frame, h=H, offset=0, seed=0, predictive_draws=20)


@pytest.mark.parametrize(
    ("data", "sampler"),
    [
        pytest.param(NO_SIGNAL, "auto", id="no signal"),
        pytest.param(SEPARABLE, "auto", id="separable"),
        pytest.param(draw_model_data(1500), "auto", id="many rows"),
        pytest.param(draw_model_data(40, dim=1, tau=1.0), "nuts", id="one feature"),
    ],
)
def test_the_joint_posterior_matches_a_grid(data, sampler):
    X, y = data
    result = ps.sample_posterior(X, y, h=H, omega=0.3, sampler=sampler, draws=2000, seed=0)
    angles = np.linspace(-np.pi, np.pi, 720, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)]) if X.shape[1] == 2 else [[-1], [1]]
    tau = np.geomspace(*((1.3, 3) if len(y) > 100 else (1e-3, 1e3)), 300)
    log_z = -np.log(np.sum(ps.class_integrals(tau, 0.3, H), axis=0))
    log_density = np.array([-sum_hinge_losses(X, y, t * np.array(circle), 0.3) for t in tau])
    log_density += (len(y) * log_z + stats.norm(np.log(2), 1.25).logpdf(np.log(tau)))[:, None]

    assert_quantiles_match(
        result.posterior["tau"].values, tau.repeat(len(circle)), log_density.ravel()
    )
    last = np.outer(tau, np.array(circle)[:, -1]).ravel()
    assert_quantiles_match(result.posterior["w"].values[..., -1], last, log_density.ravel())


@pytest.mark.parametrize("data", [NO_SIGNAL, SEPARABLE], ids=["no signal", "separable"])
def test_nuts_does_not_diverge_on_weakly_identified_posteriors(data):
    result = ps.sample_posterior(*data, h=H, omega=0.3, sampler="nuts", seed=0)
    assert result.sample_stats.attrs["sampler"] == "nuts"
    assert not result.sample_stats["diverging"].any()
    assert (az.bfmi(result)["energy"] > 0.3).all()
    plt.close(az.plot_energy(result).viz["figure"].item())


def test_the_direction_at_a_given_tau_matches_a_grid():
    X, y = draw_model_data(100)
    result = ps.sample_posterior(X, y, tau=1.5, seed=0)
    angles = np.linspace(-np.pi, np.pi, 5000)
    w = 1.5 * np.column_stack([np.cos(angles), np.sin(angles)])
    draws = result.posterior["w"].values[..., 0]
    assert_quantiles_match(draws, w[:, 0], -sum_hinge_losses(X, y, w, 0.5))
    assert result.constant_data["tau"] == 1.5
    assert result.constant_data["class_prior"] == pytest.approx(0.5)
    assert az.summary(result, round_to="none")["r_hat"].notna().all()
    assert ps.posterior_intervals(result).loc["margin"].tolist() == [1 / 1.5] * 3


def test_conditional_posterior_matches_nuts_on_svm_model():
    X, y = make_binary_blobs(150, 50)
    X = X * [1000, 1] + [0, 50]
    result = ps.sample_posterior(X, y, seed=0)
    draws = result.posterior
    mcmc = MCMC(NUTS(ps.svm_model), num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    for name in ("tau", "offset"):
        assert_quantiles_match(
            draws[name].values, np.asarray(mcmc.get_samples()[name]), np.zeros(4000)
        )
    # The class prior is about as uncertain as a binomial proportion.
    assert draws["class_prior"].mean() == pytest.approx(0.25, abs=0.01)
    assert draws["class_prior"].std() == pytest.approx(np.sqrt(0.25 * 0.75 / 200), rel=0.2)
    converted = az.from_numpyro(mcmc, log_likelihood=True)
    assert list(converted.log_likelihood.data_vars) == ["y"]
    assert ps.loo(converted).elpd == pytest.approx(ps.loo(result).elpd, abs=0.5)
    pd.testing.assert_frame_equal(
        *(ps.predict_posterior(p, X[:5]) for p in (converted, result)), atol=0.03
    )


@pytest.mark.parametrize("h", [None, H])
def test_hmc_matches_the_independence_sampler(h):
    X, y = (values[: None if h else 3000] for values in draw_model_data(30_000, dim=4))
    expected = ps.sample_posterior(X, y, h=h, seed=0)
    with ps.use_options(ps.SamplerOptions(max_weight_ratio=0.1)):
        result = ps.sample_posterior(X, y, h=h, seed=0)
    assert expected.sample_stats.attrs["sampler"] == "independence"
    assert result.sample_stats.attrs["sampler"] == "hmc"
    for name in ("tau", "class_prior"):
        draws = expected.posterior[name].values.ravel()
        assert_quantiles_match(result.posterior[name].values, draws, np.zeros(4000))


def test_nuts_reports_divergences_only_at_the_bound_of_a_prior():
    X, y = draw_model_data(600)
    arguments = {"h": H, "omega": 0.3, "sampler": "nuts", "seed": 0}
    unbounded = ps.sample_posterior(X, y, **arguments, priors=ps.Priors(tau=dist.Uniform(0.1, 9.0)))
    assert not unbounded.sample_stats["diverging"].any()
    priors = ps.Priors(tau=dist.Uniform(0.1, float(unbounded.posterior["tau"].median())))
    with pytest.warns(ps.FitWarning, match="draws diverged"):
        bounded = ps.sample_posterior(X, y, **arguments, priors=priors)
    assert bounded.sample_stats["diverging"].any()


def test_hmc_rejects_moves_past_the_bound_of_a_prior():
    X, y = draw_model_data(600)
    arguments = {"h": H, "omega": 0.3, "seed": 0, "log_likelihood": False}
    unbounded = ps.sample_posterior(X, y, **arguments, priors=ps.Priors(tau=dist.Uniform(0.1, 9.0)))
    taus = unbounded.posterior["tau"].values.ravel()
    bound = float(np.quantile(taus, 0.7))
    with ps.use_options(ps.SamplerOptions(max_weight_ratio=0.1)):
        priors = ps.Priors(tau=dist.Uniform(0.1, bound))
        bounded = ps.sample_posterior(X, y, **arguments, priors=priors)
    assert bounded.sample_stats.attrs["sampler"] == "hmc"
    assert_quantiles_match(
        bounded.posterior["tau"].values, taus, np.where(taus < bound, 0, -np.inf)
    )


def test_hmc_mixes_with_60_features():
    # The mode is then far from the mean: proposals around it would have an efficiency of 0.01.
    result = ps.sample_posterior(*draw_model_data(5000, dim=60), h=H, log_likelihood=False, seed=0)
    assert result.sample_stats.attrs["sampler"] == "hmc"
    errors = (result.posterior["w"].mean(SAMPLE_DIMS) - 2 / 60**0.5) / result.posterior["w"].std(
        SAMPLE_DIMS
    )
    assert stats.chi2(60).ppf(0.005) < (errors**2).sum() < stats.chi2(60).ppf(0.995)


def test_weights_stay_in_the_span_of_the_rows():
    X, y = draw_model_data(500, tau=3.0)
    plan = np.random.default_rng(0).choice(["a", "b", "c"], 500)
    table = pd.DataFrame(X, index=np.arange(500) * 2).assign(constant=7.0, plan=plan)
    result = ps.sample_posterior(table, y, seed=0)
    assert list(result.log_likelihood["row"]) == list(table.index)
    draws, plain = result.posterior, ps.sample_posterior(X, y, seed=0).posterior
    assert draws["tau"].values.mean() == pytest.approx(plain["tau"].values.mean(), rel=0.05)
    assert draws["w"].sel(feature="plan=a").std() < 0.25

    ones = ps.sample_posterior(np.column_stack([X, np.ones(500)]), y, seed=0).posterior
    assert np.abs(ones["w"][..., 2]).max() < 1e-12

    features = PosteriorView(result).X.values
    model = numpyro.handlers.seed(ps.svm_model, 0)
    w = numpyro.handlers.trace(model).get_trace(features, y)["w"]["value"]
    assert w[3:] @ features[:, 3:].var(axis=0) == pytest.approx(0, abs=1e-5)
    assert w[2] == pytest.approx(0, abs=1e-6)


def test_conditional_bayes_error_is_the_mean_over_the_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_t(1.5, (3000, 2))
    probabilities = np.asarray(ps.SVMJoint(2.0, 0.5, [1, 1]).predict_proba(X))[:, 1]
    result = ps.sample_posterior(X, rng.random(3000) < probabilities, seed=0)
    errors, truth = (
        result.sample_stats["bayes_error"],
        np.minimum(probabilities, 1 - probabilities).mean(),
    )
    assert errors.quantile(0.01) < truth < errors.quantile(0.99)
    assert errors.std() < np.sqrt(truth * (1 - truth) / 3000)


def test_arviz_summarizes_plots_and_saves_the_posterior(posterior, frame, tmp_path):
    assert set(posterior.posterior.data_vars) == {
        "tau",
        "unit_tau",
        "omega",
        "class_prior",
        "u",
        "w",
    }
    assert posterior.posterior["w"].dims == ("chain", "draw", "feature")
    assert "w[right]" in az.summary(posterior).index
    az.plot_trace(posterior, var_names=["tau", "w"])
    plt.close("all")
    assert list(posterior.constant_data["classes"][posterior.observed_data["y"]]) == list(frame[1])
    posterior.to_netcdf(str(tmp_path / "posterior.nc"))
    loaded = az.from_netcdf(str(tmp_path / "posterior.nc"))
    pd.testing.assert_frame_equal(
        ps.predict_posterior(loaded, frame[0]), ps.predict_posterior(posterior, frame[0])
    )


@pytest.mark.parametrize(
    "arguments", [{"h": ps.Gaussian(None), "offset": None, "omega": 0.3}, {"h": H}, {}]
)
def test_pointwise_log_likelihood_matches_svm_joint(arguments):
    X, y = draw_model_data(600)
    result = ps.sample_posterior(X, y, seed=0, **arguments)
    assert not np.shares_memory(PosteriorView(result).X.values, X)
    values = {"omega": arguments.get("omega", 0.5), "offset": 0.0, "scale": 1.0}
    values |= {name: draws.values[2, 7] for name, draws in result.posterior.data_vars.items()}
    joint = ps.SVMJoint.from_weights(
        values["w"], values["omega"], ps.Gaussian(values["scale"]), values["offset"]
    )
    expected = joint.conditional(X).log_prob(y > 0)
    np.testing.assert_allclose(result.log_likelihood["y"][2, 7], expected, atol=2e-5)
    if arguments:
        np.testing.assert_allclose(result.log_marginal["X"][2, 7], joint.log_marginal(X), atol=2e-5)
        assert result.posterior["class_prior"][2, 7] == pytest.approx(
            float(joint.class_prior), rel=1e-5
        )


# Rows at the hinge's kink get a large Pareto k from ArviZ, although their weights barely vary.
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.filterwarnings("ignore:.* too influential")
def test_compare_matches_arviz_and_selects_the_true_model():
    truth = ps.StudentT(4)
    X, y = draw_model_data(500, h=truth)
    models = {
        "Gaussian": {"h": ps.Gaussian(None), "omega": 0.3},
        "wrong omega": {"h": truth, "omega": 0.8},
        "true": {"h": truth, "omega": 0.3},
    }
    result = {name: ps.sample_posterior(X, y, seed=0, **model) for name, model in models.items()}
    for tree in result.values():
        tree.log_likelihood["xy"] = tree.log_likelihood["y"] + tree.log_marginal["X"]
    expected, ranking = az.compare(result, var_name="xy", round_to="none"), ps.compare(result)
    assert list(ranking.index) == list(expected.index)
    assert ranking.index[0] == "true"
    columns = ["elpd", "se", "elpd_diff", "dse"]
    np.testing.assert_allclose(ranking[columns], expected[columns], rtol=2e-2)
    doubled = ps.sample_posterior(X, y, seed=0, sample_weight=np.full(500, 2), **models["true"])
    with pytest.raises(ValueError, match="same sample_weight"):
        ps.compare({"once": result["true"], "twice": doubled})


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_joint_and_conditional_posteriors_are_compared_by_their_labels(posterior, frame):
    both = {"joint": posterior, "conditional": ps.sample_posterior(*frame, seed=0)}
    with pytest.raises(ValueError, match="labels_only=True"):
        ps.compare(both)
    expected = az.compare(both, round_to="none")
    assert expected["elpd_diff"].min() > -5
    ranking = ps.compare(both, labels_only=True)
    np.testing.assert_allclose(ranking["elpd"], expected["elpd"], atol=0.1)


@pytest.mark.filterwarnings("ignore:.*Pareto k above")
def test_loo_matches_exact_refits_on_a_grid():
    X, y = draw_model_data(15, dim=1)
    result = ps.sample_posterior(X, y, h=H, omega=0.3, draws=2000, log_likelihood=False, seed=0)
    w = np.concatenate([-np.geomspace(1e-3, 1e3, 2000), np.geomspace(1e-3, 1e3, 2000)])[:, None]
    rows = np.array(ps.SVMJoint.from_weights(w[:, None], 0.3).log_prob(ps.pack(X, y)), float)
    total = rows.sum(axis=1, keepdims=True) + stats.norm(np.log(2), 1.25).logpdf(np.log(abs(w)))
    exact = np.log((softmax(total - rows, axis=0) * np.exp(rows)).sum(axis=0))
    assert np.median(np.abs(ps.loo(result).pointwise - exact)) < 0.01
    assert ps.loo(result).elpd == pytest.approx(exact.sum(), abs=0.3)


def test_loo_treats_weights_as_repeated_rows():
    X, y = draw_model_data(40)
    counts = np.random.default_rng(0).integers(1, 30, 40)
    weighted = ps.loo(ps.sample_posterior(X, y, omega=0.5, sample_weight=counts, seed=0))
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    repeated = ps.loo(ps.sample_posterior(X, y, omega=0.5, seed=0))
    assert weighted.elpd == pytest.approx(repeated.elpd, abs=0.3)
    assert weighted.se == pytest.approx(repeated.se, rel=0.02)


def test_predictions_average_the_draws(posterior, frame):
    rows = frame[0].iloc[5:9]
    joint = ps.SVMJoint.from_weights(
        posterior.posterior["w"].values.reshape(-1, 1, 2),
        posterior.posterior["omega"].values.reshape(-1, 1),
    )
    probabilities = np.asarray(joint.predict_proba(rows))[..., 1]
    table = ps.predict_posterior(posterior, rows[["right", "left"]], coverage=0.8)
    assert list(table.index) == [5, 6, 7, 8]
    np.testing.assert_allclose(table["probability"], probabilities.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(
        table[["lower", "upper"]].T, np.quantile(probabilities, [0.1, 0.9], axis=0), atol=1e-3
    )
    assert list(table["label"]) == ["yes" if p >= 0.5 else "no" for p in table["probability"]]

    intervals = ps.posterior_intervals(posterior, coverage=0.999)
    truth = [ps.class_prior(2, 0.3, H), 0.5, ps.bayes_error(2, 0.3, H), 2.0]
    assert list(intervals.index) == [
        "class prior of 'yes'",
        "margin",
        "Bayes error",
        "unit-free tau",
    ]
    assert np.all((intervals["lower"] < truth) & (truth < intervals["upper"]))


def test_predictive_groups_match_their_distributions(posterior, frame):
    simulated = posterior.predictions
    assert simulated["X"].shape == (4, 20, 600, 2)
    assert float((simulated["y"] == 1).mean()) == pytest.approx(
        float(posterior.posterior["class_prior"].mean()), abs=0.015
    )
    assert (
        stats.kstest(posterior.prior["tau"].values.ravel(), stats.lognorm(1.25, scale=2).cdf).pvalue
        > 1e-3
    )
    rates = [
        (posterior[group]["y"] == 1).mean("row").std()
        for group in ("prior_predictive", "posterior_predictive")
    ]
    assert rates[0] > 1.5 * rates[1]

    conditional = ps.sample_posterior(*frame, seed=0, predictive_draws=50)
    for tree in (posterior, conditional):
        for group in (
            "observed_data",
            "log_likelihood",
            "prior_predictive",
            "posterior_predictive",
        ):
            assert list(tree[group].data_vars) == ["y"]
        assert list(tree.prior.data_vars) == list(tree.posterior.data_vars)
        frequency = tree.posterior_predictive["y"].mean(SAMPLE_DIMS)
        probability = ps.predict_posterior(tree, frame[0])["probability"].values
        assert np.abs(frequency - probability).mean() < 0.05


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_new_data_of_the_same_shape_trigger_no_compilation(sampler):
    def draw_weights(seed):
        X, y = draw_model_data(12_000, seed=seed)
        return ps.sample_posterior(X, y, h=H, sampler=sampler, seed=seed).posterior["w"].values

    def count_live_arrays():
        gc.collect()
        return len(jax.live_arrays())

    first = draw_weights(0)
    arrays = count_live_arrays()
    with record_compilations() as compiled:
        others = [draw_weights(seed) for seed in range(10 if sampler == "auto" else 3)]
    assert compiled == []
    assert count_live_arrays() <= arrays
    np.testing.assert_array_equal(first, others[0])


def test_posterior_with_observed_rows_and_text_labels_is_readable(frame):
    result = ps.sample_posterior(*frame, seed=0)
    expected = ps.loo(result).elpd
    result.observed_data["y"] = result.observed_data["y"].copy(data=frame[1])
    result.observed_data["X"] = result.constant_data["X"]
    del result.constant_data["X"]
    assert ps.loo(result).elpd == expected


@pytest.mark.parametrize(
    "arguments", [{}, {"h": ps.Gaussian(None), "offset": None, "omega": 0.3}], ids=["eq. 10", "h"]
)
def test_log_prior_matches_scipy_up_to_a_constant(arguments):
    X, y = draw_model_data(600)
    X = X if arguments else X * [10, 1] + [0, 30]
    result = ps.sample_posterior(X, y, seed=0, **arguments)
    draws = {name: values.values[0] for name, values in result.posterior.data_vars.items()}
    if arguments:
        scale = np.sqrt(np.mean(X**2))
        expected = {
            "tau": stats.lognorm(1.25, scale=2 / scale).logpdf(draws["tau"]),
            "offset": stats.norm(0, 10).logpdf(draws["offset"]),
            "scale": stats.lognorm(2, scale=scale).logpdf(draws["scale"]),
            "u": 0,
        }
    else:
        expected = {
            "w": stats.multivariate_t(shape=np.diag(4.5 / X.var(axis=0)), df=2).logpdf(draws["w"]),
            "offset": stats.norm(0, 10).logpdf(draws["offset"] + draws["w"] @ X.mean(axis=0)),
            "omega": stats.beta(2, 2).logpdf(draws["omega"]),
        }
    assert set(result.log_prior.data_vars) == set(expected)
    for name, values in expected.items():
        assert np.ptp(result.log_prior[name].values[0] - values) < 1e-6, name


def test_unit_tau_ignores_the_units_and_notes_are_stored():
    X, y = draw_model_data(600)
    table = pd.DataFrame(X, columns=["left", "right"])
    table.loc[0, "left"] = 1000
    results = [ps.sample_posterior(table * [1, unit], y, seed=0) for unit in (1, 1e-3)]
    first, second = (ps.posterior_intervals(result)["median"] for result in results)
    assert first["margin"] > 100 * second["margin"]
    assert first["unit-free tau"] == pytest.approx(second["unit-free tau"], rel=0.02)
    assert "Outliers in columns 'left'" in results[0].attrs["notes"]
    scores = (
        results[0].constant_data["X"].values @ results[0].posterior["w"].mean(SAMPLE_DIMS).values
    )
    deviation = np.cov(scores, aweights=results[0].constant_data["influence"]) ** 0.5
    assert first["unit-free tau"] == pytest.approx(deviation, rel=0.2)


def test_poor_mixing_issues_one_warning():
    walks = np.random.default_rng(0).normal(size=(4, 500)).cumsum(axis=1)
    with pytest.warns(ps.FitWarning, match="diverged.*R-hat.*effective draws") as caught:
        warn_if_not_mixed({"tau": walks}, walks > 10)
    assert len(caught) == 1
    scales = np.array([[1], [1], [1], [5]])
    with pytest.warns(ps.FitWarning, match=r"R-hat 1\.2"):
        warn_if_not_mixed({"tau": np.diff(walks) * scales}, walks > np.inf)
    warn_if_not_mixed({"tau": np.diff(walks).reshape(1, -1)}, np.zeros((1, 1996), bool))
    with pytest.warns(ps.FitWarning, match="effective draws"):
        ps.sample_posterior(*draw_model_data(600), h=H, draws=20, seed=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"draws": 0}, "draws must be"),
        ({"sampler": "gibbs"}, "sampler must be"),
        ({"tau": 1.0, "offset": None}, "pass h"),
        ({"predictive_draws": 5000}, "at most 1000"),
        ({"draws": 10**7, "log_likelihood": True}, "probsvm.loo"),
        ({"priors": ps.Priors(scale=dist.HalfNormal())}, "not be used"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        ps.sample_posterior(*make_binary_blobs(20, 20), **arguments)


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_both_modes_match_a_grid_when_tau_is_too_large(sampler):
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(200, 2)) * [1, 0.3], rng.choice([-1, 1], 200)
    result = ps.sample_posterior(X, y, tau=2.0, sampler=sampler, seed=0).posterior["w"].values
    angles = np.linspace(-np.pi, np.pi, 5000)
    w = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    log_density = -sum_hinge_losses(X, y, w, 0.5)
    upper = softmax(log_density) @ (w[:, 1] > 0)
    assert 0.3 < upper < 0.7
    assert np.mean(result[..., 1] > 0) == pytest.approx(upper, abs=0.04)
    assert_quantiles_match(result[..., 0], w[:, 0], log_density)


def test_nullable_index_round_trips_through_netcdf(frame, tmp_path):
    X = frame[0].set_axis(pd.Index(range(5, 605), dtype="Int64"))
    ps.sample_posterior(X, frame[1], h=H, seed=0).to_netcdf(tmp_path / "p.nc")
    assert az.from_netcdf(tmp_path / "p.nc").observed_data["row"][0] == 5


def test_default_posterior_of_separable_data_learns_omega_and_mixes():
    posterior = ps.sample_posterior(*load_breast_cancer(return_X_y=True), seed=2, progress=False)
    assert posterior.posterior["omega"].shape == (4, 1000)
    assert az.ess(posterior, var_names=["omega"])["omega"] > 600
