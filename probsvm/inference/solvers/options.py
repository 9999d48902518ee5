"""Tuning values of the solvers."""

from dataclasses import dataclass

from probsvm.utils.options import Options


@dataclass(frozen=True, kw_only=True)
class SolverOptions(Options):
    """Tuning values of the solvers, applied with `use_options`. All of them are positive.

    Parameters
    ----------
    max_newton_steps : int, default=200
        The iteration limit of Newton's method on the likelihood of the labels (eq. 10).
    subsample_fraction : float, default=1/16
        Newton's method on eq. 10 starts from the solution for this fraction of the rows, at most ½.
    min_subsample_rows, subsample_rows_per_weight : int, default=1000 and 30
        If that subsample would be smaller, the method starts from 0. Data that are smaller are
        always solved on all rows.
    kink_radius : float, default=4
        The exact mode of eq. 10 is solved on the rows that are within this many root mean square
        score changes of a kink. The other rows are expanded to second order, which is then checked.
    max_propagation_steps : int, default=200
        The iteration limit of expectation propagation. If it is reached, the fit uses Laplace's
        approximation.
    propagation_threshold : float, default=0.1
        The mean posterior variance of the scores above which expectation propagation replaces
        Laplace's approximation. Below the default, the two give the same probabilities.
    max_newton_dimension : int, default=4000
        The largest min(rows, columns) at which a linear SVM may use Newton's method, which factors
        a dense matrix of that size. Larger problems use only coordinate descent.
    max_coordinate_passes : int, default=10000
        The limit on coordinate descent's passes over the data.
    max_stalled_iterations : int, default=12
        The hinge solver stops after this many iterations that do not halve its smallest error,
        because rounding errors then dominate.
    max_working_set_size : int, default=3000
        The limit on the free support vectors in one subproblem of a kernel SVM.
    max_kernel_work : float, default=5e6
        The number of kernel values that a kernel SVM's solver may read for each training row. It
        bounds the run time of a problem that does not converge.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> with ps.use_options(ps.SolverOptions(max_newton_dimension=500)):
    ...     ps.fit_svm(X, y, C=10).w.round(3)
    array([2.])
    """

    max_newton_steps: int = 200
    subsample_fraction: float = 1 / 16
    min_subsample_rows: int = 1000
    subsample_rows_per_weight: int = 30
    kink_radius: float = 4.0
    max_propagation_steps: int = 200
    propagation_threshold: float = 0.1
    max_newton_dimension: int = 4000
    max_coordinate_passes: int = 10_000
    max_stalled_iterations: int = 12
    max_working_set_size: int = 3000
    max_kernel_work: float = 5e6

    def get_min_subsample_size(self, dimension: int) -> int:
        """Return the number of rows from which a subset of rows can stand for all of them."""
        return max(self.min_subsample_rows, self.subsample_rows_per_weight * dimension)
