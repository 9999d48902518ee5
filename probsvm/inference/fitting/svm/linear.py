"""The linear SVM of eq. 2, in the user's units and labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from probsvm.data.columns import ColumnEncoder
from probsvm.data.dataset import Dataset, validate_dataset
from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.hinge import solve_svm
from probsvm.inference.solvers.hinge_solution import HingeSolution
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.scaling import fit_approximate_centering
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.exceptions import warn_caller
from probsvm.utils.validation import validate_finite, validate_fraction, validate_positive


@dataclass(frozen=True, repr=False, eq=False)
class LinearRule:
    """A classifier that predicts the last of `classes` where ⟨w, x⟩ + offset ≥ threshold."""

    w: np.ndarray
    offset: float
    threshold: float
    classes: np.ndarray
    columns: ColumnEncoder

    @property
    def tau(self) -> float:
        """‖w‖, the reciprocal of the margin."""
        return float(np.linalg.norm(self.w))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the score ⟨w, x⟩ + offset of each row, of shape (m,)."""
        return DesignMatrix(self.columns.read(X)).compute_scores(self.w) + self.offset

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row, of shape (m,)."""
        return self.classes[(self.decision_function(X) >= self.threshold).astype(int)]

    def _format_summary(self) -> str:
        names = self.columns.names or [f"x{j}" for j in range(len(self.w))]
        largest = np.argsort(-np.abs(self.w))[:6]
        weights = [f"{names[j]} {self.w[j]:+.4g}" for j in largest] + ["..."] * (len(self.w) > 6)
        negative, positive = self.classes.tolist()
        lines = [
            f"predicts  {positive!r} where the score is {self.threshold:g} or more, "
            f"else {negative!r}",
            f"tau       {self.tau:.6g}",
            f"offset    {self.offset:.6g}",
            f"w         {', '.join(weights)}",
        ]
        return "\n".join(f"  {line}" for line in [*lines, *self.columns.notes])


@declare_schema(
    "SVMFit", "w offset threshold classes columns C omega support duals objective gap converged"
)
@dataclass(frozen=True, repr=False, eq=False)
class SVMFit(LinearRule):
    """A fitted linear SVM, as `fit_svm` returns it. `predict` is eq. 1.

    Attributes
    ----------
    w : ndarray of shape (n,)
        The weights, in the units of X.
    offset : float
        The intercept.
    tau : float
        ‖w‖, the reciprocal of the margin.
    C, omega : float
        The cost of slack, and the cost factor of the positive class.
    classes : ndarray of shape (2,)
        The sorted labels. The last is the positive class.
    support : ndarray of shape (k,)
        The indices of the support vectors among the training rows.
    duals : ndarray of shape (k,)
        Their signed dual variables αᵢyᵢ, so that ``w == duals @ X[support]``.
    objective : float
        ‖w‖²/2 + C Σ 2ωʸ ℓ(y f), with each row's sample weight.
    gap : float
        The relative duality gap: a proven bound on the excess of `objective` over its minimum.
    converged : bool
        Whether `gap` is within `tol`.

    Examples
    --------
    >>> svm = ps.fit_svm([[-3.0], [-1.0], [1.0]], ["no", "no", "yes"], C=10)
    >>> svm.support.tolist(), svm.predict([[2.0]]).tolist()
    ([1, 2], ['yes'])
    """

    C: float
    omega: float
    support: np.ndarray
    duals: np.ndarray
    objective: float
    gap: float
    converged: bool

    def __repr__(self) -> str:
        return (
            f"Linear SVM, C = {self.C:g}, omega = {self.omega:g}\n{self._format_summary()}\n"
            f"  {len(self.support)} support vectors; objective {self.objective:.8g}, within "
            f"{self.gap:.1e} of its minimum{'' if self.converged else ' (not converged)'}"
        )


def fit_svm(
    X: Any,
    y: Any,
    *,
    C: float,
    omega: float = 0.5,
    offset: float | None = None,
    sample_weight: Any = None,
    tol: float = 1e-8,
) -> SVMFit:
    """Minimize ‖w‖²/2 + C Σ 2ωʸ max(0, 1 − y(⟨w, x⟩ + offset)): eq. 2 with C = 1/2λ.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (m, n)
        Used in its own units. Sparse input stays sparse, and a memory map is not loaded whole.
    y : array of shape (m,)
        Two distinct labels. The last in sorted order is the positive class.
    C : float
        The cost of slack, as in scikit-learn's `SVC`.
    omega : float in (0, 1)
        The cost factor of the positive class. The negative class has 1 − omega.
    offset : float, optional
        None learns the intercept without a penalty. A number fixes it; the paper's is 0.
    sample_weight : array of shape (m,), optional
        The frequency weight of each row.
    tol : float
        The relative duality gap at which to stop.

    Returns
    -------
    SVMFit

    Examples
    --------
    >>> svm = ps.fit_svm([[0.0], [1.0]], [0, 1], C=10)
    >>> svm.w.round(3).tolist(), round(svm.offset, 3)
    ([2.0], -1.0)
    """
    C, tol = float(validate_positive("C", C)), float(validate_fraction("tol", tol))
    omega = float(validate_fraction("omega", omega))
    dataset = validate_dataset(X, y, sample_weight)
    hinge_loss = build_hinge_loss(dataset, omega, offset)
    solution = solve_svm(hinge_loss, C, tol=tol)
    warn_unless_converged(solution)
    support = np.flatnonzero(solution.duals > 0)
    return SVMFit(
        *unscale_theta(hinge_loss, solution.theta, offset),
        threshold=0.0,
        classes=dataset.classes,
        columns=dataset.columns,
        C=C,
        omega=omega,
        support=support,
        duals=(solution.duals * dataset.signs)[support],
        objective=solution.objective,
        gap=solution.gap,
        converged=solution.converged,
    )


def build_hinge_loss(dataset: Dataset, omega: float, offset: float | None) -> HingeLoss:
    """Return the hinge loss of eq. 2 with costs 2ωʸ. A fixed `offset` shifts its targets."""
    X, signs = dataset.X, dataset.signs
    costs = dataset.weights * (1 + (2 * omega - 1) * signs)
    if offset is None:
        design = DesignMatrix(X, fit_approximate_centering(X, costs), True)
        return HingeLoss(design.sparsify(), signs, costs)
    targets = 1 - signs * validate_finite("offset", offset)
    return HingeLoss(DesignMatrix(X).sparsify(), signs, costs, targets)


def unscale_theta(
    hinge_loss: HingeLoss, theta: np.ndarray, offset: float | None
) -> tuple[np.ndarray, float]:
    """Return w and the offset in the units of X, for a loss that `build_hinge_loss` built."""
    w, intercept = hinge_loss.design.scaling.unscale_weights(theta)
    return w, float(intercept if offset is None else offset)


def warn_unless_converged(solution: HingeSolution) -> None:
    """Issue a `ConvergenceWarning` at the public function's caller if `solution` needs one."""
    if not solution.converged:
        warn_caller(
            f"The SVM solver stopped at a relative duality gap of {solution.gap:.1e}. Bring the "
            "columns to similar scales, lower C or raise tol.",
            ConvergenceWarning,
        )
