"""Words and phones with their times, in NIST's CTM files and Praat's TextGrids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from .text import FilePath, check_key, seconds, write_text

Span = tuple[float, float, Any]


def write_ctm(target: FilePath | TextIO, recordings: Mapping[str, Iterable[Sequence]]) -> None:
    """Write lines of "recording 1 start duration text [confidence]", to the millisecond.

    Parameters
    ----------
    target : path or open text file
    recordings : dict
        From a recording's name to its (start, end, text), or (start, end, text, confidence).

    Examples
    --------
    >>> write_ctm("words.ctm", {"talk": alignment.words})
    """
    write_text(target, [ctm_line(name, row) for name, rows in recordings.items() for row in rows])


def ctm_line(recording: str, row: Sequence, channel: int = 1) -> str:
    """Return the line of a word or a phone."""
    start, end = _times(row)
    fields = [check_key("A recording", recording), str(channel), f"{start:.3f} {end - start:.3f}"]
    if (word := str(row[2])).split() != [word]:  # invisible joiners are part of Persian words
        raise ValueError(f"A word must be text without spaces, not {word[:80]!r}.")
    fields += [word, *(f"{confidence:.2f}" for confidence in row[3:])]
    return " ".join(fields) + "\n"


def write_textgrid(
    target: FilePath | TextIO, tiers: Mapping[str, Iterable[Span]], duration: float = 0.0
) -> None:
    """Write interval tiers in Praat's long format, as UTF-8, to the millisecond.

    Parameters
    ----------
    target : path or open text file
    tiers : dict
        From a tier's name to its (start, end, text), which may not overlap. Gaps get no text.
    duration : float
        In seconds, if that is more than the last end.

    Examples
    --------
    >>> write_textgrid("talk.TextGrid", {"words": alignment.words, "phones": alignment.phones})
    """
    rounded = {
        name: sorted((*_times(span), str(span[2])) for span in spans)
        for name, spans in tiers.items()
    }
    ends = [end for spans in rounded.values() for _, end, _ in spans]
    total = max([round(seconds("duration", duration), 3), *ends])
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += ["xmin = 0", f"xmax = {total}", "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, spans) in enumerate(rounded.items(), 1):
        intervals = list(_filled(name, spans, total))
        head = ['class = "IntervalTier"', f"name = {_quoted(name)}", "xmin = 0", f"xmax = {total}"]
        lines += [f"    item [{number}]:", *(8 * " " + line for line in head)]
        lines.append(f"        intervals: size = {len(intervals)}")
        for index, (start, end, text) in enumerate(intervals, 1):
            body = f"xmin = {start}", f"xmax = {end}", f"text = {_quoted(text)}"
            lines += [f"        intervals [{index}]:", *(12 * " " + line for line in body)]
    write_text(target, [f"{line}\n" for line in lines])


def _filled(name: str, spans: list[Span], total: float) -> Iterator[Span]:
    """Yield the intervals that cover a tier."""
    reached = 0.0
    for start, end, text in spans:
        if start < reached or end == start:
            raise ValueError(
                f"In the tier {name!r}, {text!r} at {start} s overlaps the interval before it, or "
                "has no length."
            )
        if start > reached:
            yield reached, start, ""
        yield start, end, text
        reached = end
    if reached < total:
        yield reached, total, ""


def _times(row: Sequence) -> tuple[float, float]:
    start, end = round(seconds("A start", row[0]), 3), round(seconds("An end", row[1]), 3)
    if end < start:
        raise ValueError(f"{row[2]!r} ends at {end}, before its start at {start}.")
    return start, end


def _quoted(text: object) -> str:
    return '"' + str(text).replace('"', '""') + '"'
