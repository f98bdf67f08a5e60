"""Writing files so that a failure leaves what was there."""

import contextlib
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

FilePath = str | os.PathLike


def write_npz(file: BinaryIO, /, **arrays: Any) -> None:
    """Write as np.savez does, which in NumPy 2.0 leaves its archive open after an error."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` if the block ends without an error."""
    with replacing_together([path]) as (file,):
        yield file


@contextlib.contextmanager
def replacing_together(paths: Sequence[FilePath]) -> Iterator[list[BinaryIO]]:
    """Open a binary file for each path. None takes its place until all are whole on the disk."""
    drafts = [_Draft(path) for path in paths]
    with contextlib.ExitStack() as cleanup:
        for draft in drafts:
            cleanup.callback(draft.discard)
        files = [draft.open() for draft in drafts]
        with drafts[0].named_in_errors():  # a failed write does not say which file it was to
            yield files
        for draft in drafts:
            draft.finish()
        for draft in drafts:
            draft.publish()


class _Draft:
    """The new content of a path, in a temporary file beside it."""

    def __init__(self, path: FilePath) -> None:
        self.path, self.target = path, Path(path).resolve()
        # A device or a pipe must stay one, so it is written directly.
        self.is_direct = os.path.exists(path) and not os.path.isfile(path)
        self.temporary = self.target.parent / f".fastem-{secrets.token_hex(8)}.tmp"
        self.file: Any = None

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno is None or error.filename not in (None, os.fspath(self.temporary)):
                raise  # it concerns another file, which the block read
            raise OSError(error.errno, error.strerror, os.fspath(self.path)) from error

    def open(self) -> BinaryIO:
        with self.named_in_errors():
            name, mode = (self.path, "wb") if self.is_direct else (self.temporary, "xb")
            self.file = open(name, mode)  # noqa: SIM115 - `finish` or `discard` closes it
            if not self.is_direct and self.target.exists():
                shutil.copymode(self.target, self.temporary)
        return self.file

    def finish(self) -> None:
        with self.named_in_errors():
            if not self.is_direct:
                self.file.flush()
                os.fsync(self.file.fileno())
            self.file.close()  # a network's file system may report a full disk only now

    def publish(self) -> None:
        if not self.is_direct:
            with self.named_in_errors():
                os.replace(self.temporary, self.target)

    def discard(self) -> None:
        if self.file is not None:
            with contextlib.suppress(OSError):  # it would hide the error that led here
                self.file.close()
        if not self.is_direct:
            with contextlib.suppress(OSError):  # it was published, or never made
                self.temporary.unlink()
