"""Numba compilation that also works in a read-only installation."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compile_native(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit(**options)`, with a disk cache if Numba finds a writable directory."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        # Raised if neither the package directory nor the user's cache directory is writable.
        with suppress(RuntimeError):
            dispatcher.enable_caching()
        return dispatcher

    return decorate
