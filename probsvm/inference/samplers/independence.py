"""Metropolis–Hastings with proposals that do not depend on the state.

All proposals can be evaluated at once, as matrix products and without gradients. That is far
cheaper than NUTS, but mixes only if the posterior is close to the proposal distribution. Pilot runs
adapt that distribution and measure how close it is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from probsvm.inference.samplers.density import Chains, LogDensity, ProgressCallback, ignore_progress
from probsvm.inference.samplers.mixture import Mixture
from probsvm.inference.samplers.options import SamplerOptions

_PILOT_ROW_EVALUATIONS = 10**7
"""The number of row losses that one pilot run may evaluate."""
_SUFFICIENT_EFFICIENCY = 0.6
_MAX_OUTSIDE_FRACTION = 0.05
"""Each proposal outside an expansion's ellipsoid costs a pass over all rows."""
_UNIFORM_WEIGHT = 0.1
"""The weight that all modes share equally, in case a pilot run underestimates the mass of one."""


@dataclass(frozen=True)
class Proposals:
    """Draws from a `Mixture`. Each log density is within `errors` of the exact one."""

    positions: np.ndarray
    log_densities: np.ndarray
    errors: np.ndarray
    log_proposal_densities: np.ndarray

    @property
    def log_weights(self) -> np.ndarray:
        return self.log_densities - self.log_proposal_densities

    def refine(self, density: LogDensity, index: np.ndarray) -> None:
        """Replace the estimates of the proposals `index` by their exact values."""
        self.log_densities[index], self.errors[index] = density.evaluate(self.positions[index]), 0.0

    @property
    def efficiency(self) -> float:
        """The effective sample size of the importance weights, as a fraction of their number."""
        return float(1 / (softmax(self.log_weights) ** 2).sum() / len(self.positions))


class Pilot(NamedTuple):
    """The accuracy of a mixture, averaged over its modes: see `Proposals.efficiency`."""

    efficiency: float
    log_weight_variance: float
    is_reliable: bool
    """Whether the last run had enough effective draws, nearly all inside an expansion's range."""


def draw_proposals(
    density: LogDensity,
    mixture: Mixture,
    components: np.ndarray,
    rng: np.random.Generator,
    report: ProgressCallback = ignore_progress,
) -> Proposals:
    """Draw one proposal from each of `components` (count,), and weight it by the whole mixture."""
    positions = mixture.draw_positions(components, rng)
    log_densities, errors = density.estimate(positions, report)
    log_proposal_densities = np.logaddexp.reduce(mixture.compute_log_densities(positions))
    return Proposals(positions, log_densities, errors, log_proposal_densities)


