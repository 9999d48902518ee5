"""A user's log h, traced once, so that its values and every table derived from it stay equal."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from probsvm.models.tracing import is_concrete

_BLOCK_SIZE = 2**14


class TracedProfile:
    """An immutable copy of an elementwise `log_h` and of the values that it reads.

    Instances compare by identity, so they are valid cache keys even if `log_h` is mutable.
    """

    def __init__(self, log_h: Callable[[Array], Array]) -> None:
        self.__name__ = getattr(log_h, "__name__", type(log_h).__name__)
        self._log_h = log_h
        self._traces = {is_x64: _trace_log_h(log_h, is_x64) for is_x64 in (True, False)}

    def __call__(self, radii: Any) -> Array:
        """Return log h at `radii` of any shape, in JAX's current precision."""
        radii = jnp.asarray(radii, float)
        evaluate = self._traces[radii.dtype == np.float64]
        return evaluate(radii.reshape(-1, 1)).reshape(radii.shape)

    def evaluate_numpy(self, radii: np.ndarray) -> np.ndarray:
        """Return log h in float64, without compiling for each shape, even inside a user's trace."""
        blocks = np.resize(radii, (radii.size // _BLOCK_SIZE + 1, _BLOCK_SIZE, 1)).astype(float)
        with jax.enable_x64(True):
            values = np.concatenate([self._executable(block) for block in blocks])[: radii.size]
        if np.isnan(values).any():
            raise ValueError(
                f"log_h is NaN at r = {radii.flat[np.isnan(values).argmax()]:.3g}. "
                "Where h is 0, return −inf with jnp.where."
            )
        return values.reshape(radii.shape)

    @cached_property
    def _executable(self) -> Any:
        block = jax.ShapeDtypeStruct((_BLOCK_SIZE, 1), np.float64)
        return self._traces[True].lower(block).compile()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A jaxpr cannot be pickled.
        return type(self), (self._log_h,)


def _trace_log_h(log_h: Callable[[Array], Array], is_x64: bool) -> Any:
    """Return a jitted function of radii (k, 1) that evaluates the present jaxpr of `log_h`."""
    try:
        with jax.enable_x64(is_x64):
            # JAX caches traces by function, so each trace needs a new function object.
            trace = jax.make_jaxpr(lambda r: jnp.broadcast_to(log_h(r), r.shape))
            jaxpr = trace(jax.ShapeDtypeStruct((1,), jnp.result_type(float)))
    except jax.errors.JAXTypeError as error:
        raise TypeError(
            "log_h must be written in jax.numpy: use jnp for np and math, and jnp.where for if."
        ) from error
    if not is_concrete(jaxpr.consts):
        raise TypeError(
            "log_h reads a traced value, but h is integrated before tracing. To trace or learn "
            "a length scale, subclass RadialDensity."
        )
    constants = [np.array(constant) for constant in jaxpr.consts]
    return jax.jit(jax.vmap(lambda r: jax.core.eval_jaxpr(jaxpr, constants, r)[0]))
