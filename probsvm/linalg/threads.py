"""One BLAS thread for narrow matrices."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

# Finding the loaded libraries takes longer than a small fit.
_get_controller = cache(ThreadpoolController)
_LIMIT_LOCK = Lock()


@contextmanager
def limit_blas_threads(column_count: int) -> Iterator[None]:
    """Limit BLAS to one thread inside a `with` block, if `column_count` is below 500.

    A narrow product takes less time than waking a thread, so threads can slow it many times over.

    The thread count can be process-wide. A library that is already limited is skipped, because
    its count of 1 may be that of a concurrent block, and restoring that would make it permanent.
    """
    with ExitStack() as stack:
        if column_count < 500:
            with _LIMIT_LOCK:
                blas = _get_controller().select(user_api="blas")
                paths = [info["filepath"] for info in blas.info() if info["num_threads"] != 1]
                stack.enter_context(blas.select(filepath=paths).limit(limits=1))
        yield
