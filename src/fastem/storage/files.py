"""Model files: an npz archive of arrays, and a JSON header that says how they fit together."""

import contextlib
import hashlib
import importlib
import json
import os
import secrets
import shutil
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
import scipy

from ..data.checks import is_sparse
from ..exceptions import ModelFileError
from ..summary import Described

FilePath = str | os.PathLike
FORMAT_VERSION = 1
HEADER = "fastem"
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Storable(Described):
    """An object that is its attributes. Only subclasses of this can come out of a file."""

    _classes: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Storable._classes[cls._stored_name()] = cls

    @classmethod
    def _stored_name(cls) -> str:
        is_ours = cls.__module__.startswith("fastem.")
        return cls.__name__ if is_ours else f"{cls.__module__}.{cls.__qualname__}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def save(self, path: str | os.PathLike) -> None:
        """Write to `path`, for `fastem.load`. A file already there is replaced only on success."""
        arrays: dict[str, Any] = {}
        content = _encode(self, "content", arrays)
        arrays[HEADER] = np.array(json.dumps({"version": FORMAT_VERSION, "content": content}))
        with replacing(path) as file:
            write_npz(file, **arrays)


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


def load(path: str | os.PathLike) -> Any:
    """Read a model, an emission or statistics that `save` wrote. No code in the file is run.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not fastem's, or comes from a newer version.
    """
    with open(path, "rb") as file:
        try:
            if file.read(2) != b"PK":
                raise ModelFileError("is not a fastem file")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                return _read(archive)
        except ModelFileError as error:
            raise ModelFileError(f"{os.fspath(path)!r} {error}.") from None
        except Exception as error:  # zip, NumPy and JSON each have many ways to say so
            raise ModelFileError(f"{os.fspath(path)!r} is damaged: {error}") from error


def digest(value: Any) -> str:
    """Return a short text that differs between any two values that can be saved."""
    arrays: dict[str, Any] = {}
    found = hashlib.sha256(json.dumps(_encode(value, "", arrays), sort_keys=True).encode())
    for name in sorted(arrays):
        found.update(arrays[name].tobytes())
    return found.hexdigest()[:32]


def _read(archive: Any) -> Any:
    if HEADER not in archive:
        raise ModelFileError("is not a fastem file")
    if damaged := archive.zip.testzip():
        raise ValueError(f"the checksum of {damaged} is wrong.")
    header = json.loads(archive[HEADER].item())
    if header["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"has format version {header['version']}, newer than the {FORMAT_VERSION} that "
            "this fastem reads; upgrade fastem"
        )
    return _decode(header["content"], archive)


def _encode(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """Return a JSON scalar or a one-key {kind: payload}, and put arrays into `arrays`."""

    def members(items: Any) -> dict[str, Any]:
        return {key: _encode(item, f"{name}.{key}", arrays) for key, item in items}

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Storable):
        return {"object": [value._stored_name(), members(value.__getstate__().items())]}
    if type(value).__module__.startswith("fastem.") and hasattr(value, "_asdict"):
        name_parts = type(value).__module__, type(value).__name__
        return {"record": [*name_parts, members(value._asdict().items())]}
    if isinstance(value, dict):
        return {"dict": members(value.items())}
    if isinstance(value, slice | range):
        return {type(value).__name__: [value.start, value.stop, value.step]}
    if isinstance(value, list | tuple | set):
        kind = "tuple" if isinstance(value, tuple) else "list"
        items = sorted(value, key=repr) if isinstance(value, set) else value
        return {kind: list(members(enumerate(items)).values())}
    if isinstance(value, np.random.RandomState):
        return {"RandomState": _encode(value.get_state(legacy=False), name, arrays)}
    if isinstance(value, np.random.Generator):
        return {"Generator": _encode(dict(value.bit_generator.state), name, arrays)}
    if is_sparse(value):
        rows = value.tocsr()
        parts = (rows.data, rows.indices, rows.indptr)
        return {"sparse": [_encode(parts, name, arrays), list(map(int, rows.shape))]}
    if not hasattr(value, "__array__"):
        raise TypeError(f"Cannot save {name}: a {type(value).__name__} is not plain data.")
    array = np.asarray(value)
    if array.dtype == object:
        return {"objects": _encode(array.tolist(), name, arrays)}
    arrays[name] = array
    return {"array": name}


def _decode(node: Any, archive: Any) -> Any:
    match node:
        case {"array": name}:
            return archive[name]
        case {"objects": items}:
            return np.array(_decode(items, archive), dtype=object)
        case {"list": items}:
            return [_decode(item, archive) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, archive) for item in items)
        case {"dict": members}:
            return {key: _decode(item, archive) for key, item in members.items()}
        case {"record": [module, name, members]} if module.startswith("fastem."):
            record = vars(sys.modules[module.replace(".hmm.", ".hidden.")])[name]
            return record._make(_decode(members[field], archive) for field in record._fields)
        case {"slice": bounds}:
            return slice(*bounds)
        case {"range": bounds}:
            return range(*bounds)
        case {"sparse": [parts, shape]}:
            matrix = scipy.sparse.csr_array(_decode(parts, archive), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case {"RandomState": state}:
            return np.random.RandomState(_bit_generator(_decode(state, archive)))
        case {"Generator": state}:
            return np.random.Generator(_bit_generator(_decode(state, archive)))
        case {"object": [name, members]}:
            if name not in Storable._classes:
                importlib.import_module("fastem.speech")  # `import fastem` leaves it out
            if name not in Storable._classes:
                raise ModelFileError(
                    f"holds a {name}, which is unknown here; import the module that defines it, "
                    "or upgrade fastem"
                )
            stored = object.__new__(Storable._classes[name])
            stored.__setstate__(_decode({"dict": members}, archive))
            return stored
        case dict() | list():
            raise ValueError("its header has an unknown entry.")
    return node


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    generator = {name: getattr(np.random, name) for name in _BIT_GENERATORS}[
        state["bit_generator"]
    ]()
    generator.state = state
    return generator
