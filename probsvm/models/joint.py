"""The joint density of eq. 4 as a NumPyro distribution."""

from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import BernoulliLogits, Distribution, biject_to, constraints

from probsvm.models import integrals, links
from probsvm.models.base_density import BaseDensity
from probsvm.models.moments import Moments, compute_moments
from probsvm.models.packing import LabeledVector, to_signs, unpack
from probsvm.models.projections import ProjectionDistribution
from probsvm.models.radial_densities import Gaussian
from probsvm.models.tracing import is_concrete, to_jax_floats
from probsvm.utils.dask_input import reject_dask
from probsvm.utils.validation import validate_finite, validate_fraction, validate_positive

_STANDARD_NORMAL = Gaussian()
_PARAMETER_RANGES = {"tau": (validate_positive, 0, np.inf), "omega": (validate_fraction, 0, 1)}
"""The validator and the open interval of each parameter that has a bound."""


class Proposal(NamedTuple):
    """The scalars of one draw at unit scale. A label of 0 marks a rejected proposal."""

    projection: Array
    orthogonal_norm: Array
    label: Array


class SVMJoint(Distribution):
    """p(x, y) = Z · exp(−ωʸ ℓ(y f(x))) · h(x), with the score f(x) = τ⟨u, x⟩ + b.

    ℓ is the hinge loss, ω⁺ = ω and ω⁻ = 1 − ω. A value is one array (..., n + 1) with the ±1
    label last: see `pack` and `unpack`. All parameters broadcast, those of h included.

    Parameters
    ----------
    tau : float or array_like of shape (...)
        The reciprocal of the margin; positive.
    omega : float or array_like of shape (...)
        The cost factor of the positive class, in (0, 1).
    u : array_like of shape (..., n)
        The direction. The constructor normalizes it.
    h : RadialDensity or Elliptical
        The base density; `Gaussian()` by default.
    offset : float or array_like of shape (...)
        b. The paper's model has b = 0.
    validate_args : bool, optional
        Whether an invalid concrete parameter or label raises ValueError; by default, NumPyro's
        setting. If it is False or the value is traced, `log_prob` is NaN for an invalid parameter
        and −inf for an invalid label.

    Attributes
    ----------
    w : jax.Array of shape (..., n)
        The weights τu.
    log_normalizer, class_prior, bayes_error : jax.Array of shape (...)
        log Z, p(y = +1), and the error rate of `predict`.
    mean, variance : jax.Array of shape (..., n + 1)
        Of each feature, then of the ±1 label, to about four digits. Where the tails of h are too
        heavy, a mean is NaN and a variance is infinite.

    Examples
    --------
    >>> import jax
    >>> joint = ps.SVMJoint(tau=2.0, omega=0.5, u=[3.0, 4.0])
    >>> X, y = ps.unpack(joint.sample(jax.random.key(0), (5,)))
    >>> joint.predict_proba(X).shape
    (5, 2)
    >>> print(joint.class_prior, joint.predict([[1.0, 1.0], [-1.0, 0.0]]))
    0.5 [ 1 -1]
    """

    arg_constraints = {  # noqa: RUF012 (NumPyro's own declaration)
        "tau": constraints.positive,
        "omega": constraints.open_interval(0.0, 1.0),
        "u": constraints.real_vector,
        "offset": constraints.real,
    }
    support = LabeledVector()
    pytree_data_fields = ("w", "omega", "offset", "h")
    _validate_args: bool

    def __init__(
        self,
        tau: ArrayLike,
        omega: ArrayLike,
        u: ArrayLike,
        h: BaseDensity = _STANDARD_NORMAL,
        offset: ArrayLike = 0.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self._validate_args = self._validate_args if validate_args is None else validate_args
        tau, u = self._convert_parameter("tau", tau), self._convert_vector("u", u)
        if self._validate_args and is_concrete(u) and not np.asarray(u).any(axis=-1).all():
            raise ValueError("u must be a direction, but it is 0.")
        norm = jnp.where(jnp.any(u != 0, axis=-1), compute_norm(u), jnp.nan)
        self._set_parameters(tau[..., None] * u / norm[..., None], omega, h, offset)

    @classmethod
    def from_weights(
        cls,
        w: ArrayLike,
        omega: ArrayLike,
        h: BaseDensity = _STANDARD_NORMAL,
        offset: ArrayLike = 0.0,
        *,
        validate_args: bool | None = None,
    ) -> Self:
        """Return the distribution with τu = `w` (..., n). Gradients stay finite at w = 0."""
        joint = cls.__new__(cls)
        joint._validate_args = joint._validate_args if validate_args is None else validate_args
        joint._set_parameters(joint._convert_vector("w", w), omega, h, offset)
        return joint

    def _set_parameters(
        self, w: Array, omega: ArrayLike, h: BaseDensity, offset: ArrayLike
    ) -> None:
        self.omega = self._convert_parameter("omega", omega)
        self.offset = self._convert_parameter("offset", offset)
        validate_base_density(h, w.shape[-1])
        self.w, self.h = w, h
        shapes = (w.shape[:-1], self.omega.shape, self.offset.shape, h.batch_shape)
        # NumPyro would validate the parameters again, after they are rounded to float32.
        is_validating = self._validate_args
        super().__init__(np.broadcast_shapes(*shapes), (self.dim + 1,), validate_args=False)
        self._validate_args = is_validating

    def _convert_parameter(self, name: str, value: ArrayLike) -> Array:
        """Return `value` as a JAX array. An invalid element raises or, failing that, is NaN."""
        validate, lower, upper = _PARAMETER_RANGES.get(name, (validate_finite, -np.inf, np.inf))
        if self._validate_args and is_concrete(value):
            validate(name, value)
            return to_jax_floats(value)
        array = to_jax_floats(value)
        return jnp.where((array > lower) & (array < upper), array, jnp.nan)

    def _convert_vector(self, name: str, value: ArrayLike) -> Array:
        vector = self._convert_parameter(name, value)
        if vector.ndim == 0 or vector.shape[-1] == 0:
            raise ValueError(f"{name} must have shape (..., n), such as [1.0] for one feature.")
        return vector

    def __repr__(self) -> str:
        # After a JAX transformation, the leaves can have extra axes or be placeholders.
        leaves = (self.w, self.omega, self.offset)
        ranks = [leaf.ndim for leaf in leaves if isinstance(leaf, Array | np.ndarray)]
        if self.batch_shape or ranks != [1, 0, 0] or not is_concrete(self):
            return f"SVMJoint(batch_shape={self.batch_shape}, dim={self.event_shape[0] - 1})"
        with jax.ensure_compile_time_eval():
            tau, u = self.tau, np.asarray(self.u)
        u_text = np.array2string(u, precision=3, threshold=6, separator=", ")
        return (
            f"SVMJoint(tau={tau:.4g}, omega={self.omega:.4g}, u={u_text}, h={self.h!r}, "
            f"offset={self.offset:.4g})"
        )

    @property
    def tau(self) -> Array:
        return compute_norm(self.w)

    @property
    def u(self) -> Array:
        return _compute_direction(self.w)

    @property
    def dim(self) -> int:
        """n, the number of features."""
        return self.w.shape[-1]

    @property
    def log_normalizer(self) -> Array:
        """log Z (eq. 7)."""
        return integrals.compute_log_normalizer(*self._get_integral_arguments())

    @property
    def class_prior(self) -> Array:
        """p(y = +1) = I⁺ / (I⁺ + I⁻) (eq. 8)."""
        return jax.nn.sigmoid(integrals.compute_prior_log_odds(*self._get_integral_arguments()))

    @property
    def bayes_error(self) -> Array:
        """The probability that `predict` misclassifies a draw from this distribution."""
        return jnp.exp(integrals.compute_log_bayes_error(*self._get_integral_arguments()))

    @property
    def mean(self) -> Array:
        axial_mean = self._compute_moments().axial_mean
        features = self.h.from_unit(axial_mean[..., None] * self._get_unit_direction())
        return self._append_label(features, 2 * self.class_prior - 1)

    @property
    def variance(self) -> Array:
        _, axial, orthogonal = (moment[..., None] for moment in self._compute_moments())
        factor = to_jax_floats(self.h.get_affine_map(self.dim)[1])
        factor *= to_jax_floats(self.h.radial.length_scale)[..., None, None]
        axial_squares = jnp.einsum("...ij,...j->...i", factor, self._get_unit_direction()) ** 2
        features = orthogonal * (factor**2).sum(axis=-1) + (axial - orthogonal) * axial_squares
        features, prior = jnp.where(jnp.isinf(axial), jnp.inf, features), self.class_prior
        return self._append_label(features, 4 * prior * (1 - prior))

    def score(self, X: ArrayLike) -> Array:
        """Return f(x) = τ⟨u, x⟩ + b for X of shape (..., n)."""
        return jnp.einsum("...i,...i->...", self._validate_features(X), self.w) + self.offset

    def log_odds(self, X: ArrayLike) -> Array:
        """Return log p(y = +1 | x) − log p(y = −1 | x) (eq. 11)."""
        return links.compute_log_odds(self.score(X), self.omega)

    def conditional(self, X: ArrayLike) -> BernoulliLogits:
        """Return p(y | x) (eq. 10) as a Bernoulli distribution, where 1 is the positive class."""
        return BernoulliLogits(self.log_odds(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return p(y = −1 | x) and p(y = +1 | x) on a last axis."""
        log_odds = self.log_odds(X)
        return jax.nn.sigmoid(jnp.stack([-log_odds, log_odds], axis=-1))

    def predict(self, X: ArrayLike) -> Array:
        """Apply the Bayes rule (eq. 12): +1 where f(x) ≥ 2ω − 1, and −1 elsewhere."""
        return jnp.where(self.score(X) >= 2 * self.omega - 1, 1, -1)

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> Array:
        """Return log p(x, y) (eq. 4). Without validation, a label other than ±1 gives −inf."""
        reject_dask(value)
        is_validating = self._validate_args and is_concrete(value)
        if is_validating and not np.isin(np.asarray(value)[..., -1], (-1, 1)).all():
            raise ValueError("value must end in a label of −1 or +1. Build it with pack(X, y).")
        X, y = unpack(to_jax_floats(value))
        loss = links.compute_weighted_hinge(self.score(X), y, self.omega)
        log_density = self.h.compute_log_density(X) - loss + self.log_normalizer
        return jnp.where(jnp.abs(y) == 1, log_density, -jnp.inf)

    def log_marginal(self, X: ArrayLike) -> Array:
        """Return log p(x), the sum of eq. 4 over both labels."""
        X = self._validate_features(X)
        log_tilt = jnp.logaddexp(*self._compute_log_tilts(self.score(X)))
        return log_tilt + self.h.compute_log_density(X) + self.log_normalizer

    def log_class_conditional(self, X: ArrayLike, y: ArrayLike) -> Array:
        """Return log p(x | y) = −ωʸ ℓ(y f(x)) + log h(x) − log Iʸ, for labels as in `pack`."""
        X, signs = self._validate_features(X), to_signs(y)
        log_integrals = integrals.compute_log_integrals(*self._get_integral_arguments())
        loss = links.compute_weighted_hinge(self.score(X), signs, self.omega)
        return self.h.compute_log_density(X) - loss - jnp.where(signs > 0, *log_integrals)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw exact samples. Rejection sampling needs only scalars, so each x is built once."""
        return self._draw_values(key, tuple(sample_shape) + self.batch_shape)

    @partial(jax.jit, static_argnums=2)
    def _draw_values(self, key: Array, shape: tuple[int, ...]) -> Array:
        noise_key, proposal_key = jax.random.split(key)
        # Neither the draw nor a loop of unknown length is differentiable in the parameters.
        joint = jax.lax.stop_gradient(self)

        def redraw_rejected(state: tuple[Array, Proposal]) -> tuple[Array, Proposal]:
            attempt, old = state
            new = joint.draw_proposal(jax.random.fold_in(proposal_key, attempt), shape)
            return attempt + 1, jax.tree.map(partial(jnp.where, old.label == 0), new, old)

        start = (jnp.array(0), Proposal(*[jnp.zeros(shape)] * 3))
        _, accepted = jax.lax.while_loop(lambda s: jnp.any(s[1].label == 0), redraw_rejected, start)
        X = joint.build_features(accepted, jax.random.normal(noise_key, (*shape, self.dim)))
        return jnp.concatenate([X, accepted.label[..., None]], axis=-1)

    def draw_proposal(self, key: Array, shape: tuple[int, ...]) -> Proposal:
        """Run one round of rejection sampling from h. The acceptance rate exceeds ½."""
        point_key, label_key = jax.random.split(key)
        _, tau, omega, offset = self._get_integral_arguments()
        projection, orthogonal_norm = self.h.radial.draw_components(point_key, shape, self.dim)
        positive, negative = map(jnp.exp, self._compute_log_tilts(tau * projection + offset))
        # The sum of the two tilts has its maximum on the margin.
        max_total, total = 1 + jnp.exp(-2 * jnp.minimum(omega, 1 - omega)), positive + negative
        level = max_total * jax.random.uniform(label_key, shape)
        # A NaN parameter gives the label NaN, which ends the rejection loop.
        conditions = [level < positive, level < total, level >= total]
        label = jnp.select(conditions, [1.0, -1.0, 0.0], jnp.nan)
        return Proposal(projection, orthogonal_norm, label)

    def build_features(self, proposal: Proposal, noise: Array) -> Array:
        """Return the features of accepted proposals, given standard normal `noise` (..., n)."""
        axis = self._get_unit_direction()
        noise = noise - jnp.sum(noise * axis, axis=-1, keepdims=True) * axis
        orthogonal = self.h.radial.scale_orthogonal_noise(noise, proposal.orthogonal_norm)
        return self.h.from_unit(proposal.projection[..., None] * axis + orthogonal)

    def _get_integral_arguments(self) -> tuple[ProjectionDistribution, Array, Array, Array]:
        """Return (projection, tau, omega, offset) of the equivalent model at unit scale."""
        w, offset = self.h.to_unit_score(self.w, self.offset)
        return self.h.radial.get_projection(self.dim), compute_norm(w), self.omega, offset

    def _compute_moments(self) -> Moments:
        return compute_moments(*self._get_integral_arguments(), self.h.radial.tail_exponent)

    def _get_unit_direction(self) -> Array:
        """Return u of the equivalent model at unit scale."""
        return _compute_direction(self.h.to_unit_score(self.w, self.offset)[0])

    def _append_label(self, features: Array, label: Array) -> Array:
        return jnp.zeros(self.shape()).at[..., :-1].set(features).at[..., -1].set(label)

    def _compute_log_tilts(self, score: Array) -> list[Array]:
        """Return −ωʸ ℓ(y f) for y = +1 and y = −1."""
        return [-links.compute_weighted_hinge(score, sign, self.omega) for sign in (1, -1)]

    def _validate_features(self, X: ArrayLike) -> Array:
        X = to_jax_floats(X)
        if X.shape[-1:] != (self.dim,):
            raise ValueError(
                f"Expected rows of {self.dim} features, but got features of shape {X.shape}. "
                f"A value for log_prob has {self.dim + 1} entries: build it with pack(X, y)."
            )
        return X


@biject_to.register(LabeledVector)
def _raise_for_latent_site(constraint: LabeledVector) -> NoReturn:
    """NumPyro's NUTS and automatic guides ask for this bijection for each unobserved value."""
    raise NotImplementedError(
        "A value of SVMJoint has a discrete label, so NUTS and SVI cannot infer it: a site needs "
        "obs=, and cannot take obs_mask. Sum missing labels out, and sample missing features:\n"
        "    numpyro.factor('unlabeled', joint.log_marginal(X_unlabeled).sum())\n"
        "    missing = numpyro.sample('missing', Normal(0, 1).expand([count]).mask(False))\n"
        "    X = jnp.asarray(X).at[np.isnan(X)].set(missing)\n"
        "    numpyro.sample('xy', joint, obs=pack(X, y))"
    )


def validate_base_density(h: Any, dim: int) -> None:
    """Raise unless `h` is an integrable base density of `dim` features."""
    if not isinstance(h, BaseDensity):
        raise TypeError(f"h must be a base density such as Gaussian(), but got {h!r}.")
    h.validate_dim(dim)


@jax.jit
def compute_norm(vector: Array) -> Array:
    """Return the norm over the last axis. At 0 it returns 1e-12, with a gradient of 0."""
    scale = jax.lax.stop_gradient(jnp.abs(vector).max(axis=-1))
    is_zero = scale == 0
    squared_norm = ((vector / jnp.where(is_zero, 1, scale)[..., None]) ** 2).sum(axis=-1)
    return jnp.where(is_zero, 1e-12, scale) * jnp.sqrt(jnp.where(is_zero, 1, squared_norm))


def _compute_direction(vector: Array) -> Array:
    """Return the unit vector along `vector`, or the first coordinate axis where it is 0."""
    first_axis = jnp.arange(vector.shape[-1]) == 0
    is_zero = jnp.all(vector == 0, axis=-1, keepdims=True)
    return jnp.where(is_zero, first_axis, vector / compute_norm(vector)[..., None])
