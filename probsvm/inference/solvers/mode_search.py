"""A search for the other local minima of an `Objective`, from dispersed starts.

A given τ, a prior on τ or an h that is too wide can make w longer than the labels require. The
objective is then not convex, and several directions can each be a local minimum. A learned ω can
add one near each of its bounds. The search runs on a subsample and is approximate:
`minimize_objective` solves each candidate on all rows.
"""

import numpy as np
from scipy import linalg
from scipy.special import expit, logit

from probsvm.inference.objectives.log_posterior import Parameters
from probsvm.inference.objectives.objective import Objective
from probsvm.inference.objectives.scalar_term import CENTER, OFFSET, OMEGA, RADIUS
from probsvm.inference.solvers.batched_lbfgs import find_local_minima
from probsvm.inference.solvers.label_mode import make_positive_definite
from probsvm.inference.solvers.weight_penalty import build_weight_penalty
from probsvm.linalg.subsampling import draw_stratified_indices

_PLANE_STARTS, _RANDOM_START_PAIRS = 12, 5
_EXTREME_LOGIT = 3.0
_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_WEIGHT = 512, 100
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_FRACTION = 8192, 1 / 16
"""A subsample stops growing when it exceeds both."""
_MERGE_DISTANCE = 0.25
"""Points are duplicates within this angle or difference in ω: see `compute_distances`."""
_MAX_EXCESS = 20.0
"""A candidate may exceed the lowest value by this many nats, plus its estimation error."""
_DIFFERENCE_STEP = 1e-6


def find_candidate_modes(
    objective: Objective, optimum: Parameters, omega_range: tuple[float, float]
) -> list[tuple[np.ndarray, float]]:
    """Return an approximate (theta, ω) for each local minimum that may compete with `optimum`."""
    row_count, size = objective.design.shape
    sample_size = max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_WEIGHT * size)
    while True:
        # Infeasible and overflowing points have a value that is not finite, and are discarded.
        with np.errstate(all="ignore"):
            sample = SampleObjective(objective, optimum, omega_range, sample_size)
            candidates = _search_sample(sample)
        # A candidate can be sampling error, which a larger subsample rules out at less cost.
        is_largest = sample_size >= max(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_FRACTION * row_count)
        if not len(candidates) or sample.is_complete or is_largest:
            thetas, omegas, _ = sample.to_parameters(candidates)
            return list(zip(thetas, omegas.tolist(), strict=True))
        sample_size *= 4


def _search_sample(sample: "SampleObjective") -> np.ndarray:
    """Return the local minima of `sample`, without the known one and those that are far higher."""
    points, values = find_local_minima(sample, sample.generate_starts())
    if not len(points):
        return points
    distances = sample.compute_distances(points, sample.optimum)[:, 0]
    # Sampling error displaces the known minimum too.
    max_displacement = _MERGE_DISTANCE * (1 if sample.is_complete else 2)
    is_new = distances > np.clip(distances.min(), _MERGE_DISTANCE, max_displacement)
    errors = sample.compute_standard_errors(points, values.argmin())
    return points[is_new & (values - values.min() < _MAX_EXCESS + points.shape[1] + 4 * errors)]


