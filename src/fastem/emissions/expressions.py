"""Recording arithmetic that is written for NumPy, as a program for the `Formula` kernel.

A formula is run on an `Expression` in place of data. Whatever involves parameters alone is
ordinary NumPy, and its result enters the program as a constant.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import Kernels, kernels

OPERATIONS = {name: member.value for name, member in kernels().Operation.__members__.items()}
# Vector operations, by timing; any other operation counts as 2.
COSTS = {"EXP": 16, "LOG": 24, "LOG1P": 30, "SIN": 30, "LOG_GAMMA": 20, "DIVIDE": 6, "SQRT": 8}
COSTS |= {name: 60 for name in OPERATIONS if name.startswith("RISING")}
INPUTS = ("CELL", "BESIDE", "CONSTANT", "PREDICTOR")

Step = tuple[Any, ...]  # an operation and its registers; for an input, a position and a flag
# a value to sum, and its order: times 1 (0), the covariates (1) or their products (2)
Term = tuple[Any, int]


class Tape:
    """The steps of one formula, each with its register, and the constants that they use."""

    def __init__(self) -> None:
        self.steps: dict[Step, int] = {}
        self.constants: list[Any] = []

    def record(self, *step: Any) -> "Expression":
        """Return the result of a step. A repeated step reuses its register."""
        return Expression(self, self.steps.setdefault(step, len(self.steps)))

    def register(self, value: Any) -> int:
        """Return the register of an expression, a number, or an array of shape (D,) or (K, D)."""
        if type(value) is Expression:
            return value.register
        self.constants.append(value)
        by_component = getattr(value, "ndim", 0) == 2
        self.steps["CONSTANT", len(self.constants) - 1, by_component] = len(self.steps)
        return len(self.steps) - 1

    def apply(self, operation: str, *operands: Any) -> "Expression":
        """Return the result of an operation."""
        return self.record(operation, *map(self.register, operands))


def _operator(operation: str, is_reflected: bool = False) -> Callable[..., "Expression"]:
    def method(self: "Expression", other: Any) -> "Expression":
        operands = (other, self) if is_reflected else (self, other)
        return self.tape.apply(operation, *operands)

    return method


class Expression:
    """A value for each cell of the data, which the kernel will compute. True is 1 and False 0."""

    __slots__ = ("register", "tape")

    def __init__(self, tape: Tape, register: int) -> None:
        self.tape, self.register = tape, register

    def beside(self, distance: int) -> "Expression":
        """Return a leading column, counting back from 0 for the one just before the targets."""
        return self.tape.record("BESIDE", distance, False)

    def predictor(self, coefficients: np.ndarray) -> "Expression":
        """Return an intercept plus slopes, (K, D, 1 + P), times the standardised covariates."""
        first = len(self.tape.constants)
        self.tape.constants.extend(coefficients.transpose(2, 0, 1))
        return self.tape.record("PREDICTOR", first, True)

    __add__ = __radd__ = _operator("ADD")
    __mul__ = __rmul__ = _operator("MULTIPLY")
    __sub__, __rsub__ = _operator("SUBTRACT"), _operator("SUBTRACT", True)
    __truediv__, __rtruediv__ = _operator("DIVIDE"), _operator("DIVIDE", True)
    __lt__, __gt__ = _operator("LESS"), _operator("LESS", True)
    __eq__ = _operator("EQUAL")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    def __ne__(self, other: object) -> Any:
        return 1 - (self == other)

    def __le__(self, other: Any) -> "Expression":
        return 1 - (self > other)

    def __ge__(self, other: Any) -> "Expression":
        return 1 - (self < other)

    def __neg__(self) -> "Expression":
        return 0 - self

    def __abs__(self) -> "Expression":
        return self.tape.apply("ABSOLUTE", self)

    def __pow__(self, power: Any) -> Any:
        if not isinstance(power, int | float) or power % 1 or not 0 < abs(power) <= 16:
            return np.exp(scaled(power, np.log(self)))
        product = functools.reduce(Expression.__mul__, [self] * int(abs(power)))
        return product if power > 0 else 1 / product

    def __rpow__(self, base: Any) -> Any:
        return np.exp(scaled(self, np.log(base)))

    def __bool__(self) -> bool:
        raise TypeError("A compiled formula cannot branch on the data: use np.where.")

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise _unsupported("an array of the data")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options or not (name in PRIMITIVE or name in DERIVED):
            raise _unsupported(name)
        if name in PRIMITIVE:
            return self.tape.apply(PRIMITIVE[name], *operands)
        return DERIVED[name](Expression(self.tape, self.tape.register(operands[0])), *operands[1:])

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is not np.where or len(operands) != 3:
            raise _unsupported(function.__name__)
        return self.tape.apply("WHERE", *operands)


def scaled(factor: Any, value: Any) -> Any:
    """Return the product, which is 0 where the factor is, even if the value is not finite."""
    tape = (factor if type(factor) is Expression else value).tape
    return tape.apply("SCALE", factor, value)


def rising(kind: str, start: Any, count: Expression) -> Expression:
    """Sum over whole i < count: log(1 + i / start), 1 / (start + i), or the square of that.

    `kind` is "LOG", "INVERSE" or "SQUARE".
    """
    return count.tape.apply(f"RISING_{kind}", start, count)


# By the names of NumPy's and SciPy's functions.
PRIMITIVE = {
    name: name.upper()
    for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "less", "equal")
}
PRIMITIVE |= {name: name.upper() for name in ("absolute", "sqrt", "exp", "log", "log1p", "sin")}
PRIMITIVE["gammaln"] = "LOG_GAMMA"
DERIVED: dict[str, Callable[..., Any]] = {
    "negative": Expression.__neg__,
    "greater": Expression.__gt__,
    "greater_equal": Expression.__ge__,
    "less_equal": Expression.__le__,
    "not_equal": Expression.__ne__,
    "power": Expression.__pow__,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "cos": lambda x: np.sin(x + np.pi / 2),
    "xlogy": lambda x, y: scaled(x, np.log(y)),
}


def _unsupported(name: str) -> TypeError:
    return TypeError(
        f"A compiled formula cannot use {name}. It takes arithmetic, comparisons, np.where and "
        "the functions abs, sqrt, exp, log, log1p, sin, cos, minimum, maximum, gammaln and xlogy. "
        "For anything else, subclass Emission."
    )


class Cell(NamedTuple):
    """The formula of one cell: its log-density, and what to sum with the posteriors as weights."""

    log_density: Any
    terms: Sequence[Term]


class Columns(NamedTuple):
    """A row's leading columns: covariates, with their centres and scales, and `n_beside` more."""

    centres: np.ndarray = np.zeros(0)
    scales: np.ndarray = np.ones(0)
    n_beside: int = 0

    @property
    def width(self) -> int:
        """How many there are."""
        return len(self.centres) + self.n_beside


