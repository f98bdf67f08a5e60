"""The stubs have the names, bases, parameters and defaults of the compiled modules."""

import ast
import enum
import re
from importlib.resources import files

from fastem._core import cpu, kernels


def read_stub(name):
    return ast.parse(files("fastem._core").joinpath(name).read_text()).body


def declared(body):
    """Describe the body of a stub's class or module."""
    found = {}
    for node in body:
        match node:
            case ast.ClassDef(name, bases):
                found[name] = [ast.unparse(base) for base in bases], declared(node.body)
            case ast.FunctionDef(name, arguments):
                for argument in ast.walk(arguments):
                    argument.annotation = None
                found[name] = parameters(f"({ast.unparse(arguments)})")
            case ast.AnnAssign(ast.Name(name)):
                found[name] = "attribute"
            case ast.Assign([ast.Name(name)], ast.Constant(value)):
                found[name] = value
    return found


def parameters(signature):
    """The parameters in a signature such as 'f(self, const double[:, ::1] X, int n=0)'."""
    inside = re.search(r"\((.*)\)", re.sub(r"\[.*?\]", " ", signature))[1]
    return [name for name in re.findall(r"(\S+?)(?:,|$)", inside) if name != "self"]


def compiled(owner):
    """Describe a compiled class or module, from the signatures in its docstrings."""
    found = {}
    for name, value in vars(owner).items():
        if name == "__init__":
            found[name] = parameters(owner.__doc__.splitlines()[0])
        elif name.startswith("_") or name == "np":
            continue
        elif isinstance(value, enum.EnumType):
            found[name] = ["IntEnum"], dict(value.__members__)
        elif isinstance(value, type):
            bases = [base.__name__ for base in value.__bases__ if base is not object]
            found[name] = bases, compiled(value)
        elif callable(value):
            found[name] = parameters(value.__doc__.splitlines()[0])
        else:
            found[name] = "attribute"
    return found


def test_the_kernels():
    assert declared(read_stub("interface.pyi")[-1].body) == compiled(kernels())


def test_the_probe():
    assert declared(read_stub("cpu.pyi")) == compiled(cpu)
