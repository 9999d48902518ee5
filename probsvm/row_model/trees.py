"""Compiled kernels that grow extremely randomized trees, and draw from their leaves.

`features` has one row for each feature. The first `column_count` contain states, which a split
tests for equality. The others contain numbers, which a split compares with a threshold.
"""

import numpy as np

from probsvm.utils.compilation import compile_native

TARGET_COUNT = 4
"""The dimension of the vectors whose variance a split reduces."""
_MIN_ATTEMPTS = 32
"""The random splits in a round. With fewer candidate features, each gets several thresholds."""
_MAX_ROUNDS = 3
"""A node becomes a leaf if this many rounds find no significant split."""


@compile_native()
def _is_left(is_state: bool, value: float, threshold: float) -> bool:
    return (value == threshold) | ((value < threshold) & (not is_state))


@compile_native(fastmath=True)
def _sum_left(
    values: np.ndarray, rows: np.ndarray, moments: np.ndarray, is_state: bool, threshold: float
) -> tuple:
    """Return the row count, the weight and the weighted targets of a split's left side."""
    count = weight = a = b = c = d = np.float32(0)
    for i in range(len(rows)):
        mask = np.float32(_is_left(is_state, values[rows[i]], threshold))
        count += mask
        weight += mask * moments[0, i]
        a += mask * moments[1, i]
        b += mask * moments[2, i]
        c += mask * moments[3, i]
        d += mask * moments[4, i]
    return count, weight, a * a + b * b + c * c + d * d


@compile_native(error_model="numpy")
def _find_split(
    features: np.ndarray,
    column_count: int,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    moments: np.ndarray,
    min_leaf_rows: int,
    candidates: np.ndarray,
    min_gain: float,
    rng: np.random.Generator,
) -> tuple[int, np.float32]:
    """Return the best of several random splits, or feature −1 if none has an F of `min_gain`."""
    row_count, total_weight, variance = len(rows), 0.0, 0.0
    if row_count < 2 * min_leaf_rows or len(candidates) == 0:
        return -1, np.float32(0)
    for i in range(row_count):
        moments[0, i] = weights[rows[i]]
        total_weight += moments[0, i]
    for k in range(TARGET_COUNT):
        mean = 0.0
        for i in range(row_count):
            mean += moments[0, i] * targets[rows[i], k] / total_weight
        for i in range(row_count):
            deviation = targets[rows[i], k] - mean
            moments[k + 1, i] = moments[0, i] * deviation
            variance += moments[k + 1, i] * deviation / total_weight
    best_feature, best_threshold, best_gain = -1, np.float32(0), min_gain * variance / row_count
    if variance < 1e-10:
        return best_feature, best_threshold
    round_size = max(len(candidates), _MIN_ATTEMPTS)
    for attempt in range(_MAX_ROUNDS * round_size):
        if attempt % round_size == 0 and best_feature >= 0:
            break
        feature = candidates[attempt % len(candidates)]
        values, is_state = features[feature], feature < column_count
        threshold = values[rows[int(rng.random() * row_count)]]
        if not is_state:
            threshold = (threshold + values[rows[int(rng.random() * row_count)]]) / np.float32(2)
        count, weight, squared_sum = _sum_left(values, rows, moments, is_state, threshold)
        if min_leaf_rows <= count <= row_count - min_leaf_rows:
            gain = squared_sum / (weight * (total_weight - weight))
            if gain > best_gain:
                best_feature, best_threshold, best_gain = feature, threshold, gain
    return best_feature, best_threshold


@compile_native()
def grow_tree(
    features: np.ndarray,
    column_count: int,
    candidates: np.ndarray,
    parents: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    min_leaf_rows: int,
    min_gain: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each node's feature, threshold and left child, and each row's leaf node.

    The features in `parents` are split before the `candidates`, for as long as that is possible.
    """
    row_count = len(weights)
    capacity = 2 * (row_count // min_leaf_rows) + 1
    split_features, children = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    thresholds, moments = np.empty(capacity, np.float32), np.empty((5, row_count), np.float32)
    starts, stops = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    order, leaves = np.empty(row_count, np.uint32), np.empty(row_count, np.int32)
    has_parents = np.full(capacity, len(parents) > 0)
    for i in range(row_count):
        order[i] = i
    starts[0], stops[0], node, node_count = 0, row_count, 0, 1
    while node < node_count:
        rows = order[starts[node] : stops[node]]
        feature, threshold = -1, np.float32(0)
        inputs = features, column_count, rows, targets, weights, moments, min_leaf_rows
        if has_parents[node]:
            feature, threshold = _find_split(*inputs, parents, 0.0, rng)
            has_parents[node] = feature >= 0
        if feature < 0:
            feature, threshold = _find_split(*inputs, candidates, min_gain, rng)
        split_features[node], thresholds[node], children[node] = feature, threshold, node_count
        left_count = 0
        for i in range(len(rows)):
            leaves[rows[i]] = node
            if feature >= 0 and _is_left(
                feature < column_count, features[feature, rows[i]], threshold
            ):
                rows[i], rows[left_count] = rows[left_count], rows[i]
                left_count += 1
        if feature >= 0:
            starts[node_count], stops[node_count + 1] = starts[node], stops[node]
            stops[node_count] = starts[node_count + 1] = starts[node] + left_count
            has_parents[node_count] = has_parents[node_count + 1] = has_parents[node]
            node_count += 2
        node += 1
    return split_features[:node], thresholds[:node], children[:node], leaves


@compile_native(boundscheck=True, nogil=True)
def draw_entries(
    forest: tuple, features: np.ndarray, column_count: int, rows: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Return the index of an entry in a leaf's histogram for each of `rows`.

    `forest` is the arrays of a `Forest`. `uniforms` (2, len(rows)) select the tree and the entry.
    """
    roots, split_features, thresholds, children, offsets, cumulative = forest
    nodes, pending = np.empty(len(rows), np.intp), np.empty(len(rows), np.intp)
    pending_count = 0
    for i in range(len(rows)):
        nodes[i], pending[pending_count] = roots[int(uniforms[0, i] * len(roots))], i
        pending_count += split_features[nodes[i]] >= 0
    # Advancing all rows by one level lets their memory accesses overlap.
    while pending_count:
        previous_count, pending_count = pending_count, 0
        for k in range(previous_count):
            i = pending[k]
            node = nodes[i]
            feature = split_features[node]
            is_left = _is_left(feature < column_count, features[feature, rows[i]], thresholds[node])
            nodes[i], pending[pending_count] = children[node] + 1 - is_left, i
            pending_count += split_features[nodes[i]] >= 0
    entries = np.empty(len(rows), np.intp)
    for i, node in enumerate(nodes):
        low, high = offsets[node], offsets[node + 1] - 1
        while low < high:
            middle = (low + high) // 2
            is_above = cumulative[middle] <= uniforms[1, i]
            low, high = low + is_above * (middle + 1 - low), middle + is_above * (high - middle)
        entries[i] = low
    return entries


@compile_native(boundscheck=True, nogil=True)
def accept_proposals(
    codes: np.ndarray, rows: np.ndarray, proposals: np.ndarray, excess: np.ndarray
) -> None:
    """Change a row's code to its proposal if that reduces the `excess` counts, all in place."""
    for row, proposal in zip(rows, proposals):  # noqa: B905 (Numba has no `strict`)
        if excess[codes[row]] > 0 and excess[proposal] < 0:
            excess[codes[row]] -= 1
            excess[proposal] += 1
            codes[row] = proposal
