"""Pooling of rare categories, for the fits that take a limited number of features."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from probsvm.data.columns import ColumnEncoder
from probsvm.data.encoding import find_sparse_spans
from probsvm.linalg.matrix import Matrix, transform_rows
from probsvm.utils.exceptions import warn_caller

_USED_FRACTION = 0.9
"""The rest of the limit is left for the indicators of sentinel values, which are added later."""


def pool_rare_categories(
    X: Matrix, columns: ColumnEncoder, max_features: int
) -> tuple[Matrix, ColumnEncoder]:
    """Remove the rarest indicators of the sparse encodings if X has over `max_features` columns.

    The rows of those categories then share one effect. Both arguments are returned unchanged if
    pooling cannot meet the limit.
    """
    spans = find_sparse_spans(columns.encodings)
    if X.shape[1] <= max_features or not spans:
        return X, columns
    averages, priorities = np.asarray(columns.averages), np.full(X.shape[1], np.inf)
    for span in spans.values():
        priorities[span] = averages[span]
        priorities[span.start + averages[span].argmax()] = np.inf
    is_kept = np.isinf(priorities)
    if is_kept.sum() > max_features:
        return X, columns
    # Ties are broken by name, so that the result does not depend on the order of the columns.
    names = np.array(columns.names, dtype=object)
    is_kept[np.lexsort((names, -priorities))[: int(_USED_FRACTION * max_features)]] = True

    encodings, counts = list(columns.encodings), []
    for j, span in spans.items():
        categories = np.array(encodings[j].categories, dtype=object)
        kept, pooled = tuple(categories[is_kept[span]]), tuple(categories[~is_kept[span]])
        encodings[j] = replace(encodings[j], categories=kept, pooled_categories=pooled)
        if pooled:
            counts.append(f"{encodings[j].name!r} ({len(pooled):,} of {len(categories):,})")
    note = (
        f"This fit takes at most {max_features:,} features, so the rarest categories share one "
        f"effect: {', '.join(counts)}."
    )
    warn_caller(f"{note} fit_map with its defaults and the estimators keep all.")
    return transform_rows(X, itemgetter((slice(None), is_kept)), int(is_kept.sum())), replace(
        columns,
        names=tuple(names[is_kept]),
        notes=(*columns.notes, note),
        encodings=tuple(encodings),
        averages=averages[is_kept],
    )
