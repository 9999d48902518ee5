"""Maximum likelihood and maximum a posteriori fits of the generative model."""

from typing import Any

from probsvm.inference.fitting.generative.kernel_features import map_to_kernel_features
from probsvm.inference.fitting.generative.optimization import optimize_model
from probsvm.inference.fitting.generative.preparation import validate_inputs
from probsvm.inference.fitting.generative.row_distribution import attach_row_model
from probsvm.inference.objectives.spec import ParameterChoice
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.point_estimate import build_fit
from probsvm.models.base_density import BaseDensity
from probsvm.models.kernels import parse_kernel
from probsvm.models.priors import Priors
from probsvm.utils.dask_input import is_dask_collection


def fit_ml(
    X: Any,
    y: Any,
    *,
    h: BaseDensity | None = None,
    tau: float | None = None,
    omega: ParameterChoice = "auto",
    offset: ParameterChoice = "auto",
    pos_label: Any = None,
    sample_weight: Any = None,
    robust: bool = True,
) -> Fit:
    """Fit the model by maximum likelihood.

    The given arguments select the likelihood:

    - Neither `h` nor `tau`: eq. 10, which assumes nothing about x and suits raw data. τ and the
      offset are learned, ω = ½, and h is free to follow the rows.
    - `h`: the joint likelihood, eq. 13. τ and ω are learned and the offset is 0.
    - `tau`: eq. 14, the SVM's direction. ω = ½ and the offset is 0. With `h` too, it is eq. 13
      at that τ.

    If neither `omega` nor `offset` is given and an offset of 0 misses the class rate, the offset is
    learned: with `h` by eq. 13, and with only `tau` by eq. 10 at that τ.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (m, n)
        Without `h` and `tau`, a Dask array or data frame is read partition by partition.
    y : array of shape (m,)
        Labels of two classes.
    h : base density, optional
        Give it only if it is known. `Gaussian(scale=None)` learns its scale.
    tau, omega, offset : float, None or "auto"
        A number fixes the parameter and None learns it.
    pos_label : optional
        The label of the positive class. By default, the one that sorts last.
    sample_weight : array of shape (m,), optional
        A row of weight k counts as k rows. Weights with a mean below 1 are scaled to a mean of 1.
    robust : bool
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies to eq. 10 only: with `h` or `tau`, every row is used as given.

    Returns
    -------
    Fit

    Raises
    ------
    ValueError
        If the data are separable, so that no finite τ maximizes the likelihood. Use `fit_map`.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.7, [3.0, 4.0]), 20_000, seed=0)
    >>> fit = ps.fit_ml(X, y, h=ps.Gaussian())
    >>> round(fit.tau), round(fit.omega, 1)
    (2, 0.7)
    """
    arguments = {"h": h, "tau": tau, "omega": omega, "offset": offset, "priors": None}
    dataset, spec = validate_inputs(X, y, sample_weight, pos_label, robust, None, **arguments)
    return attach_row_model(build_fit(*optimize_model(dataset, spec)), X, dataset)


def fit_map(
    X: Any,
    y: Any,
    *,
    priors: Priors | None = None,
    h: BaseDensity | None = None,
    tau: float | None = None,
    omega: ParameterChoice = "auto",
    offset: ParameterChoice = "auto",
    pos_label: Any = None,
    sample_weight: Any = None,
    robust: bool = True,
    kernel: str = "linear",
    gamma: float | None = None,
) -> Fit:
    """Fit the model at the mode of its posterior, which exists for separable data too.

    For raw data, give only X and y. `fit_ml` describes how `h` and `tau` select the likelihood.
    Without either, ω is learned too: like the scale of the default prior on w, by the evidence.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (m, n)
        Without `h` and `tau`, a Dask array or data frame is read partition by partition.
    y : array of shape (m,)
        Labels of two classes.
    priors : Priors, optional
        With a prior on τ, the mode is that in (τ, u). `Priors` describes the defaults.
    h : base density, optional
        Give it only if it is known. `Gaussian(scale=None)` learns its scale.
    tau, omega, offset : float, None or "auto"
        A number fixes the parameter and None learns it.
    pos_label : optional
        The label of the positive class. By default, the one that sorts last.
    sample_weight : array of shape (m,), optional
        A row of weight k counts as k rows. Weights with a mean below 1 are scaled to a mean of 1.
    robust : bool
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies to eq. 10 only: with `h` or `tau`, every row is used as given.
    kernel : {"linear", "rbf", "poly"}
        A non-linear kernel makes the score a function of the scaled columns, expanded on means of
        groups of rows. It requires the conditional likelihood. "poly" has degree 3.
    gamma : float, optional
        The kernel's coefficient. By default the evidence selects it.

    Returns
    -------
    Fit

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> fit = ps.fit_map(*load_breast_cancer(return_X_y=True, as_frame=True))
    >>> round(fit.class_prior, 3), round(fit.class_rate, 3)
    (0.627, 0.627)
    """
    priors = Priors() if priors is None else priors
    arguments = {"h": h, "tau": tau, "omega": omega, "offset": offset, "priors": priors}
    parsed_kernel = parse_kernel(kernel, gamma)
    if is_dask_collection(X) and not parsed_kernel.is_linear:
        raise ValueError(f"Dask input takes only kernel='linear', but got {kernel!r}.")
    dataset, spec = validate_inputs(X, y, sample_weight, pos_label, robust, None, **arguments)
    dataset = map_to_kernel_features(dataset, spec, parsed_kernel)
    return attach_row_model(build_fit(*optimize_model(dataset, spec)), X, dataset)
