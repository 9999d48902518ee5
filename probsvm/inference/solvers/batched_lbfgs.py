"""L-BFGS from many starts at once, so that one matrix product evaluates them all."""

from typing import NamedTuple, Protocol

import numpy as np

_MAX_ITERATIONS, _MEMORY = 40, 5
_MIN_STEP = 0.003
"""A start has converged if its next step is this fraction of the longest step allowed."""


class BatchObjective(Protocol):
    """A function of points (k, size), with the geometry that a search for its minima needs."""

    preconditioner: np.ndarray
    """A rough inverse Hessian (size, size)."""

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the nearest feasible points, and their values and gradients."""

    def measure_steps(self, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return the length (k,) of each step, as a multiple of the longest step allowed."""

    def find_duplicates(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return whether each point is close to one of lower value."""


class _State(NamedTuple):
    """Each array has one row for each start. The last two are (k, _MEMORY, size), newest first."""

    points: np.ndarray
    values: np.ndarray
    gradients: np.ndarray
    max_lengths: np.ndarray
    steps: np.ndarray
    gradient_changes: np.ndarray


def find_local_minima(
    objective: BatchObjective, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct points (k, size) that descent from `starts` reaches, and their values.

    The points are approximate. Starts merge when they meet, and the search ends if one remains.
    """
    history = np.zeros((2, len(starts), _MEMORY, starts.shape[1]))
    state = _State(*objective.evaluate(starts), np.ones(len(starts)), *history)
    for _ in range(_MAX_ITERATIONS):
        is_duplicate = objective.find_duplicates(state.points, state.values)
        state = _State(*(array[np.isfinite(state.values) & ~is_duplicate] for array in state))
        if len(state.points) <= 1:
            break
        steps = _compute_steps(state, objective.preconditioner)
        full_lengths = objective.measure_steps(state.points, steps).clip(min=1e-100)
        lengths = np.minimum(full_lengths, state.max_lengths)
        if not np.any(lengths > _MIN_STEP):
            break
        trial = objective.evaluate(state.points + steps * (lengths / full_lengths)[:, None])
        _update_state(state, *trial, lengths)
    return state.points, state.values


def _compute_steps(state: _State, preconditioner: np.ndarray) -> np.ndarray:
    """The two-loop recursion. An unused entry of the history is 0 and has no effect."""
    steps, changes = state.steps.swapaxes(0, 1), state.gradient_changes.swapaxes(0, 1)
    curvatures = np.vecdot(steps, changes)[..., None]
    duals = steps / np.where(curvatures > 0, curvatures, 1)
    direction, coefficients = -state.gradients, []
    for dual, change in zip(duals, changes, strict=True):
        coefficients.append(np.vecdot(dual, direction)[:, None])
        direction -= coefficients[-1] * change
    norms = np.vecdot(changes[0], changes[0] @ preconditioner)[:, None]
    direction = direction @ preconditioner * np.where(norms > 0, curvatures[0] / norms, 1)
    for index in reversed(range(_MEMORY)):
        correction = np.vecdot(changes[index], direction)[:, None] * duals[index]
        direction += coefficients[index] * steps[index] - correction
    return direction


def _update_state(
    state: _State,
    points: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Accept each trial point that decreases the value, and else shorten the next step."""
    steps, changes = points - state.points, gradients - state.gradients
    is_accepted = values < state.values
    is_convex = np.isfinite(values) & (np.vecdot(steps, changes) > 0)
    for history, newest in ((state.steps, steps), (state.gradient_changes, changes)):
        history[is_convex, 1:] = history[is_convex, :-1]
        history[is_convex, 0] = newest[is_convex]
        # Without curvature, the history would only keep the steps short.
        history[is_accepted & ~is_convex] = 0
    for current, trial in zip(state, (points, values, gradients), strict=False):
        current[is_accepted] = trial[is_accepted]
    state.max_lengths[:] = np.where(is_accepted, (3 * state.max_lengths).clip(max=1), lengths / 3)