def adapt_proposal(
    density: LogDensity, mixture: Mixture, rng: np.random.Generator
) -> tuple[Mixture, Pilot]:
    """Move each component towards its mode, and weight it by that mode's mass."""
    size, budget = mixture.centers.shape[1], _PILOT_ROW_EVALUATIONS // density.row_count
    count = max(int(np.clip(budget, 512, 4096)), 15 * size)
    min_mass = np.exp(-SamplerOptions.get_active().max_mode_log_ratio)
    for _ in range(np.clip(10 * budget // (count * size), 3, 6)):
        indices = range(len(mixture.centers))
        runs = [draw_proposals(density, mixture, np.full(count, k), rng) for k in indices]
        masses = softmax(mixture.log_weights + [logsumexp(run.log_weights) for run in runs])
        kept = np.flatnonzero(~(masses < min_mass * masses.max()))
        masses, runs = masses[kept], [runs[k] for k in kept]
        components = list(zip(mixture.centers[kept], mixture.factors[kept], strict=True))
        updates = [_match_moments(run, *c) for run, c in zip(runs, components, strict=True)]
        components = [new or old for new, old in zip(updates, components, strict=True)]
        weights = (1 - _UNIFORM_WEIGHT) * masses + _UNIFORM_WEIGHT / len(kept)
        centers, factors = zip(*components, strict=True)
        mixture = Mixture.from_components(centers, factors, weights)
        efficiency = 1 / (masses**2 / weights @ [1 / run.efficiency for run in runs])
        if efficiency > _SUFFICIENT_EFFICIENCY or not any(updates):
            break
    variances = [r.log_weights.var() if np.isfinite(r.log_weights).all() else np.inf for r in runs]
    is_reliable = all(updates) and np.isinf(runs[0].errors).mean() < _MAX_OUTSIDE_FRACTION
    return mixture, Pilot(efficiency, masses @ variances, bool(is_reliable))


def _match_moments(
    run: Proposals, center: np.ndarray, factor: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a better center and factor, or None if the pilot `run` has too few effective draws.

    Each estimate is shrunk by its effective draws per entry.
    """
    size, effective_count = len(center), run.efficiency * len(run.positions)
    if not effective_count > 3 * size:
        return None
    weights = softmax(run.log_weights)
    mean_gain, gain = (effective_count / (effective_count + 3 * size**power) for power in (1, 2))
    estimate = np.atleast_2d(np.cov(run.positions.T, aweights=weights))
    covariance = gain * estimate + (1 - gain) * factor @ factor.T
    return center + mean_gain * (weights @ run.positions - center), np.linalg.cholesky(covariance)


def run_independence_sampler(
    density: LogDensity,
    mixture: Mixture,
    efficiency: float,
    shape: tuple[int, int],
    rng: np.random.Generator,
    report: ProgressCallback,
) -> Chains | None:
    """Return draws of `shape` (chains, draws), or None if the chains would mix too slowly."""
    options, (chain_count, draw_count) = SamplerOptions.get_active(), shape
    if density.row_count <= options.max_small_rows:
        multiple = options.proposals_per_effective_draw
    elif density.active_set or density.expansion:
        multiple = options.active_set_proposals_per_effective_draw
    else:
        multiple = options.large_proposals_per_effective_draw
    autocorrelation_time, warmup = efficiency**-1.5, options.independence_warmup_steps
    if not multiple * autocorrelation_time <= options.max_thinning:
        return None
    thinning = int(np.ceil(multiple * autocorrelation_time))
    step_count = warmup + draw_count * thinning
    weights = softmax(mixture.log_weights)
    components = rng.multinomial(1, weights, chain_count * step_count).argmax(axis=1)
    proposals = draw_proposals(density, mixture, components, rng, report)
    exponentials = rng.standard_exponential(len(components))
    states, undecided = _run_chains(proposals, exponentials, step_count)
    while undecided:
        proposals.refine(density, np.unique(undecided))
        states, undecided = _run_chains(proposals, exponentials, step_count)
    # A chain stays at a proposal for about as many steps as its weight exceeds the mean weight.
    max_weight_ratio = softmax(proposals.log_weights).max() * chain_count * step_count
    if not max_weight_ratio < options.max_weight_ratio * max(autocorrelation_time, 2):
        return None

    visited = np.reshape(states, (chain_count, step_count))
    accepted = (np.diff(visited) > 0)[:, warmup - 1 :].reshape(*shape, thinning)
    index = visited[:, warmup + thinning - 1 :: thinning]
    return proposals.positions[index], {
        "lp": proposals.log_densities[index],
        "acceptance_rate": accepted.mean(axis=-1),
        "n_steps": np.full(shape, thinning),
        # This sampler integrates no trajectories. ArviZ's plots expect the statistic.
        "diverging": np.zeros(shape, bool),
    }


def _run_chains(
    proposals: Proposals, exponentials: np.ndarray, step_count: int
) -> tuple[list[int], list[int]]:
    """Return the state after each step, and the less accurate proposal of each undecided step.

    A proposal is accepted if its log weight plus its exponential draw exceeds the current one.
    Once no step is undecided, the chains are exactly those of the exact density.
    """
    log_weights, errors = proposals.log_weights.tolist(), proposals.errors.tolist()
    states, undecided, current = [], [], 0
    for step, threshold in enumerate((proposals.log_weights + exponentials).tolist()):
        excess = threshold - log_weights[current]
        error = errors[step] + errors[current] if step % step_count else 0.0
        # Comparisons with NaN, the difference of two infinities, leave the step undecided.
        if error and not abs(excess) > error:
            undecided.append(step if errors[step] > errors[current] else current)
        if excess > 0 or step % step_count == 0:
            current = step
        states.append(current)
    return states, undecided
