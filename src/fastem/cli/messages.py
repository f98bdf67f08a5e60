"""What the command says on stderr: always one line."""

import argparse
import re
import sys
from collections.abc import Collection, Iterable

from ..em.progress import BAR_DELAY


class UsageError(ValueError):
    """The command line is wrong."""


def say(message: object) -> None:
    """Print a line, with any control characters from the user's files made harmless."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(str(message).split()))
    print(f"fastem: {line}", file=sys.stderr, flush=True)


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Stand in for `warnings.showwarning`."""
    say(f"warning: {message}")


def each(items: Collection[str], options: argparse.Namespace) -> Iterable[str]:
    """Go through files or recordings, with a bar on a terminal if that takes a while."""
    if options.quiet or len(items) < 2 or not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # slow to import

    return tqdm(items, delay=BAR_DELAY, leave=False, unit="file")


def describe(error: Exception) -> str:
    """Return the cause of a failure."""
    if isinstance(error, OSError) and error.strerror:
        return f"{str(error.filename)!r}: {error.strerror}." if error.filename else error.strerror
    if isinstance(error, ValueError | OSError | MemoryError | ModuleNotFoundError):
        return str(error) or "There is not enough memory."
    if unknown := re.search("unexpected keyword argument ('[^']*')", str(error)):
        return f"--set names {unknown[1]}, but there is no such setting."
    return f"{type(error).__name__}: {error} (FASTEM_TRACEBACK=1 shows where)"
