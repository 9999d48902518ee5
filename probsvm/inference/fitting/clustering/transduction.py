"""Two classes with unlabeled rows: CEM generates boundaries, and cross-validation selects one.

Unlabeled rows are misleading if no low-density region separates the classes. So each boundary is
refitted without each fold of the labels, and its held-out loss is compared with the supervised
model's. It is used only if it is more probable than that model.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from probsvm.inference.fitting.clustering.boundary import (
    Boundary,
    build_boundary,
    build_centered_design,
)
from probsvm.inference.fitting.clustering.cem import CMLProblem, Step
from probsvm.inference.fitting.clustering.continuation import Stage, iter_stages, refine_stage
from probsvm.inference.fitting.clustering.geometry import subsample_index
from probsvm.inference.fitting.clustering.options import ClusteringOptions
from probsvm.inference.fitting.clustering.sketch import Sketch
from probsvm.inference.fitting.gaussian_process.classification import ClassifierSpec, fit_pairs
from probsvm.inference.fitting.multiclass import ClassPair
from probsvm.inference.fitting.svm.calibration import fit_calibration
from probsvm.inference.fitting.svm.folds import assign_folds
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import FeatureMap
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.models.averaged_link import compute_averaged_log_odds
from probsvm.models.links import Link
from probsvm.serialization.schemas import declare_schema

_SCHEDULE = (0.5, 0.55, 1.2, 2.5)
"""The standard deviation of the scores at each stage. The first only initializes the offset."""
_MAX_WIDE_MARGIN_BONUS = 4.0
"""The maximum log-odds added to the widest margin, whose direction has the least variance."""
_PRIOR_LOG_ODDS = 3.0
"""The prior log-odds of a boundary in an empty region. Without a density minimum, the negative."""
_MAX_ERROR_RATE = 0.2
"""The balanced error on the labeled rows at which a density minimum is disregarded."""
_BALANCE_STANDARD_ERRORS = 3.5
"""The maximum difference between the positive fractions of the labeled and unlabeled rows."""


@declare_schema("Transduction", "boundary trust steps")
@dataclass(frozen=True)
class Transduction:
    """The contribution of the unlabeled rows to the model of a pair of classes.

    Attributes
    ----------
    boundary
        The link maps its score to the log-odds of the later class.
    trust
        The weight of those log-odds, at most 1. The supervised model's have weight 1 − `trust`.
    steps
        The CEM steps that produced the boundary.
    """

    boundary: Boundary
    trust: float
    steps: tuple[Step, ...]


def fit_transduction(
    feature_map: FeatureMap,
    supervised: ClassifierSpec,
    X: Matrix,
    pair: ClassPair,
    unlabeled: np.ndarray,
    rng: np.random.Generator,
) -> Transduction | None:
    """Return the best boundary for `pair` and the rows at `unlabeled`; None if none is probable."""
    if len(np.unique(pair.signs)) < 2 or len(unlabeled) < 2:
        return None
    sample = _subsample_pair(pair, rng)
    sketch = Sketch(feature_map, X, np.append(sample.index, subsample_index(unlabeled, rng)), rng)
    stages = _fit_stages(sketch, sample, sample.signs)
    if not stages:
        return None

    # The only row of a class is never held out. Its score affects the slope, but not the loss.
    scores = {name: _compute_scores(stage, sketch, sample) for name, stage in stages.items()}
    folds = assign_folds(sample.signs, rng.random(len(sample.index)))
    codes = (sample.signs > 0).astype(int)
    is_tested, supervised_loss = np.bincount(codes)[codes] > 1, 0.0
    for fold in np.unique(folds[is_tested]):
        test = is_tested & (folds == fold)
        refits = _fit_stages(sketch, sample, sample.signs * ~test)
        for name in stages:
            refit = refits.get(name)
            scores[name][test] = _compute_scores(refit, sketch, sample)[test] if refit else 0.0
        train = filter_pair(pair, ~np.isin(pair.index, sample.index[test]))
        moments = fit_pairs(supervised, X, [train])[0].predict_moments(take_rows(X, sample.index))
        log_odds = compute_averaged_log_odds(supervised.link, *moments)
        supervised_loss += _compute_log_loss(log_odds, sample, test)

    slopes, evidence = {}, {}
    for name, stage in stages.items():
        slopes[name] = _fit_slope(supervised.link, scores[name], sample)
        log_odds = supervised.link.compute_log_odds(slopes[name] * scores[name])
        gain = supervised_loss - _compute_log_loss(log_odds, sample, is_tested)
        evidence[name] = _compute_prior_log_odds(stage, scores[name], sample) + gain
    widest = next(iter(stages))
    bonus = np.clip(evidence[widest] / 2, 0, _MAX_WIDE_MARGIN_BONUS)
    best = max(stages, key=lambda name: evidence[name] + bonus * (name == widest))
    # The candidates divide one prior among them, which corrects for selecting the best of several.
    posterior_log_odds = evidence[best] - np.log(len(stages))
    if posterior_log_odds <= 0:
        return None

    design = build_centered_design(feature_map, X, np.append(pair.index, unlabeled))
    refined = refine_stage(_build_problem(design, pair, pair.signs), stages[best], sketch.axes)
    if not refined:
        return None
    factor = slopes[best] / refined.score_std
    boundary = build_boundary(feature_map, design, factor * refined.w, factor * refined.offset)
    return Transduction(boundary, float(special.expit(posterior_log_odds)), refined.steps)


def filter_pair(pair: ClassPair, selection: np.ndarray) -> ClassPair:
    """Return the rows of `pair` that an index array or a mask selects."""
    return ClassPair(pair.index[selection], pair.signs[selection], pair.weights[selection])


def _fit_stages(sketch: Sketch, pair: ClassPair, known_signs: np.ndarray) -> dict[str, Stage]:
    """Run the continuation from the difference of the class means, and from label propagation."""
    if sketch.points.size == 0:
        return {}
    problem = _build_problem(DesignMatrix(sketch.points), pair, known_signs)
    votes = problem.known_signs * problem.weights
    votes /= np.where(votes > 0, votes.clip(min=0).sum(), -votes.clip(max=0).sum())
    mean_stages = iter_stages(problem, votes @ sketch.points, _SCHEDULE)
    stages = {f"means {k}": stage for k, stage in enumerate(mean_stages) if k > 0}
    propagated = problem.assign_labels(sketch.propagate_values(votes / sketch.graph.sum(axis=1)))
    for stage in iter_stages(problem, sketch.fit_separator(propagated > 0), _SCHEDULE[-1:]):
        stages["propagation"] = stage
    return stages


def _build_problem(design: DesignMatrix, pair: ClassPair, known_signs: np.ndarray) -> CMLProblem:
    """Build the problem whose first rows are those of `pair`. A held-out row has the sign 0."""
    labeled = np.flatnonzero(known_signs)
    signs, weights = np.zeros(len(design)), np.ones(len(design))
    signs[labeled], weights[labeled] = known_signs[labeled], _normalize_weights(pair)[labeled]
    fraction = weights[signs > 0].sum() / weights[labeled].sum()
    radius = _BALANCE_STANDARD_ERRORS * np.sqrt(fraction * (1 - fraction) / (len(labeled) + 2))
    # Each class keeps at least a third of its fraction among the labeled rows.
    low, high = max(fraction - radius, fraction / 3), min(fraction + radius, 1 - (1 - fraction) / 3)
    count = len(design) - len(labeled)
    return CMLProblem(design, signs, weights, int(low * count), int(np.ceil(high * count)))


def _compute_scores(stage: Stage, sketch: Sketch, pair: ClassPair) -> np.ndarray:
    """Return the scores of the pair's rows, scaled to a standard deviation of about 1."""
    return (sketch.points[: len(pair.index)] @ stage.w + stage.offset) / stage.score_std


