"""Atomic writing of files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` only if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write to {path}: it is not a regular file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write to {path}: there is no directory {target.parent}.")
    with TemporaryDirectory(dir=target.parent, prefix=".probsvm-") as directory:
        temporary_path = Path(directory) / target.name
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target)
