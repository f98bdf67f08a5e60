"""Cutting an audio file into streams that libsndfile decodes to their end.

libsndfile stops silently at the end of the first of several joined files, at the length that it
estimates for an MP3, and at the end of a truncated file.
"""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, Literal, NamedTuple

UNKNOWN_SIZE = 0x7F00_0000  # a program that writes to a pipe puts at least this in the header
SPARE_BYTES = 100  # some programs count the header, of 44 to 80 bytes, in the length of the data
STRAY_BYTES = 4096  # more bytes than this after a WAV's stated end are samples, or a tag
TRUNCATED = "it is truncated."
_CHUNK_ORDERS: dict[bytes, Literal["little", "big"]] = {
    b"RIFF": "little",
    b"RF64": "little",
    b"RIFX": "big",
    b"FORM": "big",
}
# An MPEG frame's header gives its version (3 is MPEG-1), its layer (1 is III) and these indices.
_MPEG_SYNC = re.compile(rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff][\x10-\xef].|ID3[\2-\4]\0", re.DOTALL)
_MPEG_RATES = 44100, 48000, 32000
_KILOBITS = {
    (True, 1): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (False, 1): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


class Stream(NamedTuple):
    """A file's bytes from `start` to `stop`, after a `prefix` that adds `n_added` samples."""

    start: int
    stop: int
    prefix: bytes = b""
    n_added: int = 0


def find_streams(file: BinaryIO) -> list[Stream]:
    """Return the parts of a file to decode one by one. Raise a ValueError if it is truncated."""
    size = file.seek(0, os.SEEK_END)
    head = _read(file, 0, 32)
    if head[:4] in _CHUNK_ORDERS:
        return list(_chunked_streams(file, size))
    if head[:4] == b"OggS":
        return _ogg_streams(file, size)
    if head[:4] in (b"riff", b".snd"):
        return list(_sized_streams(file, size))
    if _MPEG_SYNC.match(_read(file, _tag_size(head), 4096).lstrip(b"\0")):
        return _mpeg_streams(_read(file, 0, size)) or [Stream(0, size)]
    return [Stream(0, size)]


def _read(file: BinaryIO, start: int, n_bytes: int) -> bytes:
    file.seek(start)
    return file.read(n_bytes)


def _require_bytes(stated: int, present: int) -> None:
    if stated > present + SPARE_BYTES:
        raise ValueError(f"it is truncated: {stated - present:,} bytes are missing.")


def _sized_streams(file: BinaryIO, size: int) -> Iterator[Stream]:
    """Yield the one or more Wave64 or AU files that a file consists of."""
    start = 0
    while start < size:
        if (head := _read(file, start, 24))[:4] == b"riff":
            end = start + int.from_bytes(head[16:], "little")
        else:
            length = int.from_bytes(head[8:12])
            end = start + int.from_bytes(head[4:8]) + length if length < UNKNOWN_SIZE else size
        _require_bytes(end, size)
        is_joined = end > start and _read(file, end, 4) == head[:4]
        yield Stream(start, start := end if is_joined else size)


def _chunked_streams(file: BinaryIO, size: int) -> Iterator[Stream]:
    """Yield the one or more WAV or AIFF files that a file consists of."""
    start = 0
    while order := _CHUNK_ORDERS.get((head := _read(file, start, 36))[:4]):
        data, length = start + 12, 0
        while data + 8 <= size:
            chunk = _read(file, data, 8)
            data, length = data + 8, int.from_bytes(chunk[4:], order)
            if chunk[:4] in (b"data", b"SSND"):
                break
            data += length + length % 2
        else:
            yield Stream(start, size)  # libsndfile says what is wrong
            return
        end = start + 8 + int.from_bytes(head[4:8], order)
        if head[:4] == b"RF64":
            _require_bytes(data + int.from_bytes(head[28:36], order), size)
        elif length < UNKNOWN_SIZE:
            _require_bytes(data + length, size)
        is_joined = end >= data + length and _read(file, end, 4) == head[:4]
        # A recorder that is cut off leaves a length of 0, or the last one that it wrote.
        rest = data + length + length % 2
        is_stale = head[:4] == b"RIFF" and end <= rest and _are_samples(file, rest, size)
        if (is_stale or not length) and not is_joined and not _is_chunk(file, rest, size, order):
            header = _read(file, start, data - start)
            yield Stream(data, size, header[:4] + b"\xff" * 4 + header[8:-4] + b"\xff" * 4)
            return
        yield Stream(start, start := end if is_joined else size)


def _are_samples(file: BinaryIO, start: int, size: int) -> bool:
    """Return whether the rest of a file is more than stray bytes, padding or a tag."""
    if size - start <= STRAY_BYTES:
        return False
    first, last = _read(file, start, STRAY_BYTES), _read(file, size - STRAY_BYTES, STRAY_BYTES)
    return any(first + last) and not re.match(rb"\0*(ID3|APETAGEX|LIST|id3 |RIFF)", first)


def _is_chunk(file: BinaryIO, start: int, size: int, order: Literal["little", "big"]) -> bool:
    chunk = _read(file, start, 8)
    fits = start + 8 + int.from_bytes(chunk[4:], order) <= size
    return fits and bool(re.match(rb"[\w ]{4}", chunk))


def _ogg_streams(file: BinaryIO, size: int) -> list[Stream]:
    """Cut where a page marked as a stream's first follows one that is not."""
    starts, page, flags = [0], 0, 2
    while len(head := _read(file, page, 27 + 255)) > 27 and head[:4] == b"OggS":
        if head[5] & 2 and not flags & 2:
            starts.append(page)
        flags = head[5]
        page += 27 + head[26] + sum(head[27 : 27 + head[26]])
    if page > size or not flags & 4:  # the mark of a stream's last page
        raise ValueError(TRUNCATED)
    if b"OggS\0" in _read(file, page, size - page):
        raise ValueError(f"it is damaged at byte {page:,}.")
    return list(map(Stream, starts, [*starts[1:], size]))


class _Frame(NamedTuple):
    """What the header of an MPEG frame of layer II or III says."""

    n_bytes: int
    n_samples: int
    kind: tuple[int, int, bool]  # the layer, the rate and whether it is mono

    @classmethod
    def at(cls, content: bytes, start: int) -> "_Frame | None":
        header = content[start : start + 4]
        if len(header) < 4 or not _MPEG_SYNC.match(header):
            return None
        version, layer, rate_index = header[1] >> 3 & 3, header[1] >> 1 & 3, header[2] >> 2 & 3
        if layer == 3 or rate_index == 3:
            return None
        rate = _MPEG_RATES[rate_index] // {3: 1, 2: 2, 0: 4}[version]
        n_samples = 576 if layer == 1 and version != 3 else 1152
        kilobits, padding = _KILOBITS[version == 3, layer][(header[2] >> 4) - 1], header[2] >> 1 & 1
        n_bytes = n_samples * kilobits * 125 // rate + padding
        return cls(n_bytes, n_samples, (layer, rate, header[3] >> 6 == 3))


def _tag_size(head: bytes) -> int:
    """Return the size of the ID3v2 tag at the start of `head`, or 0 if there is none."""
    if head[:3] != b"ID3":
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))


