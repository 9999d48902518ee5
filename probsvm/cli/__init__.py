"""The `probsvm` command. Heavy modules are imported only after the arguments are parsed."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name

from probsvm.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = build_parser().parse_args(argv)
    if argv is None:
        # This is a standalone process, whose run time is mostly imports. Garbage collection of the
        # imported objects, repeatedly and again at exit, would take over 25% of a short command.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    log_once = cache(log_message)
    try:
        with warnings.catch_warnings(action="always", category=UserWarning):
            # A library's FutureWarning is for programmers, not for users of a command.
            warnings.simplefilter("ignore", FutureWarning)
            warnings.showwarning = lambda message, *_, **__: log_once(f"note: {message}")
            resolve_name(f"probsvm.cli.{options.command}:run_command")(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The consumer, such as `head`, closed the pipe. The flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (MemoryError, OSError, TypeError, ValueError) as error:
        cause = str(error) or "out of memory."
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}."
        log_message(f"probsvm: error: {cause}")
        return 1
    return 0


def log_message(message: str) -> None:
    """Print a progress message, warning or error as one line on standard error."""
    print(" ".join(message.split()), file=sys.stderr)
