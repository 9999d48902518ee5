"""The model in plain NumPyro, for users' own NUTS and SVI."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from probsvm.data.columns import ColumnEncoder
from probsvm.data.dataset import Dataset, to_frequency_weights
from probsvm.data.frames import get_column_names
from probsvm.inference.fitting.generative.optimization import optimize_model
from probsvm.inference.fitting.generative.preparation import build_objective, validate_inputs
from probsvm.inference.objectives.likelihoods import OFFSET_PRIOR_SCALE
from probsvm.inference.objectives.scale_prior import DEGREES_OF_FREEDOM
from probsvm.inference.objectives.spec import ModelSpec, ParameterChoice, validate_spec
from probsvm.inference.results.numpyro_data import encode_constants
from probsvm.inference.results.training_table import encode_training_table
from probsvm.models.base_density import BaseDensity, RadialDensity
from probsvm.models.joint import SVMJoint, compute_norm
from probsvm.models.packing import pack, to_signs
from probsvm.models.priors import Isotropic, Priors
from probsvm.models.radial_densities import Gaussian
from probsvm.models.tracing import is_concrete, to_jax_floats
from probsvm.models.weighted import Weighted


def svm_model(
    X: Any,
    y: Any = None,
    *,
    priors: Priors | None = None,
    h: BaseDensity | None = None,
    tau: float | None = None,
    omega: ParameterChoice = "auto",
    offset: ParameterChoice = "auto",
    sample_weight: Any = None,
    robust: bool = True,
) -> None:
    """Declare the NumPyro model whose posterior `sample_posterior` draws from.

    The sites are w, tau and u, and omega, offset and the parameters of h if they are learned. The
    observed site is "xy", or for the conditional likelihood "y" (1 for the positive class).

    A trace that is not compiled also has observed sites named "probsvm_...", of log density 0. They
    carry the rows and the arguments into `az.from_numpyro`, so that `predict_posterior`, `loo` and
    the other functions of a posterior take its result.

    Without h, the default prior on w is scaled to the data, which must then be concrete. To
    draw from the prior or to `jit` over the data, give priors for offset and w or tau. Likewise,
    only concrete data can show that the default offset of 0 misses the class rate.

    Parameters
    ----------
    X : array of shape (m, n)
    y : array of shape (m,), optional
        Labels as for `pack`. If None, the observed site is sampled.
    priors, h, tau, omega, offset, sample_weight
        As for `fit_map`.
    robust : bool
        As for `fit_map`, if X and y are given and not traced. Each sentinel adds an entry to w, so
        new rows then need the same features: pass `fit_map(X, y).columns.read(new_rows)`.

    Returns
    -------
    None

    Examples
    --------
    >>> import numpyro
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 50, seed=0)
    >>> model = numpyro.handlers.trace(numpyro.handlers.seed(ps.svm_model, 0))
    >>> list(model.get_trace(X, y, h=ps.Gaussian()))[:6]
    ['w', 'omega', 'tau', 'u', 'row', 'xy']
    """
    priors = Priors() if priors is None else priors
    arguments: dict[str, Any] = {"h": h, "tau": tau, "omega": omega, "offset": offset}
    rows = to_jax_floats(X)
    if rows.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), but has {rows.shape}.")
    row_count, dim = rows.shape
    weights = None if sample_weight is None else to_frequency_weights(to_jax_floats(sample_weight))
    spec = validate_spec(dim, priors=priors, **arguments)
    spec.validate_for_posterior(dim)

    def validate_data() -> tuple[Dataset, ModelSpec]:
        # The same preprocessing as in `fit_map`, so that outliers have the same effect.
        data = np.asarray(X), y, sample_weight
        return validate_inputs(*data, None, robust, priors=priors, **arguments)

    objective: Any = None
    dataset: Dataset | None = None
    has_data = y is not None and is_concrete([X, y, sample_weight, h])
    with jax.ensure_compile_time_eval():
        has_both_classes = has_data and len(np.unique(to_signs(y))) == 2
    if spec.has_provisional_offset and has_both_classes:
        # A fit decides whether the offset is learned, even while NumPyro traces this function.
        dataset, spec = validate_data()
        with jax.core.eval_context():
            objective = optimize_model(dataset, spec, tolerance=0.1)[0]
        spec = objective.spec
    elif not spec.likelihood.models_features:
        needs_evidence = priors.tau is None and priors.w is None
        needs_evidence |= priors.offset is None and spec.offset is None
        if needs_evidence and not has_data:
            raise ValueError(
                "Without h, the default priors are set from the data, but y is None or the data "
                "are traced. Give priors for the offset and for w or tau, or pass h."
            )
        if needs_evidence or has_both_classes:
            dataset, spec = validate_data()
            rows = to_jax_floats(dataset.X)
            weights = None if np.all(dataset.weights == 1) else to_jax_floats(dataset.weights)
            dim, objective = rows.shape[1], needs_evidence and build_objective(dataset, spec)
    initial_h = h.radial if h else None
    if initial_h and spec.learned_h_parameters:
        initial_h = _estimate_initial_h(initial_h, X, sample_weight)

    joint = sample_joint(spec, dim, initial_h, objective)
    value = None if y is None else pack(rows, y)
    # At a given τ, ω and offset, any radial h adds only a constant.
    likelihood: dist.Distribution = joint
    if not spec.likelihood.models_features:
        likelihood = joint.conditional(rows)
        value = None if value is None else (value[:, -1] + 1) / 2
    with numpyro.plate("row", row_count):
        weighted = likelihood if weights is None else Weighted(likelihood, weights)
        numpyro.sample(spec.likelihood.observed_site, weighted, obs=value)
    # In a compiled trace, `Predictive` and `log_likelihood` would repeat these sites for each draw.
    if has_both_classes and is_concrete(joint):
        _declare_constants(X, dataset or validate_data()[0], spec)


def _declare_constants(X: Any, dataset: Dataset, spec: ModelSpec) -> None:
    """Declare the sites from which `convert_numpyro_tree` rebuilds the data and the model."""
    if isinstance(X, pd.DataFrame):
        names, encoded = get_column_names(X), dataset.columns
        columns = ColumnEncoder(
            len(names), names, names, encoded.notes, averages=X.mean().to_numpy()
        )
        if encoded.sentinels:
            columns = columns.with_sentinels(encoded.sentinels, np.asarray(encoded.averages))
        dataset = replace(dataset, columns=columns)
    table = None if spec.likelihood.models_features else encode_training_table(X, dataset)
    for name, values in encode_constants(dataset, spec, table).items():
        constant = dist.ImproperUniform(
            dist.constraints.real, (), values.shape, validate_args=False
        )
        numpyro.sample(name, constant, obs=values)


def _estimate_initial_h(h: RadialDensity, X: Any, sample_weight: Any) -> RadialDensity:
    """Return h at the initial values that set the default priors, in NumPy unless X is traced."""
    convert = partial(np.asarray, dtype=float) if is_concrete([X, sample_weight]) else to_jax_floats
    rows = convert(X)
    weights = convert(np.ones(len(rows)) if sample_weight is None else sample_weight)
    squared_radii, weights = (rows**2).sum(axis=1), to_frequency_weights(weights)
    return h.with_parameters(h.estimate_parameters(squared_radii, weights, rows.shape[1]))


def sample_joint(
    spec: ModelSpec, dim: int, initial_h: RadialDensity | None, conditional: Any
) -> SVMJoint:
    """Sample the learned parameters from their priors, as NumPyro sites.

    `conditional` is the `ConditionalObjective` that scales the default prior without h.
    """
    priors, h = spec.build_priors(initial_h, dim), spec.h or Gaussian()
    if spec.tau is not None:
        # Only the direction matters. The norm stays near 1, away from the singularity at 0.
        direction = numpyro.sample("direction", Isotropic(dist.LogNormal(0.0, 0.2), dim))
        w = numpyro.deterministic("w", spec.tau * direction / compute_norm(direction)[..., None])
    elif "w" in priors:
        w = numpyro.sample("w", priors["w"])
    elif "tau" not in priors:
        scaled_w = numpyro.sample(
            "scaled_w", dist.MultivariateStudentT(DEGREES_OF_FREEDOM, jnp.zeros(dim), jnp.eye(dim))
        )
        if conditional.row_space_projection is not None:
            scaled_w = scaled_w @ to_jax_floats(conditional.row_space_projection)
        scales = conditional.typical_precision**-0.5 / conditional.design.scaling.scale
        w = numpyro.deterministic("w", scaled_w * to_jax_floats(scales))
    elif h.is_radial:
        w = numpyro.sample("w", Isotropic(priors["tau"], dim))
    else:
        scaled_w = numpyro.sample("scaled_w", Isotropic(priors["tau"], dim))
        scale_tril = to_jax_floats(h.get_affine_map(dim)[1])
        w = numpyro.deterministic("w", jnp.linalg.solve(scale_tril.T, scaled_w))

    def sample_scalar(name: str, fixed_value: Any = None) -> Any:
        return numpyro.sample(name, priors[name]) if name in priors else fixed_value

    if (offset := sample_scalar("offset", spec.offset)) is None:
        score = numpyro.sample("central_score", dist.Normal(0.0, OFFSET_PRIOR_SCALE))
        center = to_jax_floats(conditional.design.scaling.center)
        offset = numpyro.deterministic("offset", score - w @ center)
    if h.learned_parameters:
        h = h.radial.with_parameters({name: sample_scalar(name) for name in h.learned_parameters})
    joint = SVMJoint.from_weights(w, sample_scalar("omega", spec.omega), h, offset)
    numpyro.deterministic("tau", joint.tau)
    numpyro.deterministic("u", joint.u)
    return joint