def _mpeg_frames(content: bytes) -> Iterator[tuple[int, _Frame]]:
    """Yield the offset and the header of each whole frame, skipping tags and damage."""
    start = end = 0
    while found := _MPEG_SYNC.search(content, start):
        start = found.start()
        frame = _Frame.at(content, start)
        if frame is None or start + frame.n_bytes > len(content):
            start += _tag_size(content[start : start + 10]) or 1
        elif (end and start == end) or _begins_a_run(content, start, frame):
            yield start, frame
            start = end = start + frame.n_bytes
        else:
            start += 1


def _begins_a_run(content: bytes, start: int, frame: _Frame) -> bool:
    """Return whether two more frames of this kind follow, as other bytes can look like one."""
    for _ in range(2):
        start += frame.n_bytes
        if (following := _Frame.at(content, start)) is None or following.kind != frame.kind:
            return False
        frame = following
    return True


def _mpeg_streams(content: bytes) -> list[Stream]:
    """Cut at each Xing header, after the frames that it counts, and wherever frames break off."""
    streams: list[Stream] = []
    kind, n_due = None, None
    for start, frame in _mpeg_frames(content):
        stop = start + frame.n_bytes
        xing = re.match(rb"(?s).{6}\0+(?:Xing|Info)\0\0\0(.)(.{4})", content[start : start + 48])
        if not xing and n_due != 0 and frame.kind == kind and start == streams[-1].stop:
            streams[-1] = streams[-1]._replace(stop=stop)
            n_due = n_due and n_due - 1
            continue
        _require_frames(n_due)
        kind, n_due = frame.kind, (xing and xing[1][0] & 1 and int.from_bytes(xing[2])) or None
        if n_due:
            streams.append(Stream(start, stop))
        else:
            silence = _smallest_frame(content[start : start + 4])
            streams.append(Stream(stop if xing else start, stop, silence, frame.n_samples))
    _require_frames(n_due)
    return streams


def _require_frames(n_due: int | None) -> None:
    if n_due and n_due > 1:  # some encoders count the frame that holds the Xing header
        raise ValueError(f"it is truncated or damaged: {n_due:,} of its frames are missing.")


def _smallest_frame(header: bytes) -> bytes:
    """Return a silent frame at the lowest bit rate, with no checksum or padding.

    Without a frame count, libsndfile estimates the length from the size of the first frame. If this
    frame comes first, the estimate is never too short.
    """
    header = bytes([header[0], header[1] | 1, 0x10 | header[2] & 0x0C, header[3]])
    frame = _Frame.at(header, 0)
    assert frame is not None
    return header.ljust(frame.n_bytes, b"\0")
