import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoNormal
from scipy import stats

import probsvm as ps
from tests.densities import RADIAL

KEY = jax.random.key(0)
LOC, TRIL = np.array([0.3, -0.2]), np.array([[1.0, 0.0], [0.5, 0.6]])
DENSITIES = {name: case[0] for name, case in RADIAL.items()} | {
    "elliptical gaussian": ps.Elliptical(ps.Gaussian(), LOC, TRIL),
    "elliptical ball": ps.Elliptical(ps.Ball(2.0), LOC, TRIL),
}


def build_joint(h=DENSITIES["gaussian"]):
    return ps.SVMJoint(2.0, 0.3, [0.6, 0.8], h, offset=-0.5)


@pytest.mark.parametrize("name", DENSITIES)
def test_sampler_and_summaries_match_density(name):
    # The plane is divided into 10 × 10 cells, each summed on a fine grid of x = 1.5 tan(angle).
    angles = (np.arange(1000) + 0.5) / 1000 * np.pi - np.pi / 2
    axis, width = 1.5 * np.tan(angles), 1.5 / np.cos(angles) ** 2 * np.pi / 1000
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)

    @jax.jit
    def evaluate(joint, grid):
        labels = jnp.array([-1, 1])[:, None, None] * jnp.ones(grid.shape[:2])
        density = jnp.exp(joint.log_prob(ps.pack(jnp.stack([grid, grid]), labels)))
        return density, joint.sample(KEY, (40_000,)), joint.class_prior, joint.bayes_error

    density, draws, prior, error = map(np.asarray, evaluate(build_joint(DENSITIES[name]), grid))
    mass = density * np.outer(width, width)
    assert mass.sum() == pytest.approx(1, abs=5e-4)
    assert mass[1].sum() == pytest.approx(prior, abs=5e-4)
    assert mass.min(axis=0).sum() == pytest.approx(error, abs=5e-4)

    cells = 1.5 * np.tan(np.linspace(-np.pi / 2, np.pi / 2, 11))
    observed = np.histogramdd(draws[:, [2, 0, 1]], [[-2, 0, 2], cells, cells])[0]
    expected = mass.reshape(2, 10, 100, 10, 100).sum(axis=(2, 4)) * len(draws)
    is_populated = expected > 10
    assert observed[expected == 0].sum() <= 2
    chi_square = np.sum((observed - expected)[is_populated] ** 2 / expected[is_populated])
    assert stats.chi2.sf(chi_square, is_populated.sum() - 1) > 1e-3


@pytest.mark.parametrize(
    ("h", "dim", "radius"),
    [
        (ps.Ball(2.0), 1, stats.uniform(0, 2)),
        (ps.Ball(2.0), 50, stats.powerlaw(50, scale=2)),
        (RADIAL["exponential"][0], 1000, stats.gamma(1000, scale=0.5)),
    ],
)
def test_samples_match_naive_rejection_sampler_in_other_dimensions(h, dim, radius):
    rng = np.random.default_rng(0)
    r = radius.rvs(20_000, random_state=rng)
    first = rng.normal(size=len(r))
    t = r * first / np.sqrt(first**2 + (rng.chisquare(dim - 1, len(r)) if dim > 1 else 0))
    tau, y = 2 / t.std(), rng.choice([-1, 1], len(r))
    accepted = rng.random(len(r)) < np.exp(
        -np.where(y > 0, 0.8, 0.2) * np.maximum(0, 1 - y * tau * t)
    )

    X, labels = ps.sample_dataset(ps.SVMJoint(tau, 0.8, np.ones(dim), h), 4000, seed=0)
    assert stats.ks_2samp(labels * X.sum(axis=1) / np.sqrt(dim), (y * t)[accepted]).pvalue > 1e-3
    assert stats.ks_2samp(np.linalg.norm(X, axis=1), r[accepted]).pvalue > 1e-3


