"""Every public name has a complete docstring, and every example in a docstring runs."""

import ast
import doctest
import importlib
import inspect
import re
import typing
from pathlib import Path

import numpy as np
import pytest

import fastem
from fastem.docstrings import REFERENCE, documented, entries, sections

API = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
MODULES = re.findall(r"^\| `(fastem[.\w]*)`", API, re.MULTILINE)
SHAPE = re.compile(r"shape|\(\w+,")


def public_objects():
    """Return the classes and functions of the API reference, and the methods of those classes."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in getattr(module, "__all__", ()):
            public = getattr(module, name)
            for item, owner in documented(public):
                if item is public or (item is not owner and is_shown(item, owner, public)):
                    found[item] = None
    return list(found)


def is_shown(method, owner, cls):
    """Return whether this is the method whose docstring `help` shows for a class."""
    name = method.__name__
    others = (vars(base).get(name) for base in cls.__mro__ if base is not owner)
    if not method.__doc__:
        return not any(getattr(other, "__doc__", None) for other in others if other)
    return inspect.getdoc(getattr(cls, name, None)) == inspect.cleandoc(method.__doc__)


def arguments(item):
    """Return the names of the arguments, and the keywords that a ``**`` argument stands for."""
    is_protocol = getattr(item, "_is_protocol", False)
    names, keywords = [], []
    for argument in () if is_protocol else inspect.signature(item).parameters.values():
        stars = {argument.VAR_POSITIONAL: "*", argument.VAR_KEYWORD: "**"}.get(argument.kind, "")
        if argument.name not in ("self", "cls") and not argument.name.startswith("_"):
            names.append(stars + argument.name)
        if typing.get_origin(argument.annotation) is typing.Unpack:
            keywords = list(typing.get_args(argument.annotation)[0].__annotations__)
    return names, keywords


def gaps(item):
    """Yield what the docstring of a class, function or method lacks."""
    if not item.__doc__:
        yield "has no docstring"
        return
    parts = sections(item)
    is_class = inspect.isclass(item)
    # The arguments of a named tuple or a data class may be described as its attributes.
    title = "Attributes" if is_class and "Parameters" not in parts else "Parameters"
    listed = {name for entry in entries(parts.get(title, "")) for name in entry.names}
    names, keywords = arguments(item)
    takes_any = not keywords and any(name.startswith("**") for name in names)
    if keywords and listed >= set(keywords):
        names = [name for name in names if not name.startswith("**")]
    if missing := [name for name in names if name not in listed]:
        yield f"does not list {', '.join(missing)}"
    if title == "Parameters" and not takes_any and (extra := listed - {*names, *keywords}):
        yield f"lists {', '.join(sorted(extra))}, which it does not take"
    for title in ("Parameters", "Attributes", "Returns", "Yields"):
        for entry in entries(parts.get(title, "")):
            name, kind = ", ".join(entry.names), entry.type or ", ".join(entry.names)
            is_bare = not entry.type and not name.startswith("*")
            if title == "Parameters" and not entry.description:
                yield f"does not describe {name}"
            elif is_bare and (reference := REFERENCE.match(entry.description)):
                yield f"could not copy the description of {name} from {reference[1]}"
            elif re.match("ndarray|array-like", kind) and not SHAPE.search(
                kind + entry.description
            ):
                yield f"gives no shape for {name}"
    if is_class:
        fitted = [n for e in entries(parts.get("Attributes", "")) for n in e.names if n[-1] == "_"]
        if untyped := [name for name in fitted if not has_type(item, name)]:
            yield f"declares no type for {', '.join(untyped)}"
        examples = doctest.DocTestParser().get_examples(item.__doc__)
        if all(example.options.get(doctest.SKIP) for example in examples):
            yield "has no example that runs"
    elif not {"Returns", "Yields"} & set(parts) and has_result(item):
        yield "has no Returns section"


def has_type(cls, name):
    """Return whether a class declares an attribute, as something other than Any."""
    for base in cls.__mro__:
        if name in (declared := inspect.get_annotations(base)):
            return declared[name] is not typing.Any
    return hasattr(cls, name)


def has_result(function):
    return inspect.signature(function).return_annotation not in (None, "None", typing.NoReturn)


def examples():
    """Return the examples in all the source's docstrings, public or not."""
    found, package = [], Path(fastem.__file__).parent
    for path in sorted(package.rglob("*.py")):
        if ">>>" not in (source := path.read_text("utf-8")):
            continue
        module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(source)):
            is_documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            if is_documented and ">>>" in (text := ast.get_docstring(node) or ""):
                name, line = f"{module}.{getattr(node, 'name', '')}", node.body[0].lineno - 1
                found.append(doctest.DocTestParser().get_doctest(text, {}, name, str(path), line))
    return found


def failures(example):
    """Run an example with `np` and `fastem` imported, and return the report of what went wrong."""
    report = []
    example.globs = {"__name__": "example", "np": np, "fastem": fastem}
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.FAIL_FAST
    doctest.DocTestRunner(verbose=False, optionflags=flags).run(example, out=report.append)
    return "".join(report)


def test_docstrings_are_complete():
    objects = public_objects()
    assert {fastem.GaussianHMM, fastem.GaussianHMM.decode, fastem.io.mfcc} <= set(objects)
    found = [f"{x.__module__}.{x.__qualname__} {gap}" for x in objects for gap in gaps(x)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("example", examples(), ids=lambda example: example.name)
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = failures(example)
    assert not report, report
