"""What the command says on stderr: always one line."""

import sys
from typing import Any


class UsageError(ValueError):
    """The command line is wrong."""


def say(message: object) -> None:
    """Print a line, with any control characters from the user's files made harmless."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(str(message).split()))
    print(f"fastem: {line}", file=sys.stderr, flush=True)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Stand in for `warnings.showwarning`."""
    say(f"warning: {message}")


def describe(error: Exception) -> str:
    """Return the cause of a failure."""
    if isinstance(error, OSError) and error.strerror:
        return f"{str(error.filename)!r}: {error.strerror}." if error.filename else error.strerror
    if isinstance(error, ValueError | OSError | MemoryError | ModuleNotFoundError):
        return str(error) or "There is not enough memory."
    return f"{type(error).__name__}: {error} (FASTEM_TRACEBACK=1 shows where)"
