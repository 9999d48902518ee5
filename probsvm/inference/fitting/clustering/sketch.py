"""A low-rank sample of the rows, on which CEM can compare many starts, and those starts.

scikit-learn's `KMeans`, `kneighbors_graph` and `spectral_embedding` are not used: importing them
takes longer than a typical fit, and the last is several times slower than inverse iteration.
SciPy's `svds` makes a fit to wide data about 10% slower than subspace iteration does.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from probsvm.inference.fitting.clustering import geometry
from probsvm.inference.fitting.clustering.boundary import build_centered_design
from probsvm.inference.fitting.clustering.options import ClusteringOptions
from probsvm.inference.fitting.clustering.thresholds import estimate_density_ratios, find_cut
from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.hinge import solve_svm
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import FeatureMap
from probsvm.linalg.matrix import Matrix, take_rows

_RANK_TOLERANCE = 1e-7
_MAX_JITTERED_COLUMNS = 200
"""Only this many columns, those with the largest loadings, are jittered."""
_DIRECTED_EDGE_WEIGHT = 0.05
"""The weight of an edge between rows of which only one is a nearest neighbor of the other."""
_STOP_PROBABILITY = 1e-3
"""The probability that a random walk on the neighbor graph stops at each step."""
_START_COUNT = 3
"""The number of principal axes, and of graph eigenvectors, that become starts."""
_K_MEANS_RUN_COUNT = 5
_SCAN_RANK = 4
"""The number of leading principal axes that span the scanned directions."""
_SEPARATOR_C, _SEPARATOR_TOLERANCE = 50.0, 1e-2


class Sketch:
    """The training rows at `index`, projected on the leading principal axes of their features.

    Attributes
    ----------
    axes : (feature_count, k)
        Orthonormal. They map a direction among the `points` to one among the features.
    points : (len(index), k)
        Centered. k is 0 if all rows are identical.
    """

    def __init__(
        self, feature_map: FeatureMap, X: Matrix, index: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._kernel, self._X, self._index, self._rng = feature_map.kernel, X, index, rng
        self._options = ClusteringOptions.get_active()
        design = build_centered_design(feature_map, X, index)
        # Subspace iteration needs only matrix products, so sparse rows stay sparse.
        rank = min(*design.shape, self._options.sketch_rank)
        axes = rng.normal(size=(design.feature_count, rank))
        for _ in range(4):
            axes = design.compute_weighted_sum(np.linalg.qr(design.compute_scores(axes))[0])
        axes, singular_values, _ = np.linalg.svd(axes, full_matrices=False)
        self.axes = axes[:, singular_values > _RANK_TOLERANCE * singular_values[0]]
        self.points = design.compute_scores(self.axes)

    @cached_property
    def jittered_points(self) -> np.ndarray:
        """The points, with discrete columns spread uniformly between levels (linear kernel).

        A density minimum that remains is a property of the data and not of the encoding.
        """
        if not self._kernel.is_linear:
            return self.points
        columns = np.argsort(-np.vecdot(self.axes, self.axes))[:_MAX_JITTERED_COLUMNS]
        values = np.sort(geometry.take_dense_columns(take_rows(self._X, self._index), columns), 0)
        intervals = np.count_nonzero(np.diff(values, axis=0), axis=0)
        spacing = np.ptp(values, axis=0) / intervals.clip(min=1)
        jitter = self._rng.random(values.shape) * spacing
        jitter = (jitter - jitter.mean(axis=0)) * (intervals < self._options.max_level_count)
        return self.points + jitter / np.asarray(self._kernel.scale)[columns] @ self.axes[columns]

    @cached_property
    def graph(self) -> sparse.csr_array:
        """The symmetric adjacency matrix of the k-nearest-neighbor graph."""
        m = len(self._index)
        k = min(self._options.neighbor_count, (m + 3) // 4)
        gram = self._kernel.compute_gram(self._X, self._index)
        distances = geometry.compute_squared_distances(gram)
        np.fill_diagonal(distances, np.inf)
        neighbors = np.argpartition(distances, k - 1)[:, :k].ravel()
        edges = sparse.csr_array((np.ones(m * k), neighbors, k * np.arange(m + 1)), (m, m))
        # A row at the end of a cluster can have neighbors in another, but rarely mutual ones.
        return edges * edges.T + _DIRECTED_EDGE_WEIGHT * (edges + edges.T)

    def compute_normalized_cut(self, positive: np.ndarray) -> float:
        """Return 0 if the mask `positive` cuts no graph edge, and about 1 if it is random."""
        cut_fraction = positive @ (self.graph @ (1.0 - positive)) / self.graph.sum()
        return float(cut_fraction / positive.var())

    def propagate_values(self, values: np.ndarray) -> np.ndarray:
        """Average `values` of shape (m,) or (m, k) over long random walks on the graph."""
        return self._laplacian_lu.solve(_STOP_PROBABILITY * (self.graph.sum(axis=1) * values.T).T)

    def iter_variance_starts(self) -> Iterator[np.ndarray]:
        """Yield directions of high variance: that of 2-means, and the leading principal axes."""
        runs = (self._run_two_means() for _ in range(_K_MEANS_RUN_COUNT))
        yield max(runs, key=lambda run: run[0])[1]
        yield from np.eye(self.points.shape[1])[:_START_COUNT]

    def iter_density_starts(self, min_positives: int, max_positives: int) -> Iterator[np.ndarray]:
        """Yield directions with a density minimum: the best of a random scan, and spectral ones."""
        std = self.points.std(axis=0)
        directions = self._rng.normal(size=(self._options.scan_direction_count, len(std))) / std
        directions[:, _SCAN_RANK:] = 0
        ratios = estimate_density_ratios(directions @ self.points.T, min_positives, max_positives)
        yield directions[ratios.argmin()]

        # Inverse subspace iteration for the eigenvectors of the Laplacian's lowest eigenvalues.
        vectors = self._rng.normal(size=(len(self.points), 2 * _START_COUNT))
        for _ in range(12):
            vectors = self.propagate_values(vectors)
            vectors = np.linalg.qr(vectors - vectors.mean(axis=0))[0]
        for vector in vectors.T[:_START_COUNT]:
            if cut := find_cut(vector, min_positives, max_positives):
                yield self.fit_separator(vector > cut.threshold)

    def fit_separator(self, positive: np.ndarray) -> np.ndarray:
        """Return the direction of an SVM for the mask `positive`, with balanced class weights."""
        design = DesignMatrix(self.points / self.points[:, 0].std(), intercept=True)
        costs = 1 / np.where(positive, positive.sum(), (~positive).sum())
        hinge_loss = HingeLoss(design, 2.0 * positive - 1, costs)
        return solve_svm(hinge_loss, _SEPARATOR_C, tol=_SEPARATOR_TOLERANCE).theta[:-1]

    @cached_property
    def _laplacian_lu(self) -> SuperLU:
        degrees = sparse.diags_array(self.graph.sum(axis=1))
        laplacian = (degrees - (1 - _STOP_PROBABILITY) * self.graph).tocsc()
        return splu(laplacian, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})

    def _run_two_means(self) -> tuple[float, np.ndarray]:
        """Return the variance between two clusters, and the direction between their means."""
        # The points are centered, so one cluster's sum is parallel to the difference of the means.
        direction = self.points[self._rng.integers(len(self.points))]
        threshold, between_variance = 0.0, 0.0
        for _ in range(20):
            positive = self.points @ direction > threshold
            if positive.all() or not positive.any():
                break
            direction = positive @ self.points / len(positive)
            between_variance = direction @ direction / positive.var()
            threshold = between_variance * (1 / 2 - positive.mean())
        return between_variance, direction