def test_marginal_and_conditionals_match_joint_and_eq_11():
    joint = build_joint()
    X = np.random.default_rng(0).normal(size=(50, 2))
    f = X @ [1.2, 1.6] - 0.5
    eq_11 = np.select([f < -1, f > 1], [(f - 1) * 0.3, (f + 1) * 0.7], f + 1 - 0.6)
    log_joint = np.stack([joint.log_prob(ps.pack(X, np.full(50, y))) for y in (-1, 1)], axis=1)
    marginal = np.logaddexp(*log_joint.T)

    tolerances = {"rtol": 1e-5, "atol": 1e-5}
    np.testing.assert_allclose(joint.log_odds(X), eq_11, **tolerances)
    np.testing.assert_allclose(joint.log_marginal(X), marginal, **tolerances)
    np.testing.assert_allclose(
        joint.predict_proba(X), np.exp(log_joint - marginal[:, None]), **tolerances
    )
    np.testing.assert_allclose(
        joint.conditional(X).log_prob(1), log_joint[:, 1] - marginal, **tolerances
    )
    np.testing.assert_allclose(
        joint.log_class_conditional(X, 1), log_joint[:, 1] - np.log(joint.class_prior), **tolerances
    )
    np.testing.assert_array_equal(joint.predict(X), np.sign(eq_11))


def test_batching_jit_vmap_expand_and_mask_match_eager_values():
    tau, scale = np.array([[0.5], [2.0], [4.0]]), np.array([0.8, 1.5])
    batch = ps.SVMJoint(tau, 0.3, [0.6, 0.8], ps.Gaussian(scale), -0.5)
    assert (batch.batch_shape, batch.event_shape) == ((3, 2), (3,))
    assert jax.jit(lambda d: d.sample(KEY, (4,)))(batch).shape == (4, 3, 2, 3)

    value = jnp.array([0.2, -0.7, 1.0])
    expected = pytest.approx(float(build_joint().log_prob(value)), rel=1e-5)
    assert jax.jit(lambda d: d.log_prob(value))(batch)[1, 0] == expected

    def evaluate(tau):
        joint = ps.SVMJoint(tau, 0.3, [0.6, 0.8], ps.Gaussian(0.8), -0.5)
        return joint.log_prob(value), joint.sample(KEY)

    log_probs, draws = jax.jit(jax.vmap(evaluate))(tau[:, 0])
    assert log_probs[1] == expected
    np.testing.assert_allclose(draws[1], jax.jit(evaluate)(2.0)[1], rtol=1e-5)

    masked = build_joint().expand([2]).mask(jnp.array([True, False]))
    unmasked_value, masked_value = jax.jit(masked.log_prob)(
        jnp.stack([value, jnp.full(3, jnp.nan)])
    )
    assert (unmasked_value, masked_value) == (expected, 0)


@pytest.mark.parametrize("dim", [1, 3])
def test_gradient_at_zero_weights_equals_omega_times_x(dim):
    value = ps.pack(np.ones(dim), 1)
    gradient = jax.jit(jax.grad(lambda w: ps.SVMJoint.from_weights(w, 0.3).log_prob(value)))
    np.testing.assert_allclose(gradient(jnp.zeros(dim)), 0.3, rtol=1e-5)


