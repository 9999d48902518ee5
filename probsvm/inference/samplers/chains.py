"""Selection and execution of a sampler."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from probsvm.inference.objectives.log_posterior import Parameters
from probsvm.inference.samplers.density import Chains, LogDensity, ProgressCallback
from probsvm.inference.samplers.independence import Pilot, adapt_proposal, run_independence_sampler
from probsvm.inference.samplers.nuts import NutsConfig, run_nuts
from probsvm.inference.samplers.options import SamplerOptions
from probsvm.inference.samplers.score_matching import refit_gaussian
from probsvm.inference.samplers.split_hmc import explore_modes, run_split_hmc
from probsvm.inference.samplers.target import SamplingProblem
from probsvm.linalg.threads import limit_blas_threads
from probsvm.utils.validation import validate_integer

_PROGRESS_FORMAT = "Sampling {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"


@dataclass(frozen=True)
class ChainConfig:
    """The sampling arguments of `sample_posterior`."""

    draws: int = 1000
    chains: int = 4
    sampler: str = "auto"
    progress: bool = True

    def __post_init__(self) -> None:
        validate_integer("draws", self.draws, 4)
        validate_integer("chains", self.chains)
        if self.sampler not in ("auto", "nuts"):
            raise ValueError(f"sampler must be 'auto' or 'nuts', but got {self.sampler!r}.")


class Draws(NamedTuple):
    """Parameters and sampler statistics, each with leading axes (chains, draws)."""

    parameters: Parameters
    stats: dict[str, np.ndarray]
    sampler: str


def draw_samples(problem: SamplingProblem, config: ChainConfig, rng: np.random.Generator) -> Draws:
    """Run the cheapest sampler that mixes: independent proposals, split HMC, or NUTS."""
    bar = tqdm(
        total=1000, delay=3, leave=False, bar_format=_PROGRESS_FORMAT, disable=not config.progress
    )
    # Idle BLAS threads spin, and would take processors from JAX's.
    with bar, limit_blas_threads(len(problem.center)):
        (positions, stats), sampler = _run_samplers(
            problem, config, rng, lambda fraction: bar.update(1000 * fraction - bar.n)
        )
    return Draws(problem.target.to_parameters(positions), stats, sampler)


def _run_samplers(
    problem: SamplingProblem,
    config: ChainConfig,
    rng: np.random.Generator,
    report: ProgressCallback,
) -> tuple[Chains, str]:
    shape = config.chains, config.draws
    density = LogDensity.from_problem(problem).with_expansion(problem.mixture, rng)
    mixture, pilot = adapt_proposal(density, problem.mixture, rng)
    if density.is_tall and len(mixture.centers) == 1 and not pilot.is_reliable:
        # On many rows that the model fits poorly, the first Gaussian can be many deviations off.
        mixture = refit_gaussian(density, mixture, rng)
        density = density.with_expansion(mixture, rng)
        mixture, pilot = adapt_proposal(density, mixture, rng)
    elif len(mixture.centers) > 1 and not pilot.is_reliable:
        mixture, pilot = adapt_proposal(density, explore_modes(density, mixture, rng), rng)
    if config.sampler == "auto":
        efficiency = pilot.efficiency
        if chains := run_independence_sampler(density, mixture, efficiency, shape, rng, report):
            return chains, "independence"
        is_unimodal = len(mixture.centers) == 1
        if is_unimodal and (chains := run_split_hmc(density, mixture, shape, rng, report)):
            return chains, "hmc"
    kernel = _configure_nuts(pilot, len(problem.center))
    return run_nuts(problem._replace(mixture=mixture), density, kernel, shape, rng, report), "nuts"


def _configure_nuts(pilot: Pilot, size: int) -> NutsConfig:
    options = SamplerOptions.get_active()
    # The log weights of a posterior that is nearly Gaussian on each axis have a small variance.
    if pilot.log_weight_variance < 0.5 + 0.1 * size:
        return NutsConfig(options.nuts_warmup_draws, options.nuts_acceptance)
    return NutsConfig(options.adaptive_warmup_draws, options.adaptive_acceptance, adapts_mass=True)
