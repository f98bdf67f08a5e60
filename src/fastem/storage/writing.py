"""Writing files atomically, so that a failure leaves the previous file intact."""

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
    """Write arrays like np.savez, which in NumPy 2.0 fails to close its archive after an error."""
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
    """Open a binary file for each path, and replace the paths only once all are fully written."""
    drafts = [_Draft(path) for path in paths]
    with contextlib.ExitStack() as cleanup:
        for draft in drafts:
            cleanup.callback(draft.discard)
        files = [draft.open() for draft in drafts]
        with drafts[0].named_in_errors():  # the OSError from a write has no file name
            yield files
        for draft in drafts:
            draft.finish()
        for draft in drafts:
            draft.publish()


class _Draft:
    """The new content of a path, in a temporary file beside it."""

    def __init__(self, path: FilePath) -> None:
        self.path, self.target = path, Path(path).resolve()
        # Renaming would replace a device or a pipe with a plain file, so write to it directly.
        self.is_direct = os.path.exists(path) and not os.path.isfile(path)
        self.temporary = self.target.parent / f".fastem-{secrets.token_hex(8)}.tmp"
        self.file: Any = None

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno is None or error.filename not in (None, os.fspath(self.temporary)):
                raise  # the error is about another file, which the caller was reading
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
            self.file.close()  # a network file system may report a full disk only now

    def publish(self) -> None:
        if not self.is_direct:
            with self.named_in_errors():
                os.replace(self.temporary, self.target)

    def discard(self) -> None:
        if self.file is not None:
            with contextlib.suppress(OSError):  # a second error would hide the first
                self.file.close()
        if not self.is_direct:
            with contextlib.suppress(OSError):  # it was already renamed, or never created
                self.temporary.unlink()
