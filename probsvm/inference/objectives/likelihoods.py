"""The three likelihoods of the generative model, each with its defaults and default priors.

To learn τ one must know h; given τ one need not (section 3.5 of the paper). The arguments that the
user gives therefore select the likelihood:

=============  ===========================  ==========================
given          likelihood                   by default
=============  ===========================  ==========================
`h`            joint, eq. 13                τ and ω learned, b = 0
`h` and `tau`  joint, at that τ             ω = ½, b = 0
`tau`          direction, eq. 14            ω = ½, b = 0
neither        conditional, eq. 10          τ, b and ω learned
=============  ===========================  ==========================

Maximum likelihood keeps ω = ½ in the last row.
Where b = 0 is such a default and misses the class rate, b is learned: see `optimize_model`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.special import betaln

from probsvm.inference.objectives.label_loss import compute_logistic_loss
from probsvm.inference.objectives.omega_prior import CONCENTRATION, compute_beta_penalty
from probsvm.models import links
from probsvm.models.base_density import RadialDensity

OFFSET_PRIOR_SCALE = 10.0


class DefaultOmegaPrior(dist.Beta):
    """The symmetric Beta prior. NumPyro's general log density takes over a second to compile."""

    def __init__(self) -> None:
        super().__init__(CONCENTRATION, CONCENTRATION)

    def log_prob(self, value: Any) -> Any:
        log_peak = (1 - CONCENTRATION) * np.log(4) - betaln(CONCENTRATION, CONCENTRATION)
        return float(log_peak) - compute_beta_penalty(jnp.asarray(value))


@dataclass(frozen=True)
class Likelihood:
    """The interface of a likelihood. It holds no data, and is a static argument under `jit`."""

    name: ClassVar[str]
    """The value of `Fit.likelihood`, which saved files contain."""
    description: ClassVar[str]
    models_features: ClassVar[bool] = True
    """Whether x is observed as well as y. Otherwise the likelihood conditions on x."""
    has_normalizer: ClassVar[bool] = False
    """Whether log Z is part of the objective, which requires a given h."""

    @property
    def observed_site(self) -> str:
        """The name of the observed variable in NumPyro traces and in the log-likelihood group."""
        return "xy" if self.models_features else "y"

    def get_defaults(self, tau: Any, has_priors: bool) -> tuple[float | None, float | None]:
        """Return the values of omega and offset that "auto" selects. None means learned."""
        return 0.5, 0.0

    def build_default_priors(self, h: Any, dim: int) -> dict[str, dist.Distribution]:
        """Return the default prior of each scalar that can have one, given a radial h."""
        return {}

    def compute_row_losses(self, scores: Any, signs: Any, omega: Any, width: Any = None) -> Any:
        """Return each row's negative log-likelihood, omitting terms that ignore its score.

        The arguments are NumPy or JAX arrays, and broadcast. `width` smooths the kinks.
        """
        return links.compute_weighted_hinge(scores, signs, omega, width)


class JointLikelihood(Likelihood):
    """Eq. 13: the density of rows and labels under a given h."""

    name, description, has_normalizer = "joint", "the joint likelihood (eq. 13)", True

    def get_defaults(self, tau: Any, has_priors: bool) -> tuple[float | None, float | None]:
        return None if tau is None else 0.5, 0.0

    def build_default_priors(self, h: RadialDensity, dim: int) -> dict[str, dist.Distribution]:
        projection_scale = h.length_scale * h.get_projection(dim).robust_scale
        return {
            "tau": dist.LogNormal(jnp.log(2 / projection_scale), 1.25),
            "omega": DefaultOmegaPrior(),
            "offset": dist.Normal(0.0, OFFSET_PRIOR_SCALE),
        }


class DirectionLikelihood(Likelihood):
    """Eq. 14: the likelihood of u at a given τ, which is the same for every radial h."""

    name, description = "direction", "the direction at a given tau (eq. 14)"


@dataclass(frozen=True)
class ConditionalLikelihood(Likelihood):
    """Eq. 10: the probability of labels given rows. With `logistic`, the score is the log-odds.

    The default prior of τ and the offset is `ConditionalObjective`'s Gaussian prior on theta.
    """

    name, description = "conditional", "the conditional likelihood (eq. 10)"
    models_features = False
    logistic: bool = False

    def get_defaults(self, tau: Any, has_priors: bool) -> tuple[float | None, float | None]:
        # Without a prior, ω can run to 0 or 1.
        return None if has_priors else 0.5, None

    def build_default_priors(self, h: Any, dim: int) -> dict[str, dist.Distribution]:
        return {"omega": DefaultOmegaPrior()}

    def compute_row_losses(self, scores: Any, signs: Any, omega: Any, width: Any = None) -> Any:
        log_odds = links.Link(omega, self.logistic).compute_log_odds(scores, width)
        return compute_logistic_loss(signs * log_odds)[0]


def select_likelihood(h: Any, tau: Any) -> Likelihood:
    """Return the likelihood that these arguments of a fit select."""
    if h is not None:
        return JointLikelihood()
    return ConditionalLikelihood() if tau is None else DirectionLikelihood()


def parse_likelihood(name: str) -> Likelihood:
    """Return the likelihood that a stored name denotes."""
    return {cls.name: cls for cls in Likelihood.__subclasses__()}[name]()
