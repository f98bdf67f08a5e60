"""Builds the manual as a site: python -m sphinx -W docs build/manual.

The pages are plain Markdown. The sidebar follows the links in index.md, and the API reference
follows the modules that api.md lists.
"""

import importlib
import inspect
import re
from pathlib import Path

import fastem

project, release = "fastem", fastem.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "fastem"
html_show_copyright = html_copy_source = False
default_role = "py:obj"
smartquotes = False  # "auto" must stay as it is typed
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types and shapes
autosummary_generate = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

DOCS = Path(__file__).parent
MODULES = re.findall(r"^\| `(fastem[.\w]*)`", (DOCS / "api.md").read_text("utf-8"), re.MULTILINE)
MEMBERS = ":members:", ":inherited-members: object, tuple, BaseException"


def write_page(name: str, *blocks: str) -> None:
    """Write one page of the reference."""
    (DOCS / "api").mkdir(exist_ok=True)
    text = "\n\n".join([f"{name}\n{'=' * len(name)}", *blocks, ""])
    (DOCS / "api" / f"{name}.rst").write_text(text, "utf-8")


def directive(head: str, *lines: str) -> str:
    """Return a reStructuredText directive."""
    return "\n   ".join([f".. {head}", *lines])


def write_reference() -> None:
    """Write a page for each module and class, under the shortest public name."""
    for stale in DOCS.glob("api/fastem*.rst"):
        stale.unlink()
    seen: set[int] = set()
    for name in MODULES:
        module = importlib.import_module(name)
        public = getattr(module, "__all__", None) or [
            key
            for key, item in inspect.getmembers(module, inspect.isclass)
            if item.__module__ == name
        ]
        items = {key: getattr(module, key) for key in sorted(public)}
        items = {
            key: item for key, item in items.items() if callable(item) and id(item) not in seen
        }
        seen.update(map(id, items.values()))
        classes = [key for key, item in items.items() if inspect.isclass(item)]
        for key in classes:
            # A family's methods are those of `Emission`, and its page need not repeat them.
            members = () if fastem.emissions.Emission in items[key].__mro__[1:] else MEMBERS
            write_page(f"{name}.{key}", directive(f"autoclass:: {name}.{key}", *members))
        write_page(
            name,
            directive(f"automodule:: {name}"),
            directive("autosummary::", ":nosignatures:", "", *items),
            directive("toctree::", ":hidden:", "", *(f"{key} <{name}.{key}>" for key in classes)),
            *(directive(f"autofunction:: {key}") for key in items if key not in classes),
        )


def add_contents(app: object, page: str, source: list[str]) -> None:
    """Add the toctrees, which would be noise in the Markdown."""
    if page == "index":
        for section in source[0].split("\n## ")[1:]:
            pages = "\n".join(re.findall(r"^\| \[.*?\]\((.*?)\.md\)", section, re.MULTILINE))
            caption = section.partition("\n")[0]
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"
    if page == "api":
        pages = "\n".join(f"api/{name}" for name in MODULES)
        source[0] = re.sub(r"(?m)^\| `(fastem[.\w]*)`", r"| {doc}`api/\1`", source[0])
        source[0] += f"\n```{{toctree}}\n:hidden:\n\n{pages}\n```\n"


def add_shared_notes(
    app: object, kind: str, name: str, item: type, options: object, lines: list[str]
) -> None:
    """Repeat what a family's base class says about the data that its methods take."""
    for base in item.__mro__[1:] if kind == "class" else ():
        if "In every method" in (text := inspect.cleandoc(base.__doc__ or "")):
            lines[2:2] = [*text[text.index("In every method") :].split("\n\n")[0].splitlines(), ""]


def is_tuple_field(app: object, kind: str, name: str, item: object, *_: object) -> bool | None:
    """Return True for the fields of a named tuple, which its docstring describes."""
    return str(item.__doc__).startswith("Alias for field") or None


def setup(app: object) -> None:
    """Write the reference, and have the contents added as the pages are read."""
    write_reference()
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", add_shared_notes)
    app.connect("autodoc-skip-member", is_tuple_field)