def test_nuts_and_svi_recover_weights_of_hierarchical_model():
    def model(value=None):
        shared = numpyro.sample("shared", dist.Normal(0, 3).expand([2]).to_event(1))
        with numpyro.plate("group", 3):
            w = numpyro.sample("w", dist.Normal(shared, 0.5).to_event(1))
            with numpyro.plate("row", 200):
                numpyro.sample("value", ps.SVMJoint.from_weights(w, 0.4), obs=value)

    true_w = jnp.array([[2.0, -1.0], [2.5, -0.5], [1.5, -1.5]])
    value = Predictive(model, {"w": true_w[None]})(KEY)["value"][0]
    assert value.shape == (200, 3, 3)

    start = init_to_value(values={"w": jnp.zeros((3, 2))})
    mcmc = MCMC(NUTS(model, init_strategy=start), num_warmup=200, num_samples=300, progress_bar=0)
    mcmc.run(KEY, value)
    w = mcmc.get_samples()["w"]
    assert np.all(np.abs(w.mean(axis=0) - true_w) < 4 * w.std(axis=0))

    guide = AutoNormal(model)
    svi = SVI(model, guide, numpyro.optim.Adam(0.02), Trace_ELBO())
    fitted = guide.median(svi.run(KEY, 1500, value, progress_bar=False).params)["w"]
    assert np.all(np.abs(fitted - w.mean(axis=0)) < w.std(axis=0))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ps.SVMJoint(0.0, 0.5, [1.0]), "tau must be positive"),
        (lambda: ps.SVMJoint(1.0, 1.0, [1.0]), "omega must lie strictly between"),
        (lambda: ps.SVMJoint(1.0, 0.5, [0.0, 0.0]), "u must be a direction"),
        (lambda: ps.SVMJoint(1.0, 0.5, 1.0), "u must have shape"),
        (lambda: ps.SVMJoint(1.0, 0.5, [1.0], offset=np.nan), "offset must be finite"),
        (lambda: ps.SVMJoint(1.0, 0.5, [1.0], DENSITIES["elliptical ball"]), "h has 2 features"),
        (lambda: build_joint(ps.Gaussian(None)), "can only be fitted"),
        (lambda: build_joint().log_prob(np.array([1.0, 1.0, 0.0])), "label of −1 or \\+1"),
        (lambda: build_joint().log_odds(np.ones((4, 3))), "rows of 2 features"),
        (lambda: ps.Ball(-1), "radius must be positive"),
        (lambda: ps.StudentT(0), "df must be"),
    ],
)
def test_invalid_argument_raises_value_error(build, message):
    with pytest.raises(ValueError, match=message):
        build()


VALID_PARAMETERS = {"tau": 2.0, "omega": 0.3, "u": np.array([0.6, 0.8]), "offset": -0.5}
INVALID_PARAMETERS = [
    {"omega": 1.5},
    {"omega": 0.0},
    {"tau": -1.0},
    {"u": np.zeros(2)},
    {"offset": np.inf},
]


@pytest.mark.parametrize("invalid", INVALID_PARAMETERS)
def test_invalid_parameter_gives_nan_if_traced_or_not_validated(invalid):
    def evaluate(parameters, **options):
        joint = ps.SVMJoint(**parameters, **options)
        return jnp.stack([joint.log_prob(jnp.array([0.2, -0.7, 1.0])), joint.class_prior])

    parameters = VALID_PARAMETERS | invalid
    assert np.isnan(jax.jit(evaluate)(parameters)).all()
    assert np.isnan(evaluate(parameters, validate_args=False)).all()
    with numpyro.validation_enabled(False):
        assert np.isnan(evaluate(parameters)).all()
        with pytest.raises(ValueError, match="must"):
            evaluate(parameters, validate_args=True)
    with pytest.raises(ValueError, match="got invalid"):
        ps.SVMJoint(**parameters, validate_args=False).validate_args()


def test_negative_traced_scale_gives_nan():
    assert np.isnan(jax.jit(lambda scale: build_joint(ps.Gaussian(scale)).class_prior)(-1.0))


def test_without_validation_an_invalid_label_has_zero_density():
    joint = ps.SVMJoint.from_weights([1.2, 1.6], 0.3, ps.Gaussian(0.8), -0.5, validate_args=False)
    valid, invalid = joint.log_prob(np.array([[0.2, -0.7, 1.0], [0.2, -0.7, 0.0]]))
    np.testing.assert_allclose(valid, build_joint().log_prob(np.array([0.2, -0.7, 1.0])), 1e-6)
    assert invalid == -np.inf


def test_repr_is_text_inside_and_after_jax_transformations():
    texts, constant = [], build_joint()

    def build(tau):
        joint = ps.SVMJoint(tau, 0.3, [0.6, 0.8])
        texts.extend([repr(constant), repr(joint)])
        return joint

    results = [jax.jit(jax.vmap(build))(jnp.ones(3)), jax.eval_shape(build, 1.0)]
    results.append(jax.tree.map(lambda _: 0, constant))
    assert (
        texts[0] == "SVMJoint(tau=2, omega=0.3, u=[0.6, 0.8], h=Gaussian(scale=0.8), offset=-0.5)"
    )
    assert {texts[1], *map(repr, results)} == {"SVMJoint(batch_shape=(), dim=2)"}


def test_h_given_as_string_raises_type_error():
    with pytest.raises(TypeError, match="h must be a base density"):
        build_joint("gaussian")
