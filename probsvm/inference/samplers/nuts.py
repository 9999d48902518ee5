"""NumPyro's NUTS kernel on whitened positions, compiled once for each shape of data.

`MCMC.run` would compile on every call, so the kernel is driven through NumPyro's functional API.

With several modes, a chain's state is a component k of the `Mixture` and a point z, which denote
the position x = centers[k] + factors[k] @ z. Its target is p(x) · P(k | x) under the mixture, whose
marginal is the posterior p. Trajectories move z, and a Metropolis jump before each one changes k.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo
from scipy.special import log_softmax

from probsvm.inference.objectives.log_posterior import RowBlock, compute_block_loss
from probsvm.inference.samplers.active_set import ActiveSet
from probsvm.inference.samplers.density import Chains, LogDensity, ProgressCallback
from probsvm.inference.samplers.mixture import Mixture
from probsvm.inference.samplers.options import SamplerOptions
from probsvm.inference.samplers.step_size import compute_step_factor
from probsvm.inference.samplers.target import SamplingProblem, Target

_BLOCK_DRAWS = 25
"""The number of draws in one call of the compiled function, between progress updates."""
_MAX_DENSE_MASS_SIZE = 40
_COMPONENT_MULTIPLE = 8
"""Several components are padded to a multiple of this, so that other data reuse the kernel."""


class NutsConfig(NamedTuple):
    """The settings of a transition kernel.

    Attributes
    ----------
    adapts_mass
        Whether NumPyro adapts each chain's step size and mass matrix. Otherwise the mass matrix is
        the identity, and all chains adapt one step size.
    """

    warmup_draws: int
    target_acceptance: float
    adapts_mass: bool = False


class ChainState(NamedTuple):
    """NumPyro's state, with its key as raw data, and the index of the chain's component."""

    hmc: HMCState
    component: Any


class Potential(NamedTuple):
    """The negative log target as a function of z, for a given component."""

    target: Target
    full_block: RowBlock
    active_set: ActiveSet | None
    mixture: Mixture
    stop_gradient_radius: Any

    @classmethod
    def from_problem(cls, problem: SamplingProblem, stop_gradient_radius: float) -> Self:
        target, data, mixture = problem
        mixture = mixture.pad(_COMPONENT_MULTIPLE) if len(mixture.centers) > 1 else mixture
        return cls(target, data.full_block, data.active_set, mixture, stop_gradient_radius)

    @property
    def is_multimodal(self) -> bool:
        return len(self.mixture.centers) > 1

    def __call__(self, z: jax.Array, component: Any = 0, chain_axis: Any = ()) -> jax.Array:
        """`chain_axis` names a `vmap` axis. Its chains take the same branch, or both would run."""
        position = self.mixture.centers[component] + self.mixture.factors[component] @ z
        energy = self._evaluate(position, chain_axis)
        if self.is_multimodal:
            log_densities = self.mixture.compute_log_densities(position[None])[:, 0]
            energy -= jax.nn.log_softmax(log_densities)[component]
        return energy

    def _evaluate(self, position: jax.Array, chain_axis: Any) -> jax.Array:
        model, active_set = self.target.log_posterior, self.active_set
        theta, omega, _ = self.target.to_parameters(position)
        point = jax.lax.stop_gradient((theta, omega))

        def linearize_loss(block: RowBlock) -> Any:
            loss = jax.value_and_grad(compute_block_loss, argnums=(2, 3))
            return loss(model.likelihood, block, *point, model.fixed_offset)

        # Each branch computes its own gradient. Differentiating through `cond` would make the
        # small branch fill buffers of the large branch's size.
        if active_set is None:
            loss, gradients = linearize_loss(self.full_block)
        else:
            branches = (partial(linearize_loss, b) for b in (active_set.block, self.full_block))
            outside_count = jax.lax.psum(1 - active_set.is_valid_at(point[0]), chain_axis)
            loss, gradients = jax.lax.cond(outside_count == 0, *branches)
        loss += gradients[0] @ (theta - point[0]) + gradients[1] * (omega - point[1])
        return loss - self.target.compute_log_prior(position, self.stop_gradient_radius)


def run_nuts(
    problem: SamplingProblem,
    density: LogDensity,
    config: NutsConfig,
    shape: tuple[int, int],
    rng: np.random.Generator,
    report: ProgressCallback,
) -> Chains:
    """Return draws of `shape` (chains, draws).

    On large data the chains are vectorized, so that one pass over the rows serves them all. Each
    then waits for the longest trajectory, so on small data each chain has a thread instead.
    """
    (chain_count, draw_count), size = shape, len(problem.center)
    z = rng.normal(scale=0.5, size=(chain_count, size))
    # The chains start in different modes, so that R-hat is large if the jumps fail.
    mixture = problem.mixture
    components = np.resize(np.argsort(-mixture.log_weights), chain_count)
    positions = mixture.to_positions(z, components)
    # Using the Gaussian's gradient until the first move saves a compilation.
    energies = -density.evaluate(positions)
    energies -= _compute_log_responsibilities(mixture, positions, components)
    keys = rng.integers(2**32, size=(chain_count, 2), dtype=np.uint32)
    with jax.enable_x64(True):
        potential = jax.device_put(Potential.from_problem(problem, density.stop_gradient_radius))
        initial = _initialize_chains(config, ParamInfo(z, energies, z), keys)
        states = ChainState(jax.tree.map(np.asarray, initial), components)
    batches = [states]
    if problem.data.count_rows() * size <= SamplerOptions.get_active().max_threaded_entries:
        batches = [jax.tree.map(lambda leaf, k=k: leaf[k], states) for k in range(chain_count)]

    def advance_batch(state: ChainState) -> tuple[ChainState, dict[str, np.ndarray]]:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, _advance_chains(potential, config, state))

    blocks, block_count = [], -(-(config.warmup_draws + draw_count) // _BLOCK_DRAWS)
    with ThreadPoolExecutor(min(len(batches), os.cpu_count() or 1)) as pool:
        for index in range(block_count):
            # The first block runs serially, so that only one thread compiles.
            results = list((pool.map if index else map)(advance_batch, batches))
            batches, stats = map(list, zip(*results, strict=True))
            blocks.append(jax.tree.map(lambda *rows: np.concatenate(rows), *stats))
            if not config.adapts_mass and index * _BLOCK_DRAWS < config.warmup_draws:
                rates = blocks[-1]["acceptance_rate"].mean(), config.target_acceptance
                batches = [_adapt_step_size(state, *rates) for state in batches]
            report((index + 1) / block_count)
    kept = slice(config.warmup_draws, config.warmup_draws + draw_count)
    trace = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1)[:, kept], *blocks)
    components = trace.pop("component")
    positions = mixture.to_positions(trace.pop("z"), components)
    trace["lp"] -= _compute_log_responsibilities(mixture, positions, components)
    return positions, trace


def _compute_log_responsibilities(
    mixture: Mixture, positions: np.ndarray, components: np.ndarray
) -> np.ndarray:
    """Return log P(k | x) for positions (..., size) and their components (...)."""
    log_densities = mixture.compute_log_densities(positions.reshape(-1, positions.shape[-1]))
    index = components.ravel(), np.arange(components.size)
    return log_softmax(log_densities, axis=0)[index].reshape(components.shape)


def _adapt_step_size(state: ChainState, acceptance: float, target: float) -> ChainState:
    factor = compute_step_factor(acceptance, target)
    adaptation = state.hmc.adapt_state._replace(step_size=state.hmc.adapt_state.step_size * factor)
    return state._replace(hmc=state.hmc._replace(adapt_state=adaptation))


def _build_kernel(
    potential: Callable[..., jax.Array], config: NutsConfig, start: ParamInfo, key: jax.Array
) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
    initialize, transition = hmc(potential, algo="NUTS")
    state = initialize(
        start,
        config.warmup_draws * config.adapts_mass,
        step_size=len(start.z) ** -0.25,
        adapt_step_size=config.adapts_mass,
        adapt_mass_matrix=config.adapts_mass,
        dense_mass=config.adapts_mass and len(start.z) <= _MAX_DENSE_MASS_SIZE,
        target_accept_prob=config.target_acceptance,
        trajectory_length=None,
        rng_key=key,
    )
    return state, transition


@partial(jax.jit, static_argnums=0)
def _initialize_chains(config: NutsConfig, starts: ParamInfo, keys: jax.Array) -> HMCState:
    def initialize(start: ParamInfo, key: jax.Array) -> HMCState:
        # NumPyro does not call the potential if the start includes its value and gradient.
        return _map_keys(jax.random.key_data, _build_kernel(jnp.sum, config, start, key)[0])

    return jax.vmap(initialize)(starts, _wrap_key(keys))


def _wrap_key(data: jax.Array) -> jax.Array:
    """Name the generator, because the size of raw key data depends on `jax_default_prng_impl`."""
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def _map_keys(function: Callable[[jax.Array], jax.Array], state: HMCState) -> HMCState:
    adaptation = state.adapt_state._replace(rng_key=function(state.adapt_state.rng_key))
    return state._replace(rng_key=function(state.rng_key), adapt_state=adaptation)


@partial(jax.jit, static_argnums=1)
def _advance_chains(potential: Any, config: NutsConfig, state: ChainState) -> Any:
    """Advance a chain or a batch by one block. Return its state and statistics (chains, draws)."""
    if state.hmc.z.ndim == 1:
        state, stats = _advance_chain(potential, config, (), state)
        return state, {name: values[None] for name, values in stats.items()}
    return jax.vmap(partial(_advance_chain, potential, config, "chain"), axis_name="chain")(state)


def _advance_chain(potential: Any, config: NutsConfig, chain_axis: Any, state: ChainState) -> Any:
    def draw_once(chain: ChainState, _: None) -> tuple[ChainState, dict]:
        state, component = chain._replace(hmc=_map_keys(_wrap_key, chain.hmc))
        if potential.is_multimodal:
            state, component = _jump(potential, chain_axis, state, component)
        evaluate = partial(potential, component=component, chain_axis=chain_axis)
        start = ParamInfo(state.z, state.potential_energy, state.z_grad)
        state = _build_kernel(evaluate, config, start, state.rng_key)[1](state)
        return ChainState(_map_keys(jax.random.key_data, state), component), {
            "z": state.z,
            "component": component,
            "lp": -state.potential_energy,
            "energy": state.energy,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
            "n_steps": state.num_steps,
            "diverging": state.diverging,
        }

    return jax.lax.scan(draw_once, state, length=_BLOCK_DRAWS)


def _jump(potential: Any, chain_axis: Any, state: HMCState, component: Any) -> ChainState:
    """Take a Metropolis–Hastings step that keeps z and proposes a component by its weight."""
    mixture, (key, proposal_key, acceptance_key) = (
        potential.mixture,
        jax.random.split(state.rng_key, 3),
    )
    proposal = jax.random.categorical(proposal_key, mixture.log_weights)
    energy, gradient = jax.value_and_grad(potential)(state.z, proposal, chain_axis)
    corrections = mixture.log_determinants - mixture.log_weights
    log_ratio = state.potential_energy - energy + corrections[proposal] - corrections[component]
    energy, gradient, component = jax.tree.map(
        partial(jnp.where, log_ratio > -jax.random.exponential(acceptance_key)),
        (energy, gradient, proposal),
        (state.potential_energy, state.z_grad, component),
    )
    return ChainState(
        state._replace(potential_energy=energy, z_grad=gradient, rng_key=key), component
    )
