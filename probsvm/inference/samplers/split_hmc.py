"""Hamiltonian Monte Carlo that moves exactly under a Gaussian, with many short chains in lockstep.

In whitened coordinates the potential is ‖z‖²/2 plus a small residual. The first part rotates
(z, momentum), and only the residual needs kicks (split HMC), so a quarter period takes a few
gradients in any dimension. All chains share each pass over the rows as one matrix product, and
together they adapt the Gaussian and the step size. The kernel is fixed in the draws that are kept.

Most of the energy error would come from rows that cross a kink within a step. So the kicks use a
loss whose kinks are smoothed over about that distance. Any force that depends on the position alone
gives reversible, volume-preserving steps, and the acceptance test uses the exact density.
"""

from typing import NamedTuple

import numpy as np

from probsvm.inference.samplers.blocks import BATCH_SIZE
from probsvm.inference.samplers.convergence import compute_min_ess
from probsvm.inference.samplers.density import Chains, LogDensity, ProgressCallback
from probsvm.inference.samplers.mixture import Mixture
from probsvm.inference.samplers.options import SamplerOptions
from probsvm.inference.samplers.score_matching import match_scores
from probsvm.inference.samplers.step_size import compute_step_factor
from probsvm.linalg.subsampling import select_spaced_indices

_DIVERGENT_ENERGY_ERROR = 1000.0
"""The threshold of NumPyro and Stan."""
_WINDOW_FRACTIONS = (1 / 8, 2 / 8, 3 / 8, 2 / 8)
"""Of a warm-up. The last window adapts only the step size."""
_SAMPLE_ROWS = 256
"""The number of rows whose scores set the smoothing width."""
_MAX_THINNING_RATIO = 3
"""A slow run understates the mixing of the next, whose warm-up is longer."""
_MIN_RUN_DRAWS = 16
"""Shorter chains could not show their autocorrelation."""


class State(NamedTuple):
    """The positions (chains, size), with their log densities and gradients."""

    positions: np.ndarray
    log_densities: np.ndarray
    gradients: np.ndarray


class Ensemble:
    """The chains and their kernel.

    Attributes
    ----------
    gaussian
        One component, which whitens the positions.
    step_size
        The largest angle of rotation in one step, before jitter.
    """

    def __init__(
        self, density: LogDensity, gaussian: Mixture, count: int, rng: np.random.Generator
    ) -> None:
        self.density, self.gaussian, self.rng = density, gaussian, rng
        self.options, design = SamplerOptions.get_active(), density.loss.design
        self.step_size = self.options.hmc_trajectory_length / 3
        self._rows = design.take_rows(select_spaced_indices(len(design), _SAMPLE_ROWS))
        positions = gaussian.draw_positions(np.zeros(count, int), rng)
        is_feasible = np.isfinite(density.target.compute_log_prior(positions))
        self._start_at(np.where(is_feasible[:, None], positions, positions[is_feasible.argmax()]))

    @property
    def step_count(self) -> int:
        return int(np.ceil(self.options.hmc_trajectory_length / self.step_size))

    def _start_at(self, positions: np.ndarray) -> None:
        """Measure the spread of the scores near a kink, which sets the smoothing width."""
        thetas = self.density.target.to_parameters(positions).theta
        scores = self._rows.compute_scores(thetas.T) + self.density.loss.fixed_offset
        deviations = scores.std(axis=1)
        distances = np.abs(np.abs(scores) - 1).mean(axis=1) / deviations.clip(min=1e-300)
        self._score_deviation = np.median(deviations[distances <= np.median(distances)])
        self.state = self._evaluate(positions)

    def _evaluate(self, positions: np.ndarray) -> State:
        angle = self.options.hmc_trajectory_length / self.step_count
        width = float(self.options.hmc_smoothing * angle * self._score_deviation)
        return State(positions, *self.density.differentiate(positions, width))

    @np.errstate(all="ignore")
    def advance(self) -> dict[str, np.ndarray]:
        """Take one transition in each chain, and return its statistics (chains,)."""
        options, state, rng, step_count = self.options, self.state, self.rng, self.step_count
        center, factor = self.gaussian.centers[0], self.gaussian.factors[0]
        z = (state.positions - center) @ self.gaussian.inverse_factors[0].T
        momenta, count = rng.standard_normal(z.shape), len(z)
        initial_energies = np.vecdot(momenta, momenta) / 2 - state.log_densities
        jitter = rng.uniform(1 - options.hmc_jitter, 1 + options.hmc_jitter, (count, 1))
        angles = jitter * options.hmc_trajectory_length / step_count
        # Kicks of tan(angle / 2), not angle / 2, integrate a constant residual force exactly.
        cosines, sines, kicks = np.cos(angles), np.sin(angles), np.tan(angles / 2)
        forces = state.gradients @ factor + z
        for _ in range(step_count):
            momenta += kicks * forces
            z, momenta = cosines * z + sines * momenta, cosines * momenta - sines * z
            state = self._evaluate(center + z @ factor.T)
            forces = state.gradients @ factor + z
            momenta += kicks * forces
        energies = np.vecdot(momenta, momenta) / 2 - state.log_densities
        errors = np.nan_to_num(energies - initial_energies, nan=np.inf, posinf=np.inf)
        # Shorter steps would not prevent a move past the bound of a prior.
        is_outside = np.isneginf(state.log_densities) & np.isfinite(z).all(axis=1)
        rates = np.exp(-errors.clip(min=0))
        self._integrator_acceptance = (rates + is_outside).mean()
        is_accepted = errors < rng.standard_exponential(count)
        pairs = zip(state, self.state, strict=True)
        self.state = State(*(np.where(is_accepted, new.T, old.T).T for new, old in pairs))
        return {
            "lp": self.state.log_densities,
            "energy": np.where(is_accepted, energies, initial_energies),
            "acceptance_rate": rates,
            "step_size": angles[:, 0],
            "n_steps": np.full(count, step_count),
            "diverging": (errors > _DIVERGENT_ENERGY_ERROR) & ~is_outside,
        }

    def warm_up(self, transition_count: int, acceptance: float) -> None:
        """Adapt the step size after each transition, and the Gaussian between windows."""
        length = self.options.hmc_trajectory_length
        states: list[State] = []
        for fraction in _WINDOW_FRACTIONS:
            if states:
                positions, _, gradients = map(np.concatenate, zip(*states, strict=True))
                self.gaussian, states = match_scores(self.gaussian, positions, gradients), []
            for _ in range(int(np.ceil(fraction * transition_count))):
                self.advance()
                states.append(self.state)
                factor = compute_step_factor(self._integrator_acceptance, acceptance, gain=0.5)
                step_size = self.step_size * factor
                self.step_size = np.clip(step_size, length / self.options.max_hmc_steps, length)
            self._start_at(self.state.positions)

    def sample(self, draw_count: int, thinning: int, report: ProgressCallback) -> Chains:
        """Keep the last of each `thinning` transitions, with the steps and divergences of all."""
        positions, records = [], []
        for index in range(draw_count):
            group = [self.advance() for _ in range(thinning)]
            totals = {n: np.sum([s[n] for s in group], axis=0) for n in ("n_steps", "diverging")}
            records.append(group[-1] | totals | {"diverging": totals["diverging"] > 0})
            positions.append(self.state.positions)
            report((index + 1) / draw_count)
        stats = {name: np.stack([r[name] for r in records], axis=1) for name in records[0]}
        return np.stack(positions, axis=1), stats


