"""The first two steps of every fit of the generative model: validation and the objective."""

from dataclasses import replace
from typing import Any

from probsvm.data.dataset import Dataset, to_frequency_weights, validate_dataset
from probsvm.data.integer_ranges import find_integer_ranges
from probsvm.data.outliers import RobustRows, bound_outliers, validate_robust
from probsvm.data.partitioned_dataset import validate_partitioned_dataset
from probsvm.data.personal import drop_personal_columns
from probsvm.data.pooling import pool_rare_categories
from probsvm.inference.objectives.objective import (
    ConditionalObjective,
    HingeObjective,
    Objective,
)
from probsvm.inference.objectives.spec import ModelSpec, validate_spec
from probsvm.inference.solvers.conditional import fit_evidence
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS
from probsvm.utils.dask_input import is_dask_collection


def validate_inputs(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    pos_label: Any = None,
    robust: bool = True,
    max_features: int | None = None,
    **model: Any,
) -> tuple[Dataset, ModelSpec]:
    """Validate the data and the `model` arguments of `validate_spec`.

    Rare categories are pooled above `max_features`, which defaults to the objective's own limit.
    """
    notes: tuple[str, ...] = ()
    if is_dask_collection(X):
        if model["h"] is not None or model["tau"] is not None:
            raise ValueError(
                "Dask input takes only the conditional likelihood, so h and tau must be None. "
                "Their solvers need X in memory: pass X.compute(), or a sample."
            )
        dataset, table = validate_partitioned_dataset(X, y, sample_weight, pos_label)
    else:
        table, notes = drop_personal_columns(X)
        dataset = validate_dataset(table, y, sample_weight, pos_label)
    weights = to_frequency_weights(dataset.weights)
    spec = validate_spec(dataset.X.shape[1], **model)
    if max_features or _needs_hessian(spec):
        limit = max_features or MAX_DENSE_COLUMNS
        matrix, columns = pool_rare_categories(dataset.X, dataset.columns, limit)
        dataset = replace(dataset, X=matrix, columns=columns)
    rows = RobustRows.from_unchanged(dataset.X, dataset.columns)
    # A likelihood that models the rows must see them unchanged.
    if validate_robust(robust) and not spec.likelihood.models_features:
        rows = bound_outliers(dataset.X, dataset.columns, weights)
    ranges = find_integer_ranges(
        table, rows, slice(None) if dataset.is_partitioned else weights > 0
    )
    columns = replace(rows.columns, integer_ranges=ranges, notes=notes + rows.columns.notes)
    dataset = replace(dataset, X=rows.clipped, columns=columns, unadjusted_weights=weights)
    return replace(dataset, weights=weights * rows.influence), spec


def _needs_hessian(spec: ModelSpec) -> bool:
    has_default_priors = spec.priors is not None and not any(vars(spec.priors).values())
    return spec.likelihood.models_features or not has_default_priors


def build_objective(dataset: Dataset, spec: ModelSpec) -> Objective:
    """Return the objective. For eq. 10 with priors, this maximizes the evidence first."""
    if _needs_hessian(spec) and dataset.X.shape[1] > MAX_DENSE_COLUMNS:
        raise ValueError(
            f"X has {dataset.X.shape[1]:,} columns, and this fit takes at most "
            f"{MAX_DENSE_COLUMNS:,}. fit_map with its defaults, fit_svm and the classifiers take "
            "any number."
        )
    if spec.likelihood.models_features:
        return HingeObjective.from_dataset(dataset, spec)
    objective = ConditionalObjective.from_dataset(dataset, spec)
    if spec.priors is None:
        return objective
    return replace(objective, evidence_fit=fit_evidence(objective))