def _compute_prior_log_odds(stage: Stage, scores: np.ndarray, pair: ClassPair) -> float:
    """Return the log-odds that the stage's density minimum separates the classes."""
    is_error = pair.signs * scores <= 0
    error_rate = float(np.mean([is_error[pair.signs == sign].mean() for sign in (-1, 1)]))
    overlap = max(stage.density_ratio, min(error_rate / _MAX_ERROR_RATE, 1.0))
    return _PRIOR_LOG_ODDS * (1 - 2 * overlap)


def _subsample_pair(pair: ClassPair, rng: np.random.Generator) -> ClassPair:
    """Return a stratified sample of at most about `sample_size` / 2 labeled rows."""
    rate = ClusteringOptions.get_active().sample_size / 2 / len(pair.index)
    classes = (np.flatnonzero(pair.signs == sign) for sign in (-1, 1))
    samples = [subsample_index(index, rng, int(rate * len(index)) + 1) for index in classes]
    return filter_pair(pair, np.sort(np.concatenate(samples)))


def _normalize_weights(pair: ClassPair) -> np.ndarray:
    """Scale the weights to a mean of 1, the weight of an unlabeled row."""
    return pair.weights / pair.weights.mean()


def _compute_log_loss(log_odds: np.ndarray, pair: ClassPair, mask: np.ndarray) -> float:
    return -float((mask * _normalize_weights(pair)) @ special.log_expit(pair.signs * log_odds))


def _fit_slope(link: Link, scores: np.ndarray, pair: ClassPair) -> float:
    """Calibrate the link's slope. Adding the negated scores fixes the offset, and the boundary."""
    scores, signs = np.append(scores, -scores), np.append(pair.signs, -pair.signs)
    return fit_calibration(link, scores, signs, np.tile(_normalize_weights(pair), 2))[0].slope
