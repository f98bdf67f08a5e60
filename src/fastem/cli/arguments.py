"""Arguments that stand for several others: lists of files, and wildcards."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path

from .messages import UsageError


def with_lists(words: Iterable[str]) -> Iterator[str]:
    """Replace each "@FILE" by the lines of that file. argparse may not read it as UTF-8."""
    for word in words:
        if not word.startswith("@"):
            yield word
            continue
        try:
            lines = Path(word[1:]).read_text("utf-8", "surrogateescape").splitlines()
        except OSError as error:
            raise UsageError(f"Cannot read the list {word[1:]!r}: {error.strerror}.") from None
        yield from with_lists(filter(None, (line.lstrip("\ufeff").strip() for line in lines)))


def with_wildcards(words: Iterable[str]) -> Iterator[str]:
    """Replace each pattern with * or ? by the files that it matches, as Windows' shells do not."""
    for word in words:
        is_pattern = "*" in word or "?" in word
        yield from (is_pattern and sorted(glob.glob(word.replace("[", "[[]")))) or [word]
