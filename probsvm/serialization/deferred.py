"""A value that is computed when it is first read, saved or pickled."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from threading import Lock
from typing import Any


class Deferred[T]:
    """Holds `compute` until its result is needed. Only that result is ever serialized.

    `compute` sees the `use_options` block in which this object was constructed.
    """

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute: Callable[[], T] | None = partial(copy_context().run, compute)
        self._lock = Lock()

    def resolve(self) -> T:
        """Return the value, and release whatever computing it referred to."""
        with self._lock:
            if self._compute is not None:
                self._value, self._compute = self._compute(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_value, (self.resolve(),)


def resolve_value[T](value: T | Deferred[T]) -> T:
    """Return `value`, computed if it is deferred."""
    return value.resolve() if isinstance(value, Deferred) else value
