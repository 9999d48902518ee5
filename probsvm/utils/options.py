"""Scoped overrides of the tuning options, such as `SolverOptions`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from functools import cache
from typing import Any, Self

from probsvm.utils.validation import validate_integer, validate_positive

_OVERRIDES: ContextVar[tuple["Options", ...]] = ContextVar("probsvm_options", default=())


class Options:
    """The base of the frozen dataclasses that hold tuning values. All of them are positive."""

    def __post_init__(self: Any) -> None:
        for field in fields(self):
            validate = validate_integer if isinstance(field.default, int) else validate_positive
            validate(field.name, getattr(self, field.name))

    @classmethod
    def get_active(cls) -> Self:
        """Return the instance of the innermost `use_options` block, or the defaults."""
        for options in _OVERRIDES.get():
            if isinstance(options, cls):
                return options
        return _build_defaults(cls)


_build_defaults: Any = cache(lambda cls: cls())


@contextmanager
def use_options(*options: Options) -> Iterator[None]:
    """Apply tuning options to every fit that the current thread starts inside a `with` block.

    Parameters
    ----------
    *options : SolverOptions, SamplerOptions, SearchOptions, ClusteringOptions or RowModelOptions
        Each replaces the active instance of its class. Worker threads and processes, such as
        those of `n_jobs`, do not inherit them.

    Returns
    -------
    context manager

    Examples
    --------
    >>> with ps.use_options(ps.SamplerOptions(adaptive_warmup_draws=1000)):
    ...     ps.SamplerOptions.get_active().adaptive_warmup_draws
    1000
    """
    for instance in options:
        if not isinstance(instance, Options):
            raise TypeError(f"Expected options such as SolverOptions(), but got {instance!r}.")
    token = _OVERRIDES.set((*options, *_OVERRIDES.get()))
    try:
        yield
    finally:
        _OVERRIDES.reset(token)
