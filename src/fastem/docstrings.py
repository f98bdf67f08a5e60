"""Descriptions of arguments and attributes that are written once and shown everywhere.

A NumPy-style docstring may refer to another one::

    tol, max_iter
        As for `GaussianMixture`.

On import, that entry is replaced by the two that `GaussianMixture` has, so that `help` and the
manual show them in full. The reference may name a public class or function, a method of the same
class (`fit`), or one of another class (`GaussianMixture.fit`). If the entry has one name, further
sentences may follow the reference. An entry that states a type is left as it is.
"""

import functools
import inspect
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack, get_args, get_origin

SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n((?:.+\n?)*)", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*)\n?((?: .*\n?)*)", re.MULTILINE)
REFERENCE = re.compile(r"\s*As for `([\w.]+)`\.\s*(.*)", re.DOTALL)


class Entry(NamedTuple):
    """One item of a section: ``names : type``, and the indented description below that."""

    names: list[str]
    type: str
    description: str


def entries(section: str) -> list[Entry]:
    """Return the items in the text of a section."""
    found = []
    for heading, description in ENTRY.findall(section):
        names, _, kind = heading.partition(" : ")
        found.append(Entry([name.strip() for name in names.split(",")], kind, description))
    return found


def sections(item: Any) -> dict[str, str]:
    """Return the text of each section of an object's docstring, up to its first empty line."""
    return dict(SECTION.findall(inspect.cleandoc(item.__doc__ or "") + "\n"))


def documented(item: Any) -> Iterator[tuple[Any, type | None]]:
    """Yield a function, or a class and its public methods, each with the class that defines it."""
    if inspect.isfunction(item):
        yield item, None
    elif inspect.isclass(item):
        for base in item.__mro__:
            if base.__module__.startswith(__package__):
                yield base, base
                for name, member in vars(base).items():
                    if name[0] != "_" and inspect.isfunction(
                        function := getattr(member, "__func__", member)
                    ):
                        yield function, base


def expand_references(*modules: str) -> None:
    """Expand the docstrings of all that these modules list in `__all__`."""
    for module in map(sys.modules.__getitem__, modules):
        for name in module.__all__:
            for item, owner in documented(getattr(module, name)):
                if "As for `" in (item.__doc__ or ""):
                    _expand(item, owner)


@functools.cache
def _expand(item: Any, owner: type | None) -> dict[str, dict[str, Entry]]:
    """Rewrite a docstring, and return the entries of its sections by name."""
    text, described = inspect.cleandoc(item.__doc__ or "") + "\n", {}
    for title, section in SECTION.findall(text):
        if title in ("Parameters", "Attributes"):
            full = [own for entry in entries(section) for own in _copied(entry, title, item, owner)]
            described[title] = {name: entry for entry in full for name in entry.names}
            text = text.replace(section, "".join(map(_written, full)), 1)
    item.__doc__ = text
    return described


def _copied(entry: Entry, title: str, item: Any, owner: type | None) -> list[Entry]:
    """Return the entries to which this one refers, or else itself."""
    reference = REFERENCE.match(entry.description)
    if entry.type or not reference or (reference[2] and len(entry.names) > 1):
        return [entry]
    source = _find(reference[1], item, owner)
    known = _expand(*source).get(title, {}) if source else {}
    more = reference[2] and f"    {reference[2]}"
    return [
        Entry([name], known[name].type, known[name].description + more)
        if name in known
        else entry._replace(names=[name])
        for listed in entry.names
        for name in _keywords(listed, item)
    ]


def _keywords(name: str, item: Any) -> list[str]:
    """Return the keywords that ``**name: Unpack[...]`` stands for, or else just the name."""
    annotation = item.__annotations__.get(name[2:]) if name.startswith("**") else None
    is_unpacked = get_origin(annotation) is Unpack
    return list(get_args(annotation)[0].__annotations__) if is_unpacked else [name]


def _find(path: str, item: Any, owner: type | None) -> tuple[Any, type | None] | None:
    """Return the object that a reference names, and the class that it belongs to."""
    for scope in (owner, sys.modules[item.__module__], sys.modules[__package__]):
        parent, found = None, scope
        for name in path.split("."):
            parent, found = found, getattr(found, name, None)
        if inspect.isclass(found):
            return found, found
        if inspect.isroutine(found):
            return getattr(found, "__func__", found), parent if inspect.isclass(parent) else None
    return None


def _written(entry: Entry) -> str:
    return f"{', '.join(entry.names)}{entry.type and ' : '}{entry.type}\n{entry.description}"
