"""`Forest`: a conditional distribution of integer codes, as trees with histograms in the leaves."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from probsvm.row_model import trees
from probsvm.row_model.features import count_columns
from probsvm.row_model.options import RowModelOptions
from probsvm.serialization.schemas import declare_schema

_REBALANCING_PASSES = 12
_PREFIX_SIZE = 200


@declare_schema("Forest", "roots features thresholds children offsets codes cumulative")
@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose nodes are numbered consecutively. Each draw uses one tree, chosen at random.

    Attributes
    ----------
    roots : ndarray of shape (tree_count,)
    features, thresholds, children : ndarray of shape (node_count,)
        A leaf has feature −1. The right child follows the left one, which `children` gives.
    offsets : ndarray of shape (node_count + 1,)
        The range of each leaf's histogram in `codes` and `cumulative`.
    codes, cumulative : ndarray
        The codes that occur in each leaf, in increasing order, and their cumulative probabilities.
    """

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    offsets: np.ndarray
    codes: np.ndarray
    cumulative: np.ndarray

    def __post_init__(self) -> None:
        if np.any(self.children <= np.arange(len(self.children))):
            raise ValueError("a tree contains a cycle")

    def draw_entries(
        self, features: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return an index into `codes` for each of `rows`, which index the last axis."""
        splits = self.roots, self.features, self.thresholds, self.children
        arrays, uniforms = (*splits, self.offsets, self.cumulative), rng.random((2, len(rows)))
        return trees.draw_entries(arrays, features, count_columns(features), rows, uniforms)

    def draw_at_rates(
        self, features: np.ndarray, rates: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw a code for every row, such that the codes have nearly these `rates`.

        Rows with a code in excess are redrawn, so no row gets a code that its leaves exclude.
        """
        row_count = features.shape[1]
        codes = self.codes[self.draw_entries(features, np.arange(row_count), rng)]
        bounds = np.floor(np.cumsum(rates) * row_count + rng.random()).clip(max=row_count)
        excess = np.bincount(codes, minlength=len(rates)) - np.diff(bounds, prepend=0).astype(int)
        for _ in range(_REBALANCING_PASSES):
            rows = np.flatnonzero(excess[codes] > 0)
            if not len(rows):
                break
            rows = rng.choice(rows, min(len(rows), 8 * np.abs(excess).sum() + 64), replace=False)
            proposals = self.codes[self.draw_entries(features, rows, rng)]
            trees.accept_proposals(codes, rows, proposals, excess)
        return codes

    def compute_spacings(self, values: np.ndarray) -> np.ndarray:
        """Return each entry's distance in `values[code]` to the nearest other entry of its leaf."""
        distances = np.diff(values[self.codes], prepend=np.nan, append=np.nan)
        distances[self.offsets] = np.nan
        return np.nan_to_num(np.fmin(distances[:-1], distances[1:]))


def _find_parents(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the finest column, if any, whose state is a function of the code.

    A country is the parent of a city. Splitting on it first keeps each city in its country.
    """
    states = features[: count_columns(features)]
    representatives = np.empty(codes.max() + 1, int)
    representatives[codes] = np.arange(len(codes))
    parents = np.flatnonzero(np.ptp(states, axis=1))
    # Testing a prefix first eliminates most columns quickly.
    for rows in (np.arange(len(codes))[:_PREFIX_SIZE], np.arange(len(codes))):
        expected = states[np.ix_(parents, representatives[codes[rows]])]
        parents = parents[np.all(states[np.ix_(parents, rows)] == expected, axis=1)]
    return parents[-1:]


def fit_forest(
    features: np.ndarray,
    candidates: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    embeddings: Iterable[np.ndarray],
    options: RowModelOptions,
    rng: np.random.Generator,
) -> Forest:
    """Grow one tree for each embedding, which maps the codes to vectors (code, TARGET_COUNT)."""
    inputs = features, count_columns(features), candidates, _find_parents(features, codes)
    limits = options.min_leaf_rows, float(options.min_split_gain)
    grown = [
        trees.grow_tree(*inputs, embedding.astype(np.float32)[codes], weights, *limits, rng)
        for embedding in embeddings
    ]
    split_features, thresholds, children, leaves = zip(*grown, strict=True)
    *roots, node_count = np.cumsum([0, *map(len, children)])
    code_count = codes.max() + 1
    keys = (np.array(leaves) + np.array(roots)[:, None]) * code_count + codes
    entries, inverse = np.unique(keys.ravel(), return_inverse=True)
    nodes, masses = entries // code_count, np.bincount(inverse, np.tile(weights, len(roots)))
    masses /= np.bincount(nodes, masses)[nodes]
    offsets = nodes.searchsorted(np.arange(node_count + 1))
    totals = np.cumsum(masses)
    return Forest(
        np.array(roots, np.int32),
        np.concatenate(split_features),
        np.concatenate(thresholds),
        np.concatenate(list(map(np.add, children, roots))).astype(np.int32),
        offsets.astype(np.int32),
        (entries % code_count).astype(np.int32),
        (totals - (totals - masses)[offsets[nodes]]).astype(np.float32),
    )