def explore_modes(density: LogDensity, mixture: Mixture, rng: np.random.Generator) -> Mixture:
    """Refit each component to a warm-up from its mode, whose mass can lie far from it."""
    options, centers, factors = SamplerOptions.get_active(), [], []
    for center, factor in zip(mixture.centers, mixture.factors, strict=True):
        ensemble = Ensemble(density, Mixture.from_components([center], [factor]), BATCH_SIZE, rng)
        for _ in range(2):
            ensemble.warm_up(options.hmc_warmup_draws, options.hmc_acceptance)
        (center,), (factor,) = ensemble.gaussian[:2]
        centers.append(center)
        # A jump keeps the whitened point, and triangular factors give it a similar meaning.
        factors.append(np.linalg.cholesky(factor @ factor.T))
    return Mixture.from_components(centers, factors)


def run_split_hmc(
    density: LogDensity,
    gaussian: Mixture,
    shape: tuple[int, int],
    rng: np.random.Generator,
    report: ProgressCallback,
) -> Chains | None:
    """Return draws of `shape` (chains, draws), or None if they mix too slowly or diverge.

    Each returned chain concatenates several short ones. Those are diagnosed as separate chains, and
    if they mix slowly they only serve as the warm-up of a longer, thinned run.
    """
    options, (chain_count, draw_count) = SamplerOptions.get_active(), shape
    replica_count = max(BATCH_SIZE // chain_count, 1)
    run_length = max(-(-draw_count // replica_count), _MIN_RUN_DRAWS)
    ensemble = Ensemble(density, gaussian, chain_count * replica_count, rng)
    thinning, acceptance = 1, options.hmc_acceptance
    for _ in range(options.max_hmc_runs):
        ensemble.warm_up(thinning * options.hmc_warmup_draws, acceptance)
        positions, stats = ensemble.sample(run_length, thinning, report)
        fraction = compute_min_ess(positions) / stats["lp"].size
        is_mixed = fraction >= options.min_effective_fraction
        has_diverged = stats["diverging"].any()
        if is_mixed and not has_diverged:
            stats = {name: _join_replicas(values, shape) for name, values in stats.items()}
            return _join_replicas(positions, shape), stats
        if has_diverged:
            acceptance = 1 - (1 - acceptance) / 3
        if not is_mixed:
            # The margin makes it unlikely that the next run also falls short.
            needed = np.ceil(1.5 * thinning * options.min_effective_fraction / fraction)
            if not needed <= options.max_thinning:
                break
            thinning = min(int(needed), _MAX_THINNING_RATIO * thinning)
    return None


def _join_replicas(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Concatenate short chains (count, length, ...) into `shape` (chains, draws, ...)."""
    return values.reshape(shape[0], -1, *values.shape[2:])[:, : shape[1]]
