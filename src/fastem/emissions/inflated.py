"""Families with extra zeros."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ..data import Dataset
from ..data.checks import check_array
from ..em.statistics import Statistics
from ..parameters.constraints import PROBABILITY, Real
from ..parameters.tree import Arrays, kinds
from ..summary import Listing
from .base import OWN_NAMES, Collapse, Emission, Names
from .compiled import log, odds_gradient, ratio
from .expressions import Cell, Columns, Expression, scaled
from .formula import FormulaEmission

NAME = "zero_probabilities"
Family = TypeVar("Family", bound=Emission)


class ZeroInflated(FormulaEmission, Generic[Family]):
    """Distributions with extra zeros: a value is 0 with some probability, or else from `family`.

    A family of counts also produces zeros of its own. A continuous family does not, which gives a
    hurdle model: the family is fitted to the nonzero values only.

    Parameters
    ----------
    family : Emission
        `Poisson`, `NegativeBinomial`, `Binomial`, `Gamma`, `LogNormal`, `Weibull`, `Beta`, a
        `Regression` of one of these, or an `ExponentialFamily` of your own. In a fitted emission,
        this attribute holds the fitted family.
    zero_probabilities : array-like of shape (K, D), optional
        Initial probabilities of an extra zero.

    References
    ----------
    Lambert (1992). Zero-inflated Poisson regression, with an application to defects in
    manufacturing. Technometrics.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Poisson, ZeroInflated
    >>> rng = np.random.default_rng(0)
    >>> X = rng.poisson(4, (1000, 1)) * (rng.random((1000, 1)) > 0.3)
    >>> fitted = Mixture(ZeroInflated(Poisson()), 1).fit(X).emission_
    >>> fitted.zero_probabilities.round(1), fitted.family.rates.round()
    (array([[0.3]]), array([[4.]]))
    """

    _kinds = {NAME: PROBABILITY}
    family: Family
    zero_probabilities: np.ndarray

    def __init__(self, family: Family, *, zero_probabilities: ArrayLike | None = None) -> None:
        self._keep_settings(locals())

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return kinds(self)

    @property
    def _formula(self) -> FormulaEmission:
        """The family. To a type checker, a `Regression` does not look like one with a formula."""
        return cast(FormulaEmission, self.family)

    def _children(self) -> dict[str, FormulaEmission]:
        family = self._formula
        is_suited = isinstance(family, FormulaEmission) and not isinstance(family, ZeroInflated)
        if not is_suited or family.support == "real":
            raise ValueError(
                "ZeroInflated takes a family of counts or of positive numbers, such as Poisson(), "
                f"NegativeBinomial(), Gamma() or a Regression of one, not {family!r}."
            )
        return {"": family}

    def _with_children(self, children: Sequence[FormulaEmission]) -> Self:
        return self.replace(family=children[0])

    def _divide(self, statistics: Statistics, counts: np.ndarray) -> list[tuple]:
        return [(self.family, statistics.family, counts)]

    @property
    def n_features(self) -> int | None:
        own = self.zero_probabilities
        return np.shape(own)[1] if np.ndim(own) == 2 else self._formula.n_features

    @property
    def log_prior(self) -> float:
        return self._formula.log_prior

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        family = self._children()[""].checked(n_components, n_features, names)
        own = self.zero_probabilities
        if own is not None:
            own = check_array(NAME, own, (n_components, n_features or family.n_features))
            PROBABILITY.check(NAME, own)
        return self.replace(family=family, zero_probabilities=own)

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        return [*super()._listings(names), *self._formula._listings(names)]

    # The data.

    @property
    def _is_hurdle(self) -> bool:
        return self._formula.support != "counts"

    @property
    def _leading(self) -> Columns:
        return self._formula._leading

    def _without_zeros(self, X: np.ndarray, n_leading: int) -> np.ndarray:
        return np.where((X == 0) & (np.arange(X.shape[1]) >= n_leading), np.nan, X)

    def _nonzero(self, frames: Dataset, n_leading: int = 0) -> Dataset:
        """Return the data with their zeros missing."""

        def masked(piece: Dataset) -> Dataset:
            return piece.replace(X=self._without_zeros(piece.values(), n_leading), has_missing=True)

        return frames.transformed(masked)

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        own = self._nonzero(frames) if self._is_hurdle else frames
        return self.replace(family=self._formula.prepare(own, n_components))

    def arrange(self, frames: Dataset) -> Dataset:
        if not self._is_hurdle:
            return self._formula.arrange(frames)
        self._formula.arrange(self._nonzero(frames))
        return self._formula._with_leading(frames)

    def _members(self) -> Any:
        return [member._replace(family=self) for member in self._formula._members()]

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        n_leading = self._leading.width
        nonzero = self._formula._views(self._without_zeros(X, n_leading))
        if not self._is_hurdle:
            return [self._formula._views(X)[0], *nonzero]
        return [*nonzero, np.hstack([nonzero[0], np.sign(X[:, n_leading:])])]

    def _regressors(self, X: np.ndarray) -> np.ndarray:
        return self._formula._regressors(X)

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition as if all zeros were extra, adding 0.5 to each count.
        n_leading = self._leading.width
        cells, weights = frames.values()[:, n_leading:], frames.item_weights
        weights = weights / weights.mean()
        zeros, others = (
            0.5 + np.column_stack([np.bincount(labels, weights * c, n_components) for c in marks.T])
            for marks in (cells == 0, cells > 0)
        )
        family = self._formula.start(self._nonzero(frames, n_leading), labels, n_components)
        return self.replace(family=family, zero_probabilities=zeros / (zeros + others))

    # Scoring, summing and the update.

    def _cell(self, x: Expression) -> Cell:
        own, extra, is_zero = self._formula._cell(x), log(self.zero_probabilities), x == 0
        ordinary = own.log_density + np.log1p(-self.zero_probabilities)
        share: Any
        if self._is_hurdle:
            at_zero, extra_share, share = extra, is_zero, 1 - is_zero
        else:
            is_extra = ordinary < extra
            odds = np.exp(-abs(ordinary - extra))  # of the less likely kind of zero
            at_zero, likelier = np.maximum(ordinary, extra) + np.log1p(odds), 1 / (1 + odds)
            extra_share = is_zero * np.where(is_extra, likelier, odds * likelier)
            share = np.where(is_zero, np.where(is_extra, odds * likelier, likelier), 1.0)
        terms = [(scaled(share, term), order) for term, order in own.terms]
        return Cell(np.where(is_zero, at_zero, ordinary), [(extra_share, 0), (share, 0), *terms])

    def _statistics(self, counts: np.ndarray, sums: np.ndarray) -> Statistics:
        family = self._formula._statistics(counts, sums[..., 2:])
        return Statistics(counts=counts, extra=sums[..., 0], ordinary=sums[..., 1], family=family)

    def _update(self, statistics: Statistics) -> Self:
        seen = statistics.extra + statistics.ordinary
        estimate = ratio(statistics.extra, seen, self.zero_probabilities)
        return self._estimated(NAME, estimate)

    def gradient(self, statistics: Statistics) -> Arrays:
        return {NAME: odds_gradient(statistics.extra, statistics.ordinary, self.zero_probabilities)}

    def _n_free(self, name: str) -> int:
        # In a hurdle model, a column without zeros has no parameter for them.
        return self._n_free_binary(name) if self._is_hurdle else super()._n_free(name)

    def _cost(self, n_features: int) -> float:
        return self._formula._cost(n_features) + (20 if self._is_hurdle else 80) * n_features

    def _conditioning(self) -> float:
        return self._formula._conditioning()

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        return self._formula._collapse(statistics.family)

    def _own_variances(self) -> np.ndarray | None:
        return self._formula._own_variances()

    def _findings(self, statistics: Statistics, frames: Dataset, unit: str) -> list[str]:
        return self._formula._findings(statistics.family, frames, unit)

    # Sampling and expected values.

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = self._formula.sample(components, rng)
        return drawn * (rng.random(drawn.shape) >= self.zero_probabilities[components])

    def expected_values(self) -> np.ndarray | None:
        means = self._formula.expected_values()
        return None if means is None else means * (1 - self.zero_probabilities)

    def _location(self) -> np.ndarray | None:
        places = self._formula._location()
        return None if places is None else places * (1 - self.zero_probabilities)

    def _forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray | None:
        if (means := self.expected_values()) is not None:
            return states @ means
        if self._formula._location() is None:
            return None
        each = self._each(states)
        return np.sum(
            [self._formula._forecast(own, transmat, recent) * p for own, p in each], axis=0
        )

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        cells, filled = slice(self._leading.width, None), np.zeros(X.shape)
        for own, kept in self._each(posteriors):
            filled[:, cells] += self._formula.impute(X, own)[:, cells] * kept
        return np.where(np.isnan(X), filled, X)

    def _each(self, shares: np.ndarray) -> Any:
        """Yield each component's part of `shares`, (n, K), and its chances of no extra zero."""
        for k, extra in enumerate(self.zero_probabilities):
            yield shares * (np.arange(shares.shape[1]) == k), 1 - extra
