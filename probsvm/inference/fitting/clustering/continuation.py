"""CEM with a margin that narrows in stages.

At a narrow margin CEM stops within a few steps of its start, because few rows have a nonzero
gradient. At a wide margin all rows do, as in k-means. Each stage initializes the next.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from probsvm.inference.fitting.clustering.cem import CMLProblem, Step, run_cem
from probsvm.inference.fitting.clustering.options import ClusteringOptions
from probsvm.inference.fitting.clustering.thresholds import Cut, find_cut

_OVERFIT_RATE = 0.1
"""The rows that a fit moves out of its margin by chance, per dimension and unit of `score_std`."""


@dataclass(frozen=True)
class Stage:
    """The result of one stage of the continuation.

    Attributes
    ----------
    score_std
        The standard deviation of the scores: τ times that of the rows along u.
    steps
        The steps of this stage and of all earlier ones.
    cut
        The best threshold along the last step's direction.
    """

    score_std: float
    steps: tuple[Step, ...]
    cut: Cut

    @property
    def u(self) -> np.ndarray:
        return self.steps[-1].u

    @property
    def w(self) -> np.ndarray:
        return self.steps[-1].tau * self.u

    @property
    def offset(self) -> float:
        return -self.steps[-1].tau * self.cut.threshold

    @property
    def density_ratio(self) -> float:
        """Cut density over peak density, plus a standard error and an overfitting term; ≤ 1."""
        correction = np.sqrt(self.cut.density + 1) + _OVERFIT_RATE * len(self.u) * self.score_std
        return min(float(self.cut.density + correction) / self.cut.peak_density, 1.0)


def iter_stages(
    problem: CMLProblem, direction: np.ndarray, schedule: Iterable[float]
) -> Iterator[Stage]:
    """Run a few CEM steps at each `score_std` in `schedule`, until ties violate the balance.

    The offset is set before each stage and is constant during it. Under a wide margin, a free
    offset would move the boundary outside the data.
    """
    max_steps = ClusteringOptions.get_active().stage_step_count
    unlabeled, bounds = problem.known_signs == 0, (problem.min_positives, problem.max_positives)
    u = direction / (np.linalg.norm(direction) or 1.0)
    projections = problem.design.compute_scores(u)
    cut = find_cut(projections[unlabeled], *bounds)
    steps: list[Step] = []
    for score_std in schedule:
        if cut is None:
            return
        tau = score_std / float(projections.std())
        steps += run_cem(problem, tau, u, -tau * cut.threshold, max_steps)
        u = steps[-1].u
        projections = problem.design.compute_scores(u)
        if cut := find_cut(projections[unlabeled], *bounds):
            yield Stage(score_std, tuple(steps), cut)


def refine_stage(problem: CMLProblem, stage: Stage, axes: np.ndarray) -> Stage | None:
    """Repeat on all rows and features a stage that was run on a sketch with these `axes`."""
    sketch_steps = tuple(replace(step, u=axes @ step.u) for step in stage.steps)
    refined = next(iter_stages(problem, sketch_steps[-1].u, [stage.score_std]), None)
    return refined and replace(refined, steps=sketch_steps + refined.steps)