class SampleObjective:
    """An objective on about `sample_size` rows, as a `BatchObjective`.

    A point holds theta, then the logit of ω within `omega_range`. The parameters of h keep their
    values at `optimum`.
    """

    def __init__(
        self,
        objective: Objective,
        optimum: Parameters,
        omega_range: tuple[float, float],
        sample_size: int,
    ) -> None:
        design, signs, weights = (
            objective.design,
            objective.dataset.signs,
            objective.dataset.weights,
        )
        self.is_complete, total = len(design) <= 2 * sample_size, weights.sum()
        if not self.is_complete:
            index = draw_stratified_indices(weights, sample_size, np.random.default_rng(0))
            design, signs = design.take_rows(index), signs[index]
            weights = np.full(sample_size, total / sample_size)
        self._design, self._signs, self._weights = design, signs, weights
        self._model, self._tau = objective.log_posterior, objective.spec.tau
        prior = self._model.weight_prior
        self._weight_penalty = build_weight_penalty(prior, total) if prior else None
        self._h_log_ratios = optimum.h_log_ratios[: len(self._model.term.h_parameter_names)]
        self._min_omega, self._omega_width = omega_range[0], omega_range[1] - omega_range[0]
        fraction = (optimum.omega - self._min_omega) / (self._omega_width or np.inf)
        self.optimum = np.append(optimum.theta, logit(np.clip(fraction, 1e-3, 1 - 1e-3)))[None]

        # Directions and radii are those of the penalty, or of theta if the penalty has no radius.
        n, d = design.feature_count, design.shape[1]
        radius_map = self._model.radius_map if self._model.radius_map.any() else np.eye(n, d)
        self._radius_map = np.pad(radius_map, ((0, 0), (0, 1)))
        self._metric, self._gram = radius_map.T @ radius_map, design.compute_gram(weights) / total
        w = optimum.theta[:n]
        self._score_scale = np.sqrt(w @ self._gram[:n, :n] @ w)
        # The second term stands for the curvature of the sphere, along axes of low variance too.
        ridge = 0.02 * min(self._score_scale, 1) ** 2 / (w @ self._metric[:n, :n] @ w + 1e-100)
        hessian = total * (0.25 / (1 + self._score_scale) * self._gram + ridge * self._metric)
        hessian = make_positive_definite(hessian + np.diag(self._model.prior_precision))
        self.preconditioner = linalg.block_diag(np.linalg.inv(hessian), 1 / (0.02 * total + 0.5))

    def generate_starts(self) -> np.ndarray:
        """Return the optimum, its reflection along the axis of least variance, and other points.

        The loss grows most slowly along the two axes of least variance, so their plane has evenly
        spaced starts. The remaining starts have random directions and larger radii.
        A learned ω or offset adds starts that place most rows beyond the margin of one class.
        """
        n = self._design.feature_count
        metric, w = self._metric[:n, :n], self.optimum[0, :n]
        variances, axes = linalg.eigh(self._gram[:n, :n], metric)
        variances = variances.clip(min=0) + 1e-6 * variances.mean()
        angles = 2 * np.pi * (np.arange(_PLANE_STARTS) + 0.5) / _PLANE_STARTS
        in_plane = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.eye(2, n)
        random = np.random.default_rng(0).normal(size=(_RANDOM_START_PAIRS, n)) / np.sqrt(variances)
        directions = np.concatenate([in_plane, random, -random])
        factors = np.append(np.ones(_PLANE_STARTS), [np.geomspace(1, 4, _RANDOM_START_PAIRS)] * 2)
        scales = factors * max(self._score_scale, 1) / np.sqrt(directions**2 @ variances)
        starts = self.optimum.repeat(2 + len(directions), axis=0)
        starts[1, :n] -= 2 * (w @ metric @ axes[:, 0]) * axes[:, 0]
        starts[2:, :n] = scales[:, None] * directions @ axes.T
        in_plane = starts[2 : 2 + _PLANE_STARTS]
        if self._omega_width:
            in_plane[:, n:] = 0
        elif not self._design.has_intercept:
            return starts
        positive = np.concatenate([starts[:1], in_plane[::2]])
        positive[:, n:-1], positive[:, -1] = 1 + self._score_scale, _EXTREME_LOGIT
        return np.concatenate([starts, positive, -positive])

    def to_parameters(self, points: np.ndarray) -> Parameters:
        omegas = self._min_omega + self._omega_width * expit(points[:, -1])
        return Parameters(points[:, :-1], omegas, np.tile(self._h_log_ratios, (len(points), 1)))

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Differences in the scores and in ω give the gradient of any likelihood."""
        n, step = self._design.feature_count, _DIFFERENCE_STEP
        if self._tau is not None:
            points = points.copy()
            points[:, :n] *= self._tau / np.linalg.norm(points[:, :n], axis=1, keepdims=True)
        thetas, omegas, _ = parameters = self.to_parameters(points)
        values, gradients = self._differentiate_penalty(parameters)
        scores = self._design.compute_scores(thetas.T).T.copy()
        losses = self._compute_losses(scores, omegas)
        slopes = (self._compute_losses(scores + step, omegas) - losses) * (self._weights / step)
        gradients[:, :-1] += self._design.compute_weighted_sum(slopes.T).T
        if self._omega_width:
            changes = self._compute_losses(scores, omegas + step) - losses
            gradients[:, -1] += changes @ self._weights / step
        gradients[:, -1] *= self._omega_width * expit(points[:, -1]) * expit(-points[:, -1])
        if self._tau is not None:
            u = points[:, :n] / self._tau
            gradients[:, :n] -= np.vecdot(gradients[:, :n], u)[:, None] * u
        values += losses @ self._weights
        return points, np.where(np.isfinite(gradients).all(axis=1), values, np.inf), gradients

    def measure_steps(self, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
        radii, changes = np.linalg.norm(np.stack([points, steps]) @ self._radius_map.T, axis=-1)
        offset_changes = np.abs(steps[:, self._design.feature_count :]).max(axis=1)
        return np.maximum(changes / radii / 0.8, offset_changes / (1 + self._score_scale))

    def find_duplicates(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        is_close = self.compute_distances(points, points) < _MERGE_DISTANCE
        is_duplicate = np.zeros(len(points), bool)
        for index in np.argsort(values):
            if not is_duplicate[index]:
                is_duplicate |= is_close[index] & (np.arange(len(points)) != index)
        return is_duplicate

    def compute_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the distances (k, l) in direction, log radius, intercept and ω."""
        differences = self._embed(points)[:, None] - self._embed(others)
        return np.sqrt(np.vecdot(differences, differences))

    def compute_standard_errors(self, points: np.ndarray, reference_index: np.intp) -> np.ndarray:
        """Return the sampling error of each point's value minus that of the reference point."""
        thetas, omegas, _ = self.to_parameters(points)
        losses = self._compute_losses(self._design.compute_scores(thetas.T).T, omegas)
        squares = (losses - losses[reference_index]) ** 2 @ self._weights
        return np.sqrt(squares * self._weights.mean())

    def _embed(self, points: np.ndarray) -> np.ndarray:
        """The radius and the intercept are less well determined, so they have smaller weights."""
        vectors = points @ self._radius_map.T
        radii = np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-100)
        intercepts = points[:, self._design.feature_count : -1] / (1 + self._score_scale)
        omegas = self._omega_width * expit(points[:, -1:])
        return np.hstack([vectors / radii, np.log(radii) / 3, intercepts / 4, omegas])

    def _compute_losses(self, scores: np.ndarray, omegas: np.ndarray) -> np.ndarray:
        omega = omegas[:, None] if self._omega_width else self._min_omega
        scores = scores + self._model.fixed_offset
        return self._model.likelihood.compute_row_losses(scores, self._signs, omega)

    def _differentiate_penalty(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Return the penalty (k,) and its gradient (k, d + 1) in (theta, ω)."""
        model, thetas = self._model, parameters.theta
        scalars = model.compute_scalars(parameters)
        shifted = scalars + _DIFFERENCE_STEP * np.eye(5, scalars.shape[1], -1)[:, None]
        shifted[1 + RADIUS, :, RADIUS] = scalars[:, RADIUS] * (1 + _DIFFERENCE_STEP)
        values = model.term(np.concatenate(shifted)).reshape(5, -1)
        slopes = (values[1:] - values[0]).T / _DIFFERENCE_STEP
        gradients = (slopes[:, RADIUS] / scalars[:, RADIUS] ** 2)[:, None] * thetas @ model.metric
        gradients += slopes[:, [CENTER, OFFSET]] @ model.score_maps + model.prior_precision * thetas
        penalties, n = values[0] + thetas**2 @ model.prior_precision / 2, self._design.feature_count
        if self._weight_penalty:
            added = [self._weight_penalty.differentiate(theta[:n]) for theta in thetas]
            penalties += [value for value, _ in added]
            gradients[:, :n] += [gradient for _, gradient in added]
        return penalties, np.column_stack([gradients, slopes[:, OMEGA]])
