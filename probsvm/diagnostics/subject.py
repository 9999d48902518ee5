"""Conversion of a fit, a posterior or an `SVMJoint`, with its rows, to a `Sample`."""

from typing import Any

import jax
import numpy as np

from probsvm.data import evaluation
from probsvm.data.dataset import Dataset, validate_dataset
from probsvm.diagnostics.sample import (
    CompletionSample,
    ConditionalSample,
    JointSample,
    Sample,
    bound_influence,
)
from probsvm.inference.objectives.likelihoods import JointLikelihood
from probsvm.inference.results.fit import Fit
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.linalg.scaling import fit_scaling
from probsvm.models.joint import SVMJoint
from probsvm.models.radial_densities import Gaussian

_VARIANCE_TOLERANCE = 1e-4
"""Of a standardized column. It exceeds the rounding error of a distribution in float32."""


def build_sample(model: Any, X: Any, y: Any, sample_weight: Any, pos_label: Any = None) -> Sample:
    """Validate and encode the rows, and drop those of weight 0.

    A posterior is evaluated at its mode, by default on its training rows.
    """
    is_encoded = X is None and y is None and sample_weight is None
    if not isinstance(model, Fit | SVMJoint):
        if not hasattr(model, "posterior"):
            raise TypeError(
                "Expected an SVMJoint or the result of fit_map, fit_ml or sample_posterior, but "
                f"got {type(model).__name__}. plot_reliability shows a classifier's calibration."
            )
        # Deferred, because the import takes longer than a check.
        from probsvm.inference.results.posterior_data import PosteriorView

        view = PosteriorView(model)
        model = view.mode
        if is_encoded:
            X, y, sample_weight = view.X.values, view.y, view.weights
    if X is None or y is None:
        raise ValueError("Pass both X and y. Only a posterior stores its training rows.")
    if isinstance(model, SVMJoint):
        return _build_joint_sample(model, validate_dataset(X, y, sample_weight, pos_label))
    if pos_label is not None and pos_label != model.pos_label:
        raise ValueError(f"pos_label is {pos_label!r}, but that of the fit is {model.pos_label!r}.")
    labels = model.classes, model.positive
    X, signs, weights = evaluation.validate_evaluation_data(X, y, sample_weight, *labels)
    X = X if is_encoded else model.columns.read(X)
    sample = build_fit_sample(model, Dataset(X, signs, weights, *labels, model.columns))
    if is_encoded:
        sample.variance_ratio = None
    return sample


def build_fit_sample(fit: Fit, dataset: Dataset) -> Sample:
    """Return the sample of encoded rows of positive weight for the fit's likelihood."""
    return (JointSample if fit.get_likelihood().models_features else ConditionalSample)(
        fit, dataset
    )


def _build_joint_sample(joint: SVMJoint, dataset: Dataset) -> Sample:
    if joint.batch_shape:
        raise ValueError(f"The distribution must have no batch shape, but has {joint.batch_shape}.")
    if dataset.X.shape[1] != joint.dim:
        raise ValueError(f"X has {dataset.X.shape[1]} features, but the SVMJoint has {joint.dim}.")
    if not (has_weight := dataset.weights > 0).all():
        rows = (
            take_rows(dataset.X, has_weight),
            dataset.signs[has_weight],
            dataset.weights[has_weight],
        )
        dataset = Dataset(*rows, dataset.classes, dataset.positive, dataset.columns)
    joint = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), joint)
    if _is_completion_of(joint, dataset):
        sample: Sample = CompletionSample(
            _wrap_joint(joint, dataset, "tau", "omega", "offset"), dataset
        )
        sample.variance_ratio = None
    else:
        # Only the leverages of `CompletionSample` are defined for a singular covariance.
        sample = (CompletionSample if joint.h.is_singular else JointSample)(
            _wrap_joint(joint, dataset), dataset
        )
        sample.variance_ratio = 0.0
    return sample


def _wrap_joint(joint: SVMJoint, dataset: Dataset, *learned: str) -> Fit:
    """Return a `Fit` with the parameters of `joint`, and the labels and columns of `dataset`."""
    w, offset = np.asarray(joint.w), float(joint.offset)
    with jax.enable_x64(True):
        unit_w, unit_offset = joint.h.to_unit_score(joint.w, joint.offset)
    return Fit(
        w=w,
        omega=float(joint.omega),
        offset=offset,
        h=joint.h,
        unit_tau=float(np.linalg.norm(unit_w)),
        unit_offset=float(unit_offset),
        estimator="ML",
        likelihood=JointLikelihood.name,
        learned=learned,
        log_likelihood=np.nan,
        converged=True,
        is_global=False,
        C=None,
        omega_on_boundary=False,
        omega_identified=True,
        classes=dataset.classes,
        positive=dataset.positive,
        columns=dataset.columns,
        size=np.inf,
        class_rate=np.nan,
    )


def _is_completion_of(joint: SVMJoint, dataset: Dataset) -> bool:
    """Return whether h is the Gaussian that `fit_elliptical_density` gives for these rows.

    Given the score, each column then has the same variance under h as in the rows.
    """
    if joint.h.is_radial or not isinstance(joint.h.radial, Gaussian) or joint.dim == 1:
        return False
    if _has_residual_variances(joint, dataset.X, dataset.weights):
        return True
    clipped, influence = bound_influence(dataset)
    return _has_residual_variances(joint, clipped, dataset.weights * influence)


def _has_residual_variances(joint: SVMJoint, X: Matrix, weights: np.ndarray) -> bool:
    fractions, scaling = weights / weights.sum(), fit_scaling(X, weights)
    factor = joint.h.get_affine_map(joint.dim)[1] / scaling.scale[:, None]
    theta, variances = np.asarray(joint.w) * scaling.scale, []
    for covariance in (factor @ factor.T, DesignMatrix(X, scaling).compute_gram(fractions)):
        explained = (covariance @ theta) ** 2 / (theta @ covariance @ theta or 1.0)
        variances.append(covariance.diagonal() - explained)
    return bool(np.abs(variances[0] - variances[1]).max() < _VARIANCE_TOLERANCE)
