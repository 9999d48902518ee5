"""Reading of LIBSVM (SVMlight) files, whose lines are a label followed by index:value pairs."""

import re
from array import array
from collections.abc import Iterable

import numpy as np

from probsvm.data.cells import cast_integer_labels, format_items
from probsvm.data.io.sources import FileFormat, PathOrFile, load_source, open_source
from probsvm.data.matrices import IndexedRows

MAX_INDEX = 10_000_000
"""A model stores a weight for every index up to the largest, including unused ones."""
_ROW = re.compile(r"([^\s:]++)(?:\s++qid:\S++)?((?:\s++\d++:[^\s:]++)*+)")


def is_libsvm_file(path: PathOrFile, encoding: str = "utf-8-sig") -> bool:
    """Return whether the file starts with index:value pairs, and has no header or delimiter."""
    with open_source(load_source(path, encoding)) as (file_format, file):
        prefix = re.sub("#.*", "", file.read(2**16)) if file_format is FileFormat.TEXT else ""
    return bool(re.search(r"\s\d+:", prefix)) and not re.search(r"[,;|]|^\s*[^\W\d]", prefix)


def read_libsvm(path: PathOrFile, *, encoding: str = "utf-8-sig") -> tuple[IndexedRows, np.ndarray]:
    r"""Read a LIBSVM file into a sparse matrix and labels.

    Parameters
    ----------
    path : str, Path or file object
        "-" is standard input. The content may be compressed with gzip, bzip2, xz or ZIP. A line's
        indices may be in any order.
    encoding : str, default="utf-8-sig"
        The default is UTF-8, with or without a byte-order mark.

    Returns
    -------
    X : CSR array of shape (m, n)
        Indices are 1-based unless the file uses index 0. A model fitted on X stores that base, and
        aligns the columns of other LIBSVM files by index, whatever their column count.
    y : ndarray of shape (m,)
        Of integer dtype if all labels are integers.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("train.svm").write_text("+1 1:0.5 3:2\n-1 2:4\n")
    >>> X, y = ps.read_libsvm("train.svm")
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0, 2.0], [0.0, 4.0, 0.0]], [1, -1])
    """
    with open_source(load_source(path, encoding)) as (file_format, file):
        if file_format is not FileFormat.TEXT:
            raise ValueError(f"expected LIBSVM text, but the format is {file_format.name}.")
        labels, pairs, row_starts, line_numbers = _parse_lines(file)
        if len(labels) == 0:
            raise ValueError("the file contains no rows.")
        indices, values = pairs.reshape(-1, 2).T
        max_index = indices.max(initial=0)
        if max_index > MAX_INDEX:
            raise ValueError(
                f"a feature index exceeds the limit of {MAX_INDEX:,}. Renumber the features."
            )

        base = int(len(indices) > 0 and indices.min() > 0)
        index_dtype = np.int32 if len(indices) < 2**31 else np.int64
        matrix = IndexedRows(
            (values.copy(), indices.astype(index_dtype) - base, row_starts.astype(index_dtype)),
            shape=(len(labels), int(max_index) + 1 - base),
        )
        matrix.sum_duplicates()  # This also sorts the indices.
        if matrix.nnz < len(indices):
            row = np.argmax(matrix.indptr[1:] != row_starts[1:])
            raise ValueError(f"line {line_numbers[row]} contains an index more than once.")
    matrix.index_base = base
    return matrix, cast_integer_labels(labels)


def _parse_lines(lines: Iterable[str]) -> tuple[np.ndarray, ...]:
    """Return the labels, the flattened pairs, and each row's first pair and line number.

    scikit-learn's parser rejects unsorted indices, and its errors have no line number.
    """
    labels, pairs, row_starts, line_numbers = array("d"), array("d"), array("q", [0]), array("q")
    for line_number, line in enumerate(lines, start=1):
        if not (text := line.partition("#")[0].strip()):
            continue
        try:
            if not (match := _ROW.fullmatch(text)):
                raise ValueError(f"got {format_items([text])}")
            labels.append(float(match[1]))
            pairs.extend(map(float, match[2].replace(":", " ").split()))
        except ValueError as error:
            raise ValueError(
                f"line {line_number} must be a numeric label, then index:value pairs ({error})."
            ) from None
        row_starts.append(len(pairs) // 2)
        line_numbers.append(line_number)
    return tuple(map(np.asarray, (labels, pairs, row_starts, line_numbers)))
