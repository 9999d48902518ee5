"""The exponential of a block of kernel values, compiled to vector instructions."""

from math import factorial

import numpy as np

from probsvm.utils.compilation import compile_native

_COSH, _SINH = (tuple(1 / factorial(k) for k in range(degree, -1, -2)) for degree in (12, 11))
"""The Taylor coefficients of cosh(r) and sinh(r) / r in r², highest degree first."""
_LOG2_E, _LN2_HIGH, _LN2_LOW = 1.4426950408889634, 0.6931471803691238, 1.9082149292705877e-10
"""log(2) is split in two, so that the product of an exponent and the high part is exact."""
_ROUNDING_SHIFT = 1.5 * 2**52
"""Adding this rounds to an integer, and leaves that integer in the low bits of the sum."""


@compile_native(nogil=True, fastmath={"contract"})
def exponentiate(block: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute exp(min(block + left[:, None] + right, 0)) in place, to within 1 or 2 ulp.

    This dominates the time of an RBF kernel. The C library's exp is scalar, but written out
    as 2ⁿ · exp(r) with |r| ≤ log(2) / 2, the loop compiles to vector instructions.
    """
    for i in range(len(block)):
        row, term = block[i], left[i]
        for j in range(len(row)):
            x = row[j] + term + right[j]
            # The lower bound keeps products of kernel values above the slow subnormal range.
            x = -300.0 if x < -300.0 else x
            x = 0.0 if x > 0.0 else x
            shifted = x * _LOG2_E + _ROUNDING_SHIFT
            n = shifted - _ROUNDING_SHIFT
            r = x - n * _LN2_HIGH - n * _LN2_LOW
            even, odd = _COSH[0], _SINH[0]
            for coefficient in _COSH[1:]:
                even = even * (r * r) + coefficient
            for coefficient in _SINH[1:]:
                odd = odd * (r * r) + coefficient
            exponent = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52)
            row[j] = (even + r * odd) * exponent.view(np.float64)
    return block
