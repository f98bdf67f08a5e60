"""The `fastem` command."""

import contextlib
import errno
import importlib
import io
import os
import signal
import stat
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from threadpoolctl import threadpool_limits

from .._core import kernels
from .arguments import with_lists, with_wildcards
from .messages import UsageError, describe, say, show_warning
from .parser import build_parser
from .paths import check_outputs

__all__ = ["main"]


class _Terminated(BaseException):
    """A scheduler has asked the process to end."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, by default the process's own, and return its exit status."""
    if argv is None:
        signal.signal(signal.SIGTERM, _terminate)  # so that temporary files are removed
        if isinstance(sys.stdout, io.TextIOWrapper):  # "> FILE" then gives what "-o FILE" does
            sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors, newline="\n")
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = show_warning
            _run(_own_arguments() if argv is None else argv)
    except KeyboardInterrupt:
        say("interrupted")
        if argv is None and os.name == "posix":  # a shell loop stops only if we die of the signal
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        return 130
    except _Terminated:
        say("terminated")
        return 143
    except Exception as error:
        if _is_broken_pipe(error):  # the reader, such as `head`, has all that it wants
            _discard_output()
            return 141
        if os.environ.get("FASTEM_TRACEBACK"):
            raise
        say(f"error: {describe(error)}")
        if argv is None:
            _discard_output()
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _own_arguments() -> list[str]:
    return list(with_wildcards(sys.argv[1:])) if sys.platform == "win32" else sys.argv[1:]


def _run(argv: Sequence[str]) -> None:
    options = build_parser().parse_args(list(with_lists(argv)))
    check_outputs(options, [word[1:] for word in argv if word.startswith("@")])
    module, name = options.run.split(".")
    command = getattr(importlib.import_module(f".{module}", __name__), name)
    with _limited(options.threads):
        command(options)
    sys.stdout.flush()


def _limited(n_threads: int | None) -> contextlib.AbstractContextManager:
    """Limit the whole process, so that no saved model keeps this machine's number of threads."""
    if n_threads is None:
        return contextlib.nullcontext()
    kernels()  # only a library that is loaded can be limited
    return threadpool_limits(n_threads)


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    raise _Terminated


def _is_broken_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        # That is all that Windows says of a pipe without a reader.
        return error.filename is None and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


def _discard_output() -> None:
    """Keep Python from failing again, with a traceback, as it flushes stdout on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