def compile_formula(
    core: Kernels, formula: Callable[[Expression], Cell], shape: tuple[int, int], leading: Columns
) -> "Kernels.Formula":
    """Return the kernel of a formula, for K components and D columns."""
    tape = Tape()
    with np.errstate(divide="ignore"):  # a probability of 0 has the logarithm -inf
        cell = formula(tape.record("CELL", 0, False))
    result = tape.register(cell.log_density)
    terms = tuple((tape.register(value), order) for value, order in cell.terms)
    constants = np.empty((*shape, len(tape.constants)))
    for position, value in enumerate(tape.constants):
        constants[:, :, position] = value
    code, edges, summed, cost = _program(tuple(tape.steps), result, terms)
    return core.Formula(code, edges, result, summed, constants, *leading, cost)


@functools.lru_cache(256)
def _program(
    steps: tuple[Step, ...], result: int, terms: tuple[tuple[int, int], ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return the instructions to score and to sum, the edges of their parts, terms and a cost."""
    operands = [() if step[0] in INPUTS else step[1:] for step in steps]
    by_component: list[bool] = []
    for step, own in zip(steps, operands, strict=True):
        by_component.append(any(by_component[i] for i in own) if own else step[2])
    parts = []
    for needed in {result}, {register for register, _ in terms}:
        for register in reversed(range(len(steps))):
            needed.update(operands[register] if register in needed else ())
        parts += [[i for i in sorted(needed) if by_component[i] == own] for own in (False, True)]
    code = [
        (OPERATIONS[steps[i][0]], i, *(*(operands[i] or steps[i][1:2]), 0, 0)[:3])
        for part in parts
        for i in part
    ]
    edges = np.cumsum([0, *map(len, parts)], dtype=np.intc)
    cost = sum(COSTS.get(steps[i][0], 2) for i in parts[0] + parts[1])
    return np.array(code, np.intc), edges, np.array(terms, np.intc), float(cost)
