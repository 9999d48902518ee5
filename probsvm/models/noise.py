"""The noise of support vector regression, as a NumPyro distribution."""

import jax
import jax.numpy as jnp
from jax.scipy import special
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from probsvm.models.tube import Tube


class EpsilonInsensitive(Distribution):
    """The distribution whose negative log density is the ε-insensitive loss, plus a constant.

    With e = max(0, |y − loc| − ε) / scale, the density is

        exp(−e) / (2ε + 2 scale),    or    exp(−e²/2) / (2ε + √(2π) scale)    if `quadratic`.

    At ε = 0 these are `Laplace(loc, scale)` and `Normal(loc, scale)`. Under a standard normal prior
    on w, the mode of the posterior is the SVR with C = 1 / scale, or C = 1 / (2 scale²).

    Parameters
    ----------
    loc : float or array_like
        The mean. It broadcasts against `scale` and `epsilon`.
    scale : float or array_like
        The scale of the tails; positive.
    epsilon : float or array_like
        The half-width of the interval on which the density is constant; nonnegative.
    quadratic : bool
        Whether the loss is squared.
    validate_args : bool, optional
        Whether NumPyro validates the parameters and the values.

    Examples
    --------
    >>> noise = ps.EpsilonInsensitive(loc=0.0, scale=0.5, epsilon=0.5)
    >>> print(noise.cdf(np.array([-0.5, 0.0, 0.5])))
    [0.25 0.5  0.75]
    """

    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real,
        "scale": constraints.positive,
        "epsilon": constraints.nonnegative,
    }
    support = constraints.real
    reparametrized_params = ["loc", "scale", "epsilon"]  # noqa: RUF012
    pytree_aux_fields = ("quadratic",)

    def __init__(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        epsilon: ArrayLike = 0.0,
        *,
        quadratic: bool = False,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.epsilon = promote_shapes(loc, scale, epsilon)
        self.quadratic = quadratic
        batch_shape = jnp.broadcast_shapes(*map(jnp.shape, (loc, scale, epsilon)))
        super().__init__(batch_shape, validate_args=validate_args)

    def sample(self, key: jax.Array | None, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Draw exact samples, by inverting the distribution function."""
        if key is None:
            raise ValueError("sample needs a key, such as jax.random.key(0).")
        min_level = jnp.finfo(jnp.result_type(float)).eps
        return self.icdf(jax.random.uniform(key, self.shape(sample_shape), minval=min_level))

    @validate_sample
    def log_prob(self, value: ArrayLike) -> jax.Array:
        return self._tube.compute_log_density(jnp.subtract(value, self.loc), jnp)

    def cdf(self, value: ArrayLike) -> jax.Array:
        noise = jnp.subtract(value, self.loc)
        tail = self._tube.compute_survival(jnp.abs(noise), jnp, special)
        return jnp.where(noise < 0, tail, 1 - tail)

    def icdf(self, q: ArrayLike) -> jax.Array:
        q = jnp.asarray(q)
        distance = self._tube.compute_inverse_survival(jnp.where(q < 0.5, q, 1 - q), jnp, special)
        return self.loc + jnp.where(q < 0.5, -distance, distance)

    @property
    def mean(self) -> jax.Array:
        return jnp.broadcast_to(self.loc, self.batch_shape)

    @property
    def variance(self) -> jax.Array:
        return jnp.broadcast_to(self._tube.variance, self.batch_shape)

    @property
    def _tube(self) -> Tube:
        return Tube(self.scale, self.epsilon, self.quadratic)
