"""Model files: an npz archive of arrays, and a JSON header that says how they fit together."""

import hashlib
import importlib
import inspect
import json
import os
import re
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, cast, get_origin

import numpy as np
import scipy

from ..data.checks import is_sparse
from ..data.memory import require_memory
from ..exceptions import ModelFileError
from ..summary import Listing, Summary, brief, summarize
from .migration import from_format_1
from .writing import FilePath, replacing, write_npz

__all__ = ["FilePath", "Storable", "digest", "load"]

FORMAT_VERSION = 2
HEADER = "fastem"
LAZY_PACKAGES: list[str] = []  # that define storable classes, but are imported only when needed
_LISTED_BYTES = 48  # for each number of a range, once a model has made a list and an array of it
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Storable:
    """An object that is its attributes. Only subclasses of this can come out of a file.

    The *schema* of one of fastem's classes is the attributes that it annotates, and its
    constructor's arguments. Whatever else an object has, a user added, and it is stored apart.
    """

    _classes: ClassVar[dict[str, type["Storable"]]] = {}
    _has_schema: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._has_schema &= cls.__module__.startswith("fastem.")
        Storable._classes[cls._stored_name()] = cls

    @classmethod
    def _stored_name(cls) -> str:
        is_ours = cls.__module__.startswith("fastem.")
        return cls.__name__ if is_ours else f"{cls.__module__}.{cls.__qualname__}"

    @classmethod
    def _schema(cls) -> set[str]:
        annotated = (pair for base in cls.__mro__ for pair in inspect.get_annotations(base).items())
        own = {name for name, kind in annotated if get_origin(kind) is not ClassVar}
        return own | set(inspect.signature(cls).parameters)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()  # in one step, as another thread may be filling the cache
        state.pop("_cache", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def save(self, path: FilePath) -> None:
        """Write to `path`, for `fastem.load`. A file already there is replaced only on success."""
        arrays: dict[str, np.ndarray] = {}
        content = _encode(self, "content", arrays)
        arrays[HEADER] = np.array(json.dumps({"version": FORMAT_VERSION, "content": content}))
        with replacing(path) as file:
            write_npz(file, **arrays)

    def summary(self, limit: int | None = 20) -> str:
        """Return the settings, the outcome of any fit, and the parameters, as text.

        Parameters
        ----------
        limit : int or None
            The most rows, and the most columns, to show of each table.
        """
        return summarize(self, limit)

    def __repr__(self) -> str:
        members = (f"{name}={brief(value)}" for name, value in self._repr_members().items())
        return f"{type(self).__name__}({', '.join(members)})"

    def _repr_html_(self) -> str | None:
        try:
            return cast(Summary, self.summary())._repr_html_()
        except ValueError:  # half edited, it can still show its `repr`
            return None

    def _repr_members(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _facts(self) -> dict[str, object]:
        return {}

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        """Return the parameters, given any names of the data's columns."""
        return []


def load(path: FilePath) -> Any:
    """Read a model, an emission or statistics that `save` wrote. No code in the file is run.

    Raises
    ------
    ModelFileError
        If the file is damaged or too large, is not fastem's, or comes from a newer version.
    """
    with open(path, "rb") as file:
        try:
            if file.read(2) != b"PK":
                raise ModelFileError("is not a fastem file")
            with zipfile.ZipFile(file) as archive:
                return _Reader(archive).content()
        except ModelFileError as error:
            raise ModelFileError(f"{os.fspath(path)!r} {error}.") from None
        except MemoryError as error:
            raise ModelFileError(f"{os.fspath(path)!r} is too large to load. {error}") from None
        except Exception as error:  # zip, NumPy and JSON each have many ways to say so
            raise ModelFileError(f"{os.fspath(path)!r} is damaged: {error}") from error


def digest(value: object) -> str:
    """Return a short text that differs between any two values that can be saved."""
    arrays: dict[str, np.ndarray] = {}
    found = hashlib.sha256(json.dumps(_encode(value, "", arrays), sort_keys=True).encode())
    for name in sorted(arrays):
        found.update(arrays[name].tobytes())
    return found.hexdigest()[:32]


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> object:
    """Return a JSON scalar or a one-key {kind: payload}, and put arrays into `arrays`."""

    def members(items: Iterable[tuple[Any, Any]]) -> dict[str, object]:
        return {key: _encode(item, f"{name}.{key}", arrays) for key, item in items}

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Storable):
        own = members(value.__getstate__().items())
        declared = value._schema() if value._has_schema else set(own)
        added = {key: own.pop(key) for key in list(own) if key not in declared}
        return {"object": [value._stored_name(), own, *[added] * bool(added)]}
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {"dict": members(value.items())}
        return {"pairs": _encode(list(value.items()), name, arrays)}  # JSON would make 1 into "1"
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
    entry = re.sub(r"[^\w.]", "_", name, flags=re.ASCII)  # a zip file alters some characters
    if entry in arrays:  # as {"a.b": x} and {"a": {"b": y}} lead to the same name
        entry += f"-{len(arrays)}"
    arrays[entry] = array
    return {"array": entry}


class _Reader:
    """Decodes the header of an open archive."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        if f"{HEADER}.npy" not in archive.namelist():
            raise ModelFileError("is not a fastem file")
        size = sum(entry.file_size for entry in archive.infolist())
        require_memory(size, f"It unpacks to {size:,} bytes, which")
        if damaged := archive.testzip():
            raise ValueError(f"the checksum of {damaged} is wrong.")
        self.archive = archive
        self.header = json.loads(self.decode({"array": HEADER}).item())

    def content(self) -> Any:
        if (version := self.header["version"]) > FORMAT_VERSION:
            raise ModelFileError(
                f"has format version {version}, newer than the {FORMAT_VERSION} that this fastem "
                "reads; upgrade fastem"
            )
        content = self.header["content"]
        return self.decode(from_format_1(content) if version == 1 else content)

    def decode(self, node: Any) -> Any:
        match node:
            case {"array": name}:
                with self.archive.open(f"{name}.npy") as entry:
                    return np.lib.format.read_array(entry, allow_pickle=False)
            case {"objects": items}:
                return np.array(self.decode(items), dtype=object)
            case {"list": items}:
                return list(map(self.decode, items))
            case {"tuple": items}:
                return tuple(map(self.decode, items))
            case {"dict": members}:
                return {key: self.decode(item) for key, item in members.items()}
            case {"pairs": pairs}:
                return dict(self.decode(pairs))
            case {"slice": bounds}:
                return slice(*bounds)
            case {"range": bounds}:
                span = range(*bounds)
                size = (span.stop - span.start) // span.step  # `len` overflows
                require_memory(_LISTED_BYTES * size, f"The {size:,} numbers of its {span}")
                return span
            case {"sparse": [parts, shape]}:
                matrix = scipy.sparse.csr_array(self.decode(parts), shape=tuple(shape))
                matrix.check_format()
                return matrix
            case {"RandomState": state}:
                return np.random.RandomState(_bit_generator(self.decode(state)))
            case {"Generator": state}:
                return np.random.Generator(_bit_generator(self.decode(state)))
            case {"object": [name, members, *added]}:
                kind = _class_named(name)
                # Format 1 did not set apart what a user had added.
                is_strict = kind._has_schema and self.header["version"] > 1
                if is_strict and (unknown := sorted(members.keys() - kind._schema())):
                    raise ModelFileError(
                        f"holds a {name} with the attribute {unknown[0]!r}, which is unknown "
                        "here; upgrade fastem"
                    )
                stored = object.__new__(kind)
                stored.__setstate__(self.decode({"dict": dict(*added) | members}))
                return stored
            case dict() | list():
                raise ValueError("its header has an unknown entry.")
        return node


def _class_named(name: str) -> type[Storable]:
    for package in LAZY_PACKAGES if name not in Storable._classes else ():
        importlib.import_module(package)
    if name not in Storable._classes:
        raise ModelFileError(
            f"holds a {name}, which is unknown here; import the module that defines it, or "
            "upgrade fastem"
        )
    return Storable._classes[name]


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    kinds = {name: getattr(np.random, name) for name in _BIT_GENERATORS}
    generator = kinds[state["bit_generator"]]()
    generator.state = state
    return generator
