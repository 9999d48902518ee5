"""`Grid`: the resolution of a column, as equally spaced integers."""

from dataclasses import dataclass

import numpy as np

from probsvm.serialization.schemas import declare_schema

_MAX_DECIMALS = 18
_MAX_EXACT_INTEGER = 2**50
"""A float64 of this size, multiplied by a power of 10, still rounds to the correct integer."""
_PREFIX_SIZE = 100


@declare_schema("Grid", "origin step last_index")
@dataclass(frozen=True)
class Grid:
    """The integers origin + step · index, for indices from 0 to `last_index`."""

    origin: int
    step: int
    last_index: int

    def compute_integers(self, indices: np.ndarray) -> np.ndarray:
        """Return the integers at float `indices`, with `origin` for NaN."""
        # Unsigned arithmetic wraps around, so it is exact for any range of int64 or uint64.
        bounded = np.fmax(indices, 0).clip(max=np.nextafter(2.0**64, 0)).astype(np.uint64)
        offsets = np.minimum(bounded, np.uint64(self.last_index)) * np.uint64(self.step)
        integers = offsets + np.uint64(self.origin % 2**64)
        is_signed = self.origin + self.step * self.last_index < 2**63
        return integers.view(np.int64) if is_signed else integers


def fit_grid(integers: np.ndarray, is_observed: np.ndarray) -> tuple[Grid, np.ndarray]:
    """Return the coarsest grid that contains the observed `integers`, and every row's index."""
    origin = int(integers.min())
    offsets = integers.astype(np.uint64) - np.uint64(origin % 2**64)
    step = np.gcd.reduce(offsets[:_PREFIX_SIZE])
    step = step if step == 1 else max(np.gcd.reduce(offsets), np.uint64(1))
    indices = np.full(len(is_observed), np.nan)
    indices[is_observed] = offsets // step
    return Grid(origin, int(step), int(offsets.max() // step)), indices


def find_decimals(numbers: np.ndarray) -> int | None:
    """Return the fewest decimals that reproduce all `numbers` in their own dtype, if any do."""
    magnitude = float(np.abs(numbers).max(initial=0))

    def is_reproduced(part: np.ndarray, factor: float) -> bool:
        rounded = np.rint(part.astype(np.float64) * factor) / factor
        return np.array_equal(rounded.astype(part.dtype), part)

    for decimals in range(_MAX_DECIMALS + 1):
        if not len(numbers) or magnitude * 10.0**decimals > _MAX_EXACT_INTEGER:
            break
        if all(is_reproduced(part, 10.0**decimals) for part in (numbers[:_PREFIX_SIZE], numbers)):
            return decimals
    return None
