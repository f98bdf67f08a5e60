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
LAZY_PACKAGES: list[str] = []  # these define storable classes, but are imported only on demand
_LISTED_BYTES = 48  # memory for each number of a range, once it is made into a list and an array
_FOREIGN = "is not a fastem file. Pass a file that a model's save method wrote"
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Storable:
    """The base of the classes that can be saved. `load` creates instances of no other class.

    An object is saved as its attributes. The *schema* of one of fastem's classes is the set of its
    annotated attributes and its constructor's arguments. Any other attribute was added by a user,
    and is stored separately.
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
        """Save this object to a file that `fastem.load` reads.

        Parameters
        ----------
        path : str or path-like
            The name of the file, to which no extension is added. An existing file is replaced only
            once the new one is complete.
        """
        arrays: dict[str, np.ndarray] = {}
        content = _encode(self, "content", arrays)
        arrays[HEADER] = np.array(json.dumps({"version": FORMAT_VERSION, "content": content}))
        with replacing(path) as file:
            write_npz(file, **arrays)

    def summary(self, limit: int | None = 20) -> str:
        """Describe the settings, the outcome of any fit, and the parameters.

        Parameters
        ----------
        limit : int or None, default=20
            The largest number of rows and of columns to show in each table. None shows them all.

        Returns
        -------
        str
            The text. It shows as tables in a notebook, and its `tables` attribute holds their data.
        """
        return summarize(self, limit)

    def __repr__(self) -> str:
        members = (f"{name}={brief(value)}" for name, value in self._repr_members().items())
        return f"{type(self).__name__}({', '.join(members)})"

    def _repr_html_(self) -> str | None:
        try:
            return cast(Summary, self.summary())._repr_html_()
        except ValueError:  # the attributes are inconsistent, so the notebook shows the `repr`
            return None

    def _repr_members(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _facts(self) -> dict[str, object]:
        return {}

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        """Return tables of the parameters, labelled with any names of the data's columns."""
        return []


def load(path: FilePath) -> Any:
    """Load an object from a file that its `save` method wrote.

    Unlike unpickling, this never runs code from the file.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    object
        The estimator, emission, prior, filter or statistics that were saved.

    Raises
    ------
    ModelFileError
        If the file is damaged, would not fit in memory, was not written by fastem, or comes from a
        newer version.

    Examples
    --------
    >>> model = fastem.GaussianMixture.from_parameters([1.0], [[5.0]], [[[2.0]]])
    >>> model.save("model.npz")
    >>> fastem.load("model.npz").means_
    array([[5.]])
    """
    with open(path, "rb") as file:
        try:
            if file.read(2) != b"PK":
                raise ModelFileError(_FOREIGN)
            with zipfile.ZipFile(file) as archive:
                return _Reader(archive).content()
        except ModelFileError as error:
            raise ModelFileError(f"{os.fspath(path)!r} {error}.") from None
        except MemoryError as error:
            raise ModelFileError(f"{os.fspath(path)!r} is too large to load. {error}") from None
        except Exception as error:  # zipfile, NumPy and json raise many types for damaged input
            raise ModelFileError(
                f"{os.fspath(path)!r} is damaged: {str(error).rstrip('.')}. Restore it from a "
                "copy, or save the model again."
            ) from error


def digest(value: object) -> str:
    """Return a short hash of any value that can be saved."""
    arrays: dict[str, np.ndarray] = {}
    found = hashlib.sha256(json.dumps(_encode(value, "", arrays), sort_keys=True).encode())
    for name in sorted(arrays):
        found.update(arrays[name].tobytes())
    return found.hexdigest()[:32]


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> object:
    """Return the JSON form of a value (see docs/files.md), and add its arrays to `arrays`."""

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
        raise TypeError(
            f"Cannot save {name.removeprefix('content.')}, which is a {type(value).__name__}. A "
            "file can hold only numbers, text, arrays, fastem's objects, and lists or dicts of "
            "those. Remove that attribute, or use pickle."
        )
    array = np.asarray(value)
    if array.dtype == object:
        return {"objects": _encode(array.tolist(), name, arrays)}
    entry = re.sub(r"[^\w.]", "_", name, flags=re.ASCII)  # zipfile would alter other characters
    if entry in arrays:  # {"a.b": x} and {"a": {"b": y}} would get the same name
        entry += f"-{len(arrays)}"
    arrays[entry] = array
    return {"array": entry}


class _Reader:
    """Rebuilds the saved object from an open archive."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        if f"{HEADER}.npy" not in archive.namelist():
            raise ModelFileError(_FOREIGN)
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
                "reads. To load it, upgrade fastem"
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
                size = (span.stop - span.start) // span.step  # `len` would overflow on a huge range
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
                # Format 1 did not store a user's own attributes separately.
                is_strict = kind._has_schema and self.header["version"] > 1
                if is_strict and (unknown := sorted(members.keys() - kind._schema())):
                    raise ModelFileError(
                        f"holds a {name} with the attribute {unknown[0]!r}, which is unknown "
                        "to this version. To load it, upgrade fastem"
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
            f"holds a {name}, which is unknown to fastem. If it is your own class, first import "
            "the module that defines it. Otherwise, upgrade fastem"
        )
    return Storable._classes[name]


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    kinds = {name: getattr(np.random, name) for name in _BIT_GENERATORS}
    generator = kinds[state["bit_generator"]]()
    generator.state = state
    return generator
