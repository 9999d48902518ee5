"""The class prior and Bayes error that parameters imply, and the inverse maps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import elementwise
from scipy.special import expit, logit

from probsvm.inference.results.integral_evaluator import IntegralEvaluator
from probsvm.models.base_density import BaseDensity
from probsvm.models.joint import validate_base_density
from probsvm.utils.validation import (
    validate_finite,
    validate_fraction,
    validate_integer,
    validate_positive,
)


def class_integrals(
    tau: ArrayLike,
    omega: ArrayLike,
    h: BaseDensity,
    *,
    dim: int | None = None,
    offset: ArrayLike | None = None,
    u: ArrayLike | None = None,
) -> tuple[Any, Any]:
    """Compute I⁺ and I⁻ of eq. 5, for h normalized to integrate to 1.

    Parameters
    ----------
    tau, omega : float or array
        The model's parameters, which broadcast with `offset`.
    h : base density
        Such as `Gaussian()`. τ is meaningful only relative to the scale of h.
    dim : int, optional
        The number of features, which `Ball` and `Radial` require.
    offset : float or array, optional
        b. It is 0 by default, and required if h is off-center: ⟨u, loc⟩ ≠ 0.
    u : array of shape (n,), optional
        The direction, which `Elliptical` requires.

    Returns
    -------
    positive, negative : float or ndarray
        I⁺ and I⁻, each in (0, 1].

    Examples
    --------
    >>> np.round(ps.class_integrals(tau=1.0, omega=0.5, h=ps.Gaussian()), 3).tolist()
    [0.634, 0.634]
    """
    evaluator = _build_evaluator(h, dim, u)
    scalars = _validate_scalars(evaluator, tau, omega, offset)
    return tuple(np.exp(evaluator.compute_log_integrals(*scalars)))


def class_prior(
    tau: ArrayLike,
    omega: ArrayLike,
    h: BaseDensity,
    *,
    dim: int | None = None,
    offset: ArrayLike | None = None,
    u: ArrayLike | None = None,
) -> Any:
    """Compute the class prior p(y = +1) = I⁺ / (I⁺ + I⁻) of eq. 8.

    It decreases in ω and increases in the offset. At offset 0 it lies in (0.269, 0.731).

    Parameters
    ----------
    tau, omega : float or array
        The model's parameters, which broadcast with `offset`.
    h : base density
        Such as `Gaussian()`. τ is meaningful only relative to the scale of h.
    dim : int, optional
        The number of features, which `Ball` and `Radial` require.
    offset : float or array, optional
        b. It is 0 by default, and required if h is off-center: ⟨u, loc⟩ ≠ 0.
    u : array of shape (n,), optional
        The direction, which `Elliptical` requires.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> ps.class_prior(tau=1.0, omega=[0.1, 0.5, 0.9], h=ps.Gaussian()).round(3).tolist()
    [0.649, 0.5, 0.351]
    """
    evaluator = _build_evaluator(h, dim, u)
    scalars = _validate_scalars(evaluator, tau, omega, offset)
    return expit(evaluator.compute_prior_log_odds(*scalars))


def bayes_error(
    tau: ArrayLike,
    omega: ArrayLike,
    h: BaseDensity,
    *,
    dim: int | None = None,
    offset: ArrayLike | None = None,
    u: ArrayLike | None = None,
) -> Any:
    """Compute the error rate of the Bayes rule (eq. 12).

    Parameters
    ----------
    tau, omega : float or array
        The model's parameters, which broadcast with `offset`.
    h : base density
        Such as `Gaussian()`. τ is meaningful only relative to the scale of h.
    dim : int, optional
        The number of features, which `Ball` and `Radial` require.
    offset : float or array, optional
        b. It is 0 by default, and required if h is off-center: ⟨u, loc⟩ ≠ 0.
    u : array of shape (n,), optional
        The direction, which `Elliptical` requires.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> ps.bayes_error(tau=[1.0, 10.0], omega=0.5, h=ps.Gaussian()).round(2).tolist()
    [0.33, 0.09]
    """
    evaluator = _build_evaluator(h, dim, u)
    scalars = _validate_scalars(evaluator, tau, omega, offset)
    return np.exp(evaluator.compute_log_bayes_error(*scalars))


def omega_for_prior(
    prior: ArrayLike,
    tau: ArrayLike,
    h: BaseDensity,
    *,
    dim: int | None = None,
    offset: ArrayLike | None = None,
    u: ArrayLike | None = None,
) -> Any:
    """Find the ω at which `class_prior` equals `prior`.

    Parameters
    ----------
    prior, tau : float or array
        The target p(y = +1) and τ, which broadcast with `offset`.
    h : base density
        Such as `Gaussian()`. τ is meaningful only relative to the scale of h.
    dim : int, optional
        The number of features, which `Ball` and `Radial` require.
    offset : float or array, optional
        b. It is 0 by default, and required if h is off-center: ⟨u, loc⟩ ≠ 0.
    u : array of shape (n,), optional
        The direction, which `Elliptical` requires.

    Returns
    -------
    float or ndarray

    Raises
    ------
    ValueError
        If no ω gives the prior. The message states the attainable range.

    Examples
    --------
    >>> print(ps.omega_for_prior(0.351, tau=1.0, h=ps.Gaussian()).round(2))
    0.9
    """
    evaluator = _build_evaluator(h, dim, u)
    tau, _, offset = _validate_scalars(evaluator, tau, 0.5, offset)
    remedy = "The offset attains every prior: use offset_for_prior."
    return find_omega(evaluator.compute_prior_log_odds, prior, tau, offset, remedy)


def find_omega(
    compute_log_odds: Callable[..., Any], prior: ArrayLike, tau: Any, offset: Any, remedy: str
) -> Any:
    """Invert the log-odds `compute_log_odds(tau, omega, offset)` of the class prior in ω.

    `remedy` ends the error message for a `prior` that no ω attains.
    """
    prior, tau, offset = np.broadcast_arrays(validate_fraction("prior", prior), tau, offset)
    lower, upper = (expit(compute_log_odds(tau, np.full(tau.shape, end), offset)) for end in (1, 0))
    if (is_unattainable := (prior <= lower) | (prior >= upper)).any():
        index = np.unravel_index(is_unattainable.argmax(), prior.shape)
        raise ValueError(
            f"No omega gives a class prior of {prior[index]:g}: with tau = {tau[index]:g} and "
            f"offset = {offset[index]:g} the attainable range is ({lower[index]:.4g}, "
            f"{upper[index]:.4g}). {remedy}"
        )

    def compute_residual(omega: Any, target: Any, tau: Any, offset: Any) -> Any:
        return compute_log_odds(tau, omega, offset) - target

    return _find_root(compute_residual, 0.0, 1.0, logit(prior), tau, offset)


def offset_for_prior(
    prior: ArrayLike,
    tau: ArrayLike,
    omega: ArrayLike,
    h: BaseDensity,
    *,
    dim: int | None = None,
    u: ArrayLike | None = None,
) -> Any:
    """Find the offset at which `class_prior` equals `prior`. Every prior in (0, 1) has one.

    Parameters
    ----------
    prior, tau, omega : float or array
        The target p(y = +1) and the other parameters, which broadcast.
    h : base density
        Such as `Gaussian()`. τ is meaningful only relative to the scale of h.
    dim : int, optional
        The number of features, which `Ball` and `Radial` require.
    u : array of shape (n,), optional
        The direction, which `Elliptical` requires.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> print(ps.offset_for_prior(0.05, tau=3.0, omega=0.5, h=ps.Gaussian()).round(2))
    -7.05
    """
    evaluator = _build_evaluator(h, dim, u)
    tau, omega, _ = _validate_scalars(evaluator, tau, omega, 0.0)
    return _find_offset(evaluator, validate_fraction("prior", prior), tau, omega)


def tau_for_bayes_error(
    error: ArrayLike,
    h: BaseDensity,
    *,
    prior: ArrayLike = 0.5,
    dim: int | None = None,
    u: ArrayLike | None = None,
) -> Any:
    """Find the τ at which the Bayes error equals `error`, at ω = ½ and the offset for `prior`.

    Parameters
    ----------
    error, prior : float or array
        The target error rate and p(y = +1), which broadcast.
    h : base density
        Such as `Gaussian()`. τ is meaningful only relative to the scale of h.
    dim : int, optional
        The number of features, which `Ball` and `Radial` require.
    u : array of shape (n,), optional
        The direction, which `Elliptical` requires.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> tau = ps.tau_for_bayes_error(0.05, ps.Gaussian())
    >>> print(ps.bayes_error(tau, 0.5, ps.Gaussian()).round(6))
    0.05
    """
    evaluator = _build_evaluator(h, dim, u)
    error, prior = validate_fraction("error", error), validate_fraction("prior", prior)
    if np.any(error >= np.minimum(prior, 1 - prior)):
        raise ValueError(
            "error must be below the prior of the rarer class, min(prior, 1 − prior), which is "
            "the error of always predicting the other class."
        )

    def compute_residual(log_tau: Any, target: Any, prior: Any) -> Any:
        tau = np.exp(log_tau) / evaluator.scale
        offset = _find_offset(evaluator, prior, tau, 0.5)
        return evaluator.compute_log_bayes_error(tau, 0.5, offset) - target

    return np.exp(_find_root(compute_residual, 0.0, 2.0, np.log(error), prior)) / evaluator.scale


def _build_evaluator(h: BaseDensity, dim: int | None, u: Any) -> IntegralEvaluator:
    shift, scale = 0.0, 1.0
    if isinstance(h, BaseDensity) and not h.is_radial:
        loc, scale_tril = h.get_affine_map(np.size(u))
        if u is None or np.shape(u) != loc.shape or not np.any(u):
            raise ValueError(
                "With an elliptical h the result depends on the direction: pass a non-zero u of "
                f"shape {loc.shape}. For a fit, use fit.implied_prior(omega)."
            )
        u = validate_finite("u", u)
        u = u / np.linalg.norm(u)
        dim, shift, scale = len(u), float(u @ loc), float(np.linalg.norm(u @ scale_tril))
    if dim is None and getattr(h, "projection_depends_on_dim", False):
        raise ValueError(f"For {h!r} the result depends on the number of features: pass dim.")
    dim = 1 if dim is None else validate_integer("dim", dim)
    validate_base_density(h, dim)
    if h.batch_shape:
        raise ValueError("h must have scalar parameters here. For a batch of them, use SVMJoint.")
    return IntegralEvaluator(
        h.radial.get_projection(dim), float(h.radial.length_scale) * scale, shift
    )


def _validate_scalars(
    evaluator: IntegralEvaluator, tau: Any, omega: Any, offset: Any
) -> tuple[Any, Any, Any]:
    if offset is None and evaluator.shift != 0:
        raise ValueError(
            f"h is centered at ⟨u, loc⟩ = {evaluator.shift:.4g}, not at 0, so offset has no "
            "default. Pass it: offset=fit.offset for a fit, or offset=0 for a model without one."
        )
    tau, omega = validate_positive("tau", tau), validate_fraction("omega", omega)
    return tau, omega, validate_finite("offset", 0.0 if offset is None else offset)


def _find_offset(evaluator: IntegralEvaluator, prior: Any, tau: Any, omega: Any) -> Any:
    def compute_residual(offset: Any, target: Any, tau: Any, omega: Any) -> Any:
        return evaluator.compute_prior_log_odds(tau, omega, offset) - target

    center, width = (
        -tau * evaluator.shift,
        1 + tau * evaluator.scale * evaluator.projection.robust_scale,
    )
    return _find_root(compute_residual, center - width, center + width, logit(prior), tau, omega)


def _find_root(function: Callable[..., Any], lower: Any, upper: Any, *args: Any) -> Any:
    """Return the elementwise root of a monotone function, widening the bracket as needed."""
    bracket = elementwise.bracket_root(function, lower, upper, args=args, maxiter=80).bracket
    result = elementwise.find_root(function, bracket, args=args, tolerances={"xatol": 1e-13})
    if not np.all(result.success):
        raise ValueError("The target is too close to 0 or 1 to attain in float64.")
    return result.x[()]
