"""Tuning values of the row model."""

from dataclasses import dataclass

from probsvm.utils.options import Options


@dataclass(frozen=True)
class RowModelOptions(Options):
    """Tuning values of the model from which `sample_dataset` draws rows. See `use_options`.

    Attributes
    ----------
    min_leaf_rows : int
        The fewest training rows that a leaf summarizes. Larger leaves move synthetic rows away from
        the training rows, and lose detail.
    min_split_gain : float
        The F statistic that a split must reach. It is about 1 for a split that fits only noise.
    smoothing : float
        The standard deviation of the noise that is added to a draw from a leaf's histogram, as a
        multiple of the distance to the nearest other bin that the leaf contains.
    max_trees : int
        The number of trees for each column of a small table. A large table has fewer.
    max_predictors : int
        The number of earlier columns and category indicators in a column's linear regression, and
        the number of candidates for each split.
    max_cells : int
        The trees of a larger table are grown on a subsample with about this many cells.

    Examples
    --------
    >>> with ps.use_options(ps.RowModelOptions(min_leaf_rows=50)):
    ...     ps.RowModelOptions.get_active().min_leaf_rows
    50
    """

    min_leaf_rows: int = 5
    min_split_gain: float = 3.0
    smoothing: float = 1.0
    max_trees: int = 24
    max_predictors: int = 32
    max_cells: int = 600_000
