"""Words and phones with their times, in NIST's CTM files and Praat's TextGrids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TextIO

from .text import FilePath, check_key, rounded_times, seconds, write_text

Span = tuple[float, float, object]


def write_ctm(target: FilePath | TextIO, recordings: Mapping[str, Iterable[Sequence]]) -> None:
    """Write words or phones with their times, in NIST's CTM format.

    Each line is "recording 1 start duration text [confidence]". Times are rounded to milliseconds.

    Parameters
    ----------
    target : path or open text file
        Where to write.
    recordings : dict
        Maps each recording's name to a list of (start, end, text) or (start, end, text,
        confidence), such as an alignment's `words`. Times are in seconds.

    Examples
    --------
    >>> import sys
    >>> fastem.io.write_ctm(sys.stdout, {"talk": [(0.25, 0.75, "hello")]})
    talk 1 0.250 0.500 hello
    """
    write_text(target, [ctm_line(name, row) for name, rows in recordings.items() for row in rows])


def ctm_line(recording: str, row: Sequence, channel: int = 1) -> str:
    """Return the line of a word or a phone."""
    start, end = rounded_times(row, repr(row[2]))
    fields = [check_key("A recording", recording), str(channel), f"{start:.3f} {end - start:.3f}"]
    if (word := str(row[2])).split() != [word]:  # invisible joiners are part of Persian words
        raise ValueError(f"A CTM line holds one word without spaces, not {word[:80]!r}.")
    fields += [word, *(f"{confidence:.2f}" for confidence in row[3:])]
    return " ".join(fields) + "\n"


def write_textgrid(
    target: FilePath | TextIO, tiers: Mapping[str, Iterable[Span]], duration: float = 0.0
) -> None:
    """Write labelled intervals as a Praat TextGrid.

    The file is in Praat's long format and in UTF-8. Times are rounded to milliseconds.

    Parameters
    ----------
    target : path or open text file
        Where to write.
    tiers : dict
        Maps each tier's name to a list of (start, end, text), in seconds. The intervals of a tier
        may not overlap. Gaps between them become intervals without text.
    duration : float, optional
        The length of the recording in seconds. By default, the end of the last interval.

    Examples
    --------
    >>> fastem.io.write_textgrid("talk.TextGrid", {"words": [(0.25, 0.75, "hello")]}, 1.0)
    """
    rounded = {
        name: sorted((*rounded_times(span, repr(span[2])), str(span[2])) for span in spans)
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


def _filled(name: str, spans: Sequence[Span], total: float) -> Iterator[Span]:
    """Yield the intervals that cover a tier."""
    reached = 0.0
    for start, end, text in spans:
        if start < reached or end == start:
            raise ValueError(
                f"In the tier {name!r}, {text!r} at {start} s overlaps the interval before it, or "
                "has no length. Correct its times, or put it in another tier."
            )
        if start > reached:
            yield reached, start, ""
        yield start, end, text
        reached = end
    if reached < total:
        yield reached, total, ""


def _quoted(text: object) -> str:
    return '"' + str(text).replace('"', '""') + '"'
