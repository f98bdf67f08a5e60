"""Families that are fitted by Newton steps in linear predictors and a dispersion."""

import functools
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from .._core import kernels
from ..data import Dataset
from ..em.statistics import Statistics
from ..parameters.tree import Arrays
from .base import Collapse
from .compiled import cached
from .expressions import Cell, Expression, compile_formula
from .formula import FormulaEmission, split_totals
from .newton import Expansion, newton_step, ridged
from .responses import Response
from .widths import NARROWEST, Narrowing

FIRST_STEPS = 2  # Newton steps for a start; with more, a hard partition could cause separation
LARGEST_EXPONENT = 300  # whose exponential can still be squared
REACH = 5.0  # the longest step in standardised coefficients is this plus the size of the slopes


class Linked(Narrowing, FormulaEmission):
    """A family with M predictors for each column, each with an intercept and P slopes.

    Its *point*, (K, D, N), holds the M (1 + P) coefficients of standardised covariates, and then
    the logarithm of any dispersion.
    """

    _may_overshoot = True
    largest_count: float | None = None  # in the training data, if they are counts

    @property
    @abstractmethod
    def _response(self) -> Response: ...

    @abstractmethod
    def _predictors(self) -> np.ndarray:
        """Return the coefficients of the standardised covariates, (K, D, M, 1 + P)."""

    @abstractmethod
    def _with_predictors(self, coefficients: np.ndarray) -> Self:
        """Undo `_predictors`."""

    @abstractmethod
    def _free_moves(self) -> np.ndarray | None:
        """Return a basis, (K, D, n, n), for changes of the predictors, or None if all are free."""

    @abstractmethod
    def _by_parameters(self, gradient: np.ndarray) -> Arrays:
        """Turn a gradient with respect to `_predictors` into one for the parameters."""

    def _beside(self, x: Expression) -> tuple[Any, Any]:
        """Return a cell's offset and its number of trials, or None for either."""
        return None, None

    @property
    def _dispersion(self) -> Any:
        return getattr(self, self._response.dispersion, None)

    def _point(self) -> np.ndarray:
        point = self._predictors().reshape(*self._shape, -1)
        if self._dispersion is None:
            return point
        return np.concatenate([point, np.log(self._dispersion)[..., None]], axis=2)

    # Scoring and summing.

    def _cell(self, x: Expression) -> Cell:
        offset, trials = self._beside(x)
        predictors = [x.predictor(own) for own in self._predictors().transpose(2, 0, 1, 3)]
        if offset is not None:
            predictors = [predictor + offset for predictor in predictors]
        other = trials if self._dispersion is None else self._dispersion
        log_density, gradient, information = self._response.expand(x, predictors, other)
        orders = [int(i < len(predictors)) for i in range(len(gradient))]
        pairs = (a + b for i, a in enumerate(orders) for b in orders[: i + 1])
        terms = [(1.0, 0), *zip(gradient, orders, strict=True)]
        terms += [(0.0 if t is None else t, n) for t, n in zip(information, pairs, strict=True)]
        return Cell(log_density, terms)

    def _statistics(self, counts: np.ndarray, sums: np.ndarray) -> Statistics:
        point, has_dispersion = self._point(), self._dispersion is not None
        N, Q = point.shape[2], 1 + len(self._leading.centres)
        places = _information_places((Q,) * ((N - has_dispersion) // Q) + (1,) * has_dispersion)
        return Expansion(
            counts=counts,
            seen=sums[..., 0],
            point=point,
            gradient=sums[..., 1 : 1 + N],
            information=sums[..., 1 + N + places],
        )

    def _cost(self, n_features: int) -> float:
        n_leading, Q = self._leading.width, 1 + len(self._leading.centres)
        return (n_features - n_leading) * (self._response.cost + Q * (Q + 5) / 2) + 20

    # The update.

    def _update(self, statistics: Statistics) -> Self:
        """Take one Newton step, shortened to where the curvature is still about the same."""
        assert isinstance(statistics, Expansion)
        point, response = self._point(), self._response
        statistics = statistics.about(point)
        gradient, information = statistics.gradient, statistics.information.copy()
        coefficients, basis = self._predictors(), self._basis()
        if response.dispersion:  # limit the step in its logarithm to about 1
            own = information[..., -1, -1]
            np.maximum(abs(own), abs(gradient[..., -1]), out=own)
        information = ridged(information, statistics.seen)
        step = newton_step(gradient, information, basis)
        if response.dispersion:
            room = np.log(self._allowed_widths(self) / self._widths()) / response.width[1]
            step = _stopped_at(room, step, gradient, information, basis)
        step *= self._damping(step, information, coefficients)[..., None]
        moved = self._with_predictors(coefficients + _of_predictors(step, coefficients))
        if not response.dispersion:
            return moved
        return moved.replace(**{response.dispersion: self._dispersion * np.exp(step[..., -1])})

    def gradient(self, statistics: Statistics) -> Arrays:
        by_point = statistics.about(self._point()).gradient
        found = self._by_parameters(_of_predictors(by_point, self._predictors()))
        if self._dispersion is not None:
            found[self._response.dispersion] = by_point[..., -1] / self._dispersion
        return found

    def _basis(self) -> np.ndarray | None:
        """Return a basis, (K, D, N, N), for changes of the point, or None if all of it is free."""
        moves, name = self._free_moves(), self._response.dispersion
        if not name or (moves is None and name not in self.frozen):
            return moves
        basis = np.tile(np.eye(self._point().shape[2]), (*self._shape, 1, 1))
        basis[self.frozen.get(name, False), :, -1, -1] = 0
        if moves is not None:
            basis[..., :-1, :-1] = moves
        return basis

    def _damping(
        self, step: np.ndarray, information: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Return the fraction of each Newton step to take, (K, D).

        A step that would change the predictor by r is shortened to log(1 + r). That is exact for a
        single Poisson rate that is too low, and safe for a logit.
        """
        n, Q = coefficients[0, 0].size, coefficients.shape[3]
        own, curvature = step[..., :n], information[..., :n, :n]
        weight = np.einsum("...ii->...", curvature[..., ::Q, ::Q])
        squares = abs(np.einsum("...i,...ij,...j->...", own, curvature, own)) / weight
        steepness = self._response.steepness(self._dispersion)
        move = steepness * np.sqrt(squares) + 1e-300
        # Rows that have no curvature now are not in that average, and need a limit of their own.
        reach = REACH / steepness + abs(coefficients[..., 1:]).sum(axis=(2, 3))
        return np.minimum(np.log1p(move) / move, reach / (abs(own).max(axis=2) + 1e-200))

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition by least squares on the scale of the predictors, and then by Newton.
        emission = self.replace(frozen={})._guessed(frames, labels, n_components)
        for _ in range(FIRST_STEPS):
            emission = emission._update(emission.tally(frames, labels))
        return emission.replace(frozen=self.frozen)

    def _guessed(self, frames: Dataset, labels: np.ndarray, K: int) -> Self:
        leading, response = self._leading, self._response
        shape, Q = (K, frames.n_features - leading.width), 1 + len(leading.centres)

        def squares(x: Expression) -> Cell:
            offset, trials = self._beside(x)
            guesses, weight = response.guess(x, trials)
            guesses = guesses if offset is None else [guess - offset for guess in guesses]
            terms = [(weight * guess, 1) for guess in guesses]
            return Cell(0.0, [(weight * guesses[0] ** 2, 0), (weight, 2), *terms])

        kernel = compile_formula(kernels(), squares, shape, leading)
        run = kernels().MixturePass(
            kernel, frames.values(), frames.has_missing, frames.weights, labels, np.zeros(K)
        )
        sums = split_totals(run.accumulate(None, 1)[1:], shape)[1]
        sums = sums + sums.sum(axis=0) / len(frames)  # one average row, so that none is empty
        gram, weight = sums[..., 1 + _information_places((Q,))], sums[..., 1]
        crossed = sums[..., 1 + Q * (Q + 1) // 2 :].reshape(*shape, -1, Q)
        coefficients = np.linalg.solve(ridged(gram, weight), crossed.mT).mT
        if not response.dispersion:
            return self._with_predictors(coefficients)
        left = sums[..., 0] - np.vecdot(coefficients, crossed)[..., 0]
        variances = np.divide(left, weight, out=np.ones(shape), where=weight > 0)
        dispersion, shortfall = response.from_variance(np.maximum(variances, NARROWEST**2))
        coefficients[..., 0, 0] += shortfall
        fitted = self._with_predictors(coefficients)
        return fitted.replace(**{response.dispersion: dispersion}).bounded()

    # The floor. Count families also have a smallest width, but reaching it is not a collapse.

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        if self._response.is_continuous:
            return super().prepare(frames, n_components)
        return self.replace(largest_count=float(frames.ranges[1].max(initial=1)))

    def _widths(self) -> np.ndarray:
        factor, power = self._response.width
        return factor * self._dispersion**power

    def _widened_to(self, widths: np.ndarray) -> Self:
        factor, power = self._response.width
        largest = (widths / factor) ** (1 / power)
        return self.replace(**{self._response.dispersion: np.minimum(self._dispersion, largest)})

    def _usual_predictors(self) -> np.ndarray:
        """Return the predictors of an average row, (K, D, M)."""
        usual = self._predictors()[..., 0] + self._usual_offset
        return usual.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)

    @property
    def _usual_offset(self) -> float:
        return 0.0

    def _units(self) -> np.ndarray:
        return np.exp(self._usual_predictors()[..., 0])

    def bounded(self) -> Self:
        return super().bounded() if self._response.dispersion else self

    def _own_variances(self) -> np.ndarray | None:
        return super()._own_variances() if self._response.is_continuous else None

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        return super()._collapse(statistics) if self._response.is_continuous else None

    def _conditioning(self) -> float:
        if self._response.is_continuous:
            return 1 + (self._dispersion * (1 + abs(np.log(self._dispersion)))).sum(axis=1).max()
        # A steep component may predict a huge mean at the average row, so cap it at the largest
        # count.
        predictors = np.minimum(self._usual_predictors(), np.log(self.largest_count or np.inf))
        return self._shape[1] * self._response.largest_term(predictors)


class LogLinked(Linked):
    """A family without covariates, whose one predictor is the logarithm of a parameter."""

    _location_name: ClassVar[str]

    @cached
    def _predictors(self) -> np.ndarray:
        return np.log(getattr(self, self._location_name))[..., None, None]

    def _with_predictors(self, coefficients: np.ndarray) -> Self:
        return self.replace(**{self._location_name: np.exp(coefficients[..., 0, 0])})

    def _by_parameters(self, gradient: np.ndarray) -> Arrays:
        return {self._location_name: gradient[..., 0, 0] / getattr(self, self._location_name)}

    def _free_moves(self) -> np.ndarray | None:
        is_frozen = self.frozen.get(self._location_name)
        return None if is_frozen is None else 1.0 * ~is_frozen[:, None, None, None]


def _of_predictors(step: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return step[..., : coefficients[0, 0].size].reshape(coefficients.shape)


def _stopped_at(
    room: np.ndarray,
    step: np.ndarray,
    gradient: np.ndarray,
    information: np.ndarray,
    basis: np.ndarray | None,
) -> np.ndarray:
    """Return the best steps whose last coordinate rises by no more than `room`, (K, D)."""
    if not np.count_nonzero(is_over := step[..., -1] > room):
        return step
    basis = np.broadcast_to(np.eye(step.shape[2]) if basis is None else basis, information.shape)
    basis, forced = basis.copy(), room * is_over
    basis[is_over, -1, -1] = 0
    step = newton_step(gradient - information[..., -1] * forced[..., None], information, basis)
    step[..., -1] += forced
    return step


@functools.cache
def _information_places(sizes: tuple[int, ...]) -> np.ndarray:
    """Return where the kernel sums each entry of a symmetric matrix with blocks of these sizes.

    It goes through the blocks of the lower triangle, and of a square one keeps a lower triangle.
    """
    edges, first = np.cumsum([0, *sizes]), 0
    places = np.empty((edges[-1], edges[-1]), np.int64)
    for a, b in zip(*np.tril_indices(len(sizes)), strict=True):
        rows, columns = np.indices((sizes[a], sizes[b]))
        high, low = np.maximum(rows, columns), np.minimum(rows, columns)
        block = first + (high * (high + 1) // 2 + low if sizes[a] == sizes[b] else high)
        places[edges[a] : edges[a + 1], edges[b] : edges[b + 1]] = block
        places[edges[b] : edges[b + 1], edges[a] : edges[a + 1]] = block.T
        first = block.max() + 1
    return places
