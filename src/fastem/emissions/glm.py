"""Regressions on covariates: generalised linear models in each component."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import CovarianceType
from ..data import Dataset
from ..data.checks import check_array
from ..em.statistics import Statistics
from ..parameters.constraints import LEAST, POSITIVE, REAL, Mask, Real
from ..parameters.tree import Arrays
from ..summary import Listing, column_labels
from . import responses
from .base import OWN_NAMES, Emission, Member, Names, require_room
from .binomial import Binomial
from .categorical import Categorical
from .compiled import cached
from .conditional import Conditional
from .counts import Bernoulli, Poisson
from .design import Design, Term, Terms, check_terms, place_of
from .expressions import Columns, Expression
from .gamma import Gamma
from .gaussian import Gaussian
from .linked import Linked
from .negative_binomial import NegativeBinomial
from .regression import LinearGaussian, residual_views
from .separation import describe_open_directions
from .weibull import Weibull

RESPONSES: dict[type, responses.Response] = {
    Poisson: responses.PoissonResponse(),
    Bernoulli: responses.BinomialResponse(),
    Binomial: responses.BinomialResponse(),
    NegativeBinomial: responses.NegativeBinomialResponse(),
    Gamma: responses.GammaResponse(),
    Weibull: responses.WeibullResponse(),
}
MOST_SYMBOLS = 100  # for M symbols, the E-step costs M² per row and the M-step M³


class Regression(Conditional):
    """A generalised linear model in each component.

    In a `Mixture` this gives a mixture of regressions, and in an `HMM` a GLM-HMM. The D columns of
    `X` are the targets. Pass the covariates to the model's methods as ``covariates=``. Each
    component has the linear predictor ``intercepts + coefficients @ covariates + offset``.

    Parameters
    ----------
    family : Emission
        The distribution of the targets. For a `Gaussian`, the predictor is the mean. For a
        `Poisson`, `NegativeBinomial` or `Gamma` it is the logarithm of the mean, and for a
        `Weibull` that of the scale. For a `Bernoulli` or `Binomial` it is the logit of the
        probability. For a `Categorical` it is each symbol's log-odds against the first. If you give
        the family `covariances`, `sizes` or `shapes`, they are the initial values.
    covariates : list of str or int, optional
        The columns of the covariates to use, by name or index. By default all are used, except the
        offset and a binomial's number of trials. Text and categories are one-hot encoded, with the
        first level dropped. P is the number of columns after that.
    offset : str or int, optional
        A covariate whose coefficient is fixed at 1, such as the logarithm of an exposure time.
    intercepts : array-like of shape (K, D), optional
        Initial intercepts. For a `Categorical` with M symbols, the shape is (K, D, M).
    coefficients : array-like of shape (K, D, P), optional
        Initial coefficients. For a `Categorical`, the shape is (K, D, M, P).

    Attributes
    ----------
    covariate_names : list of str
        The names of the P columns.
    covariances : ndarray of shape (K, D, D) or (K, D)
        Of the noise, for a `Gaussian`.
    sizes : ndarray of shape (K, D)
        For a `NegativeBinomial`.
    shapes : ndarray of shape (K, D)
        For a `Gamma` or a `Weibull`.

    References
    ----------
    Wedel and DeSarbo (1995). A mixture likelihood approach for generalized linear models. Journal
    of Classification.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Poisson, Regression
    >>> rng = np.random.default_rng(0)
    >>> dose = rng.uniform(0, 2, 400)
    >>> events = rng.poisson(np.exp(3 + np.tile([-1, 0.5], 200) * dose))
    >>> model = Mixture(Regression(Poisson(), ["dose"]), 2, random_state=0)
    >>> model.fit(events, covariates={"dose": dose}).emission_.coefficients[:, 0, 0].round(1)
    array([-1.1,  0.5])
    """

    family: Emission
    covariates: Terms | None
    offset: Term | None
    intercepts: np.ndarray
    coefficients: np.ndarray
    covariances: np.ndarray
    sizes: np.ndarray
    shapes: np.ndarray
    design: Design | None = None
    offset_design: Design | None = None
    n_targets: int | None = None
    # `__new__` picks a subclass that has these, which a type checker cannot see.
    log_prob: ClassVar[Any]
    accumulate: ClassVar[Any]
    update: ClassVar[Any]
    _means_at: ClassVar[Any]

    def __new__(
        cls,
        family: Emission | None = None,  # copying and unpickling pass no arguments
        covariates: Terms | None = None,
        *,
        offset: Term | None = None,
        intercepts: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
    ) -> Any:
        # A Gaussian's M-step is least squares, and those of the others are Newton steps.
        if cls is not Regression:
            return super().__new__(cls)
        return super().__new__(GaussianRegression if type(family) is Gaussian else LinkRegression)

    def __init__(
        self,
        family: Emission,
        covariates: Terms | None = None,
        *,
        offset: Term | None = None,
        intercepts: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
    ) -> None:
        self._keep_settings(locals())
        if type(family) not in (Gaussian, Categorical, *RESPONSES):
            raise ValueError(
                "Regression takes Gaussian(), Poisson(), Bernoulli(), Binomial(n_trials), "
                f"NegativeBinomial(), Gamma(), Weibull() or Categorical(), not {family!r}. For "
                "extra zeros, write ZeroInflated(Regression(...))."
            )
        if getattr(family, "prior", None) is not None:
            raise ValueError("The family of a Regression cannot have a prior. Leave prior out.")
        if replaced := [name for name in family.arrays() if name not in self.parameters]:
            raise ValueError(
                f"A Regression has intercepts in place of its family's {replaced[0]}. Pass initial "
                "values as Regression(..., intercepts=...)."
            )
        shared = [name for name in family.parameters if name in self.parameters]
        vars(self).update({name: getattr(family, name) for name in shared})

    def set_params(self, **settings: Any) -> Self:
        super().set_params(**settings)
        # the fitted design is now out of date
        if not settings.keys() <= {"intercepts", "coefficients"}:
            fresh: Any = Regression(**self.get_params(deep=False))
            self.__class__, self.__dict__ = type(fresh), vars(fresh)
        return self

    def __repr__(self) -> str:
        return "Regression(" + super().__repr__().partition("(")[2]

    @property
    def n_features(self) -> int | None:
        """The number of targets."""
        given = (np.shape(a)[1] for a in (self.intercepts, self.coefficients) if np.ndim(a) > 1)
        return next(given, self.n_targets)

    @property
    def covariate_names(self) -> list[str]:
        """The names of the P columns that the coefficients multiply."""
        return [] if self.design is None else list(self.design.names)

    @property
    def _n_slopes(self) -> int | None:
        """The size to require of the coefficients' last axis: 0 if it is empty, else any."""
        return None if np.size(self.coefficients) else 0

    def _designs(self) -> list[Design]:
        own = [design for design in (self.design, self.offset_design) if design is not None]
        return own + (self.family._designs() if isinstance(self.family, Conditional) else [])

    def _with_leading(self, frames: Dataset) -> Dataset:
        P, names = np.shape(self.coefficients)[-1:], self.covariate_names
        if P and P[0] != len(names):
            raise ValueError(
                f"coefficients has {P[0]} for each target, but the covariates are {names}. Give "
                "one coefficient for each of those."
            )
        return super()._with_leading(frames)

    def _with_given_designs(self) -> Self:
        """Return a copy that, if it has seen no data, takes its covariates to be numbers."""
        design, offset, terms = self.design, self.offset_design, self.covariates
        if terms is not None and np.size(terms):
            check_terms("covariates", terms)
        if design is None and np.ndim(self.coefficients):
            terms = range(np.shape(self.coefficients)[-1]) if terms is None else terms
            design = Design.of_numbers(terms) if np.size(terms) else None
        if offset is None and self.offset is not None:
            if len(check_terms("offset", self.offset)) > 1:
                raise ValueError(f"offset must be one covariate, not {self.offset!r}.")
            offset = Design.of_numbers(self.offset)
        return self.replace(design=design, offset_design=offset)

    def _with_designs(self, frames: Dataset) -> Self:
        """Return a copy that knows the levels and scales of these data's covariates."""
        offset = None if self.offset is None else Design.of(self.offset, frames, numeric=True)
        terms, design = self.covariates, self.design
        if terms is None and frames.covariates is not None:
            taken = [d.terms[0] for d in (offset, *self._designs()) if d and d is not design]
            columns = enumerate(frames.covariate_columns)
            terms = [j for j, column in columns if {j, column.name or j}.isdisjoint(taken)]
        if design is None and terms is not None and np.size(terms):
            _require_no_target(frames, terms, is_listed=self.covariates is not None)
        if self.coefficients is None or design is None or not any(design.levels):
            design = Design.of(terms, frames) if terms is None or np.size(terms) else None
        return self.replace(design=design, offset_design=offset, n_targets=frames.n_features)

    def _members(self) -> list[Member]:
        n_leading = sum(len(design.names) for design in self._designs())
        return [Member(self, slice(0, n_leading + D) if (D := self.n_features) else slice(None))]

    def _regressors(self, X: np.ndarray) -> np.ndarray:
        return X[:, : len(self.covariate_names)]

    def _offsets(self, leading: np.ndarray) -> np.ndarray:
        """Return the offsets, (n, 1), of rows of leading columns."""
        P = len(self.covariate_names)
        return np.zeros((len(leading), 1)) if self.offset is None else leading[:, P : P + 1]

    def _predicted(self, components: np.ndarray, leading: np.ndarray) -> np.ndarray:
        """Return the linear predictors, (n, D, ...), given each row's component."""
        predictors, covariates = (
            self.intercepts[components],
            leading[:, : len(self.covariate_names)],
        )
        for k in np.unique(components):
            rows = np.flatnonzero(components == k)
            predictors[rows] += np.einsum("np,...p->n...", covariates[rows], self.coefficients[k])
        return (predictors.T + self._offsets(leading)[:, 0]).T

    def expected_values(self) -> None:
        """Return None, as the means depend on the covariates."""


class GaussianRegression(Regression, LinearGaussian):
    """A `Regression` of a `Gaussian`: a `LinearGaussian` whose `means` are the `intercepts`."""

    family: Gaussian
    _intercepts_name = "intercepts"
    impute = LinearGaussian.impute

    @property
    def covariance_type(self) -> CovarianceType:  # type: ignore[override]
        return self.family.covariance_type

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {"intercepts": REAL, "covariances": self.form, "coefficients": REAL}

    @property
    def means(self) -> np.ndarray:  # type: ignore[override]
        return self.intercepts

    @property
    def _n_offsets(self) -> int:  # type: ignore[override]
        return int(self.offset is not None)

    def __init__(
        self,
        family: Gaussian,
        covariates: Terms | None = None,
        *,
        offset: Term | None = None,
        intercepts: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            family, covariates, offset=offset, intercepts=intercepts, coefficients=coefficients
        )
        self.reg_covar = family.reg_covar

    def replace(self, **changes: Any) -> Self:
        if "means" in changes:
            changes["intercepts"] = changes.pop("means")
        return super().replace(**changes)

    def keep(self, name: str, updated: np.ndarray) -> np.ndarray:
        return super().keep("intercepts" if name == "means" else name, updated)

    def _sizes(self, n_features: int | None) -> tuple[Any, int | None]:
        return self._n_slopes, n_features

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        return super().checked(n_components, n_features, names)._with_given_designs()

    def _column_roles(self, columns: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        return self.covariate_names, columns

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        emission = self._with_designs(frames)
        return emission._prepared(emission.arrange(frames), frames, n_components)

    def arrange(self, frames: Dataset) -> Dataset:
        return self._with_leading(frames)

    def _data_warnings(self, frames: Dataset) -> list[str]:
        return super()._data_warnings(frames.select_columns(slice(-self.means.shape[1], None)))

    def _findings(self, statistics: Statistics, frames: Dataset, unit: str) -> list[str]:
        return describe_open_directions(self.design, None, frames, unit)

    def _means_at(self, components: np.ndarray, leading: np.ndarray) -> np.ndarray:
        return self._predicted(components, leading)

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = self._predicted(components, self._given_rows(len(components)))
        return means + self._noise(np.ascontiguousarray(components, np.int64), rng)


class LinkRegression(Regression, Linked):
    """A `Regression` of any family but the Gaussian."""

    family: Any  # a Categorical, or one of RESPONSES
    is_seen: np.ndarray | None = None  # a categorical's symbols, (D, M), that the training data had

    @property
    def _takes_symbols(self) -> bool:  # type: ignore[override]
        return type(self.family) is Categorical

    @property
    def _n_symbols(self) -> tuple[int, ...]:
        """The axis that a categorical's parameters have for its symbols, and others lack."""
        if not self._takes_symbols:
            return ()
        given = (a for a in (self.intercepts, self.coefficients) if np.ndim(a) > 2)
        return (next((np.shape(a)[2] for a in given), self.family._size),)

    @property
    def _size(self) -> int:
        return self._n_symbols[0]

    @property
    def _fixed_size(self) -> int | None:
        return self.family.n_symbols

    @property
    def _response(self) -> responses.Response:
        if self._takes_symbols:
            return responses.CategoricalResponse(self._size)
        return RESPONSES[type(self.family)]

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        own = {"intercepts": REAL, "coefficients": REAL}
        name = "" if self._takes_symbols else self._response.dispersion
        return own | {name: POSITIVE} if name else own

    @property
    def support(self) -> str:  # type: ignore[override]
        # Bernoulli and Categorical have no `support`, and "real" makes ZeroInflated refuse them.
        return getattr(self.family, "support", "real")

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        if self._takes_symbols and self.offset is not None:
            raise ValueError("A Regression of a Categorical takes no offset. Leave offset out.")
        D, arrays = n_features or self.n_features, {}
        family = self.family.with_arrays(dict.fromkeys(self.family.parameters))
        more = {"intercepts": self._n_symbols, "coefficients": (*self._n_symbols, self._n_slopes)}
        for name, value in self._own_arrays().items():
            arrays[name] = check_array(name, value, (n_components, D, *more.get(name, ())))
            self.parameters[name].check(name, arrays[name])
        if self._takes_symbols and arrays:
            family = family.replace(n_symbols=family.n_symbols or self._size)
            check_array("intercepts", np.zeros(self._n_symbols), (family.n_symbols,))
        return self.replace(**arrays, family=family.checked(n_components, D))._with_given_designs()

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        targets, K = column_labels(names, self._shape[1]), self._shape[0]
        is_shown = np.broadcast_to(self._is_free_predictor(), self.intercepts.shape[1:])
        symbols = [dict(enumerate(getattr(target, "symbols", ()))) for target in targets]
        labels = [
            f"{targets[j]}={symbols[j].get(code[0], code[0])}" if code else targets[j]
            for j, *code in np.argwhere(is_shown)
        ]
        slopes = (f"{y} ~ {x}" for y in labels for x in self.covariate_names)
        tables = [
            Listing("intercepts", self.intercepts[:, is_shown], labels),
            Listing("coefficients", self.coefficients[:, is_shown].reshape(K, -1), slopes),
        ]
        if self._dispersion is not None:
            tables.append(Listing.of(self._response.dispersion, self._dispersion, targets))
        return [table for table in tables if table.values.size]

    # The data.

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        emission = super().prepare(frames, n_components)._with_designs(frames)
        if self._takes_symbols:
            emission.family = self.family.prepare(frames, 1)
            if (M := emission._size) > MOST_SYMBOLS:
                raise ValueError(
                    f"A Regression takes at most {MOST_SYMBOLS} symbols, not {M}. Merge rare "
                    "categories, and number any integer codes from 0 without gaps."
                )
            emission.is_seen = frames.total(lambda piece: _count_symbols(piece, M)) > 0
        N = math.prod(emission._n_symbols) * (1 + len(emission.covariate_names))
        require_room(self, n_components, frames.n_features, N, N)
        return emission

    def arrange(self, frames: Dataset) -> Dataset:
        self.family.arrange(frames)
        return self._with_leading(frames)

    @property
    def _leading(self) -> Columns:
        n_beside = len(self._designs()) - (self.design is not None)
        if self.design is None:
            return Columns(n_beside=n_beside)
        return Columns(self.design.centres, self.design.scales, n_beside)

    def _trials(self, cells: Expression | np.ndarray) -> Any:
        return self.family._trials(cells) if type(self.family) is Binomial else None

    def _beside(self, x: Expression) -> tuple[Any, Any]:
        offset = None if self.offset is None else x.beside(self._leading.n_beside - 1)
        return offset, self._trials(x)

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        (leading, cells), scales = np.hsplit(X, [self._leading.width]), self._leading.scales
        guesses = np.hstack(self._response.guess(cells, self._trials(leading))[0])
        rows = np.hstack([leading[:, : len(scales)], guesses - self._offsets(leading)])
        return residual_views(rows, scales)

    # The coefficients.

    @cached
    def _predictors(self) -> np.ndarray:
        centres, scales, _ = self._leading
        intercepts = self.intercepts + self.coefficients @ centres
        joined = np.concatenate([intercepts[..., None], self.coefficients * scales], axis=-1)
        return joined if self._takes_symbols else joined[:, :, None]

    def _with_predictors(self, coefficients: np.ndarray) -> Self:
        centres, scales, _ = self._leading
        own = coefficients if self._takes_symbols else coefficients[:, :, 0]
        slopes = own[..., 1:] / scales
        return self.replace(intercepts=own[..., 0] - slopes @ centres, coefficients=slopes)

    def _by_parameters(self, gradient: np.ndarray) -> Arrays:
        centres, scales, _ = self._leading
        own = gradient if self._takes_symbols else gradient[:, :, 0]
        return {
            "intercepts": own[..., 0],
            "coefficients": own[..., 1:] * scales + own[..., :1] * centres,
        }

    def _guessed(self, frames: Dataset, labels: np.ndarray, K: int) -> Self:
        emission = super()._guessed(frames, labels, K)
        if not self._takes_symbols:
            return emission
        own, is_seen = emission._predictors(), self._seen_symbols()
        own = (own - own[:, range(len(is_seen)), is_seen.argmax(axis=1), None]) * is_seen[..., None]
        own[:, ~is_seen, 0] = np.log(LEAST)
        return emission._with_predictors(own)

    def _seen_symbols(self) -> np.ndarray:
        return np.ones(self.intercepts.shape[1:], bool) if self.is_seen is None else self.is_seen

    def _is_free_predictor(self) -> Any:
        """Mark the free predictors, (D, M): those of every seen symbol except the baseline."""
        if not self._takes_symbols:
            return np.True_
        return self._seen_symbols() & (self._seen_symbols().cumsum(axis=1) > 1)

    def _free_entries(self, name: str) -> Mask:
        is_free = super()._free_entries(name)
        if not self._takes_symbols:
            return is_free
        own = (
            self._is_free_predictor()[..., None]
            if name == "coefficients"
            else self._is_free_predictor()
        )
        return own if is_free is None else own & is_free

    def _free_moves(self) -> np.ndarray | None:
        if not self._takes_symbols and self.frozen.keys().isdisjoint(
            ("intercepts", "coefficients")
        ):
            return None
        (K, D, M, Q), (centres, scales, _) = self._predictors().shape, self._leading
        moves = np.tile(np.eye(Q), (K, 1, 1))
        # A slope that moves about a frozen intercept also moves the predictor at the centre.
        moves[self.frozen.get("intercepts", False), 0] = np.append(0, centres / scales)
        moves[self.frozen.get("coefficients", False), :, 1:] = 0
        chosen = np.eye(M) * np.broadcast_to(self._is_free_predictor(), (D, M))[:, None]
        return np.einsum("kpq,dmn->kdmpnq", moves, chosen).reshape(K, D, M * Q, M * Q)

    def _scales(self) -> Arrays:
        unit = 1 / self._response.steepness(self._dispersion)
        return {"intercepts": unit, "coefficients": np.divide.outer(unit, self._leading.scales)}

    def _centred(self, sign: int) -> Self:
        """Express the intercepts at the covariates' means (sign 1), or undo that (sign -1)."""
        shift = sign * (self.coefficients @ self._leading.centres)
        return self.replace(intercepts=self.intercepts + shift)

    @property
    def _usual_offset(self) -> float:
        return 0.0 if self.offset_design is None else self.offset_design.centres[0]

    def _findings(self, statistics: Statistics, frames: Dataset, unit: str) -> list[str]:
        n, moves = self._predictors()[0, 0].size, self._free_moves()
        own = statistics.replace(
            point=statistics.point[..., :n],
            gradient=statistics.gradient[..., :n],
            information=statistics.information[..., :n, :n],
        )
        # Separation cannot occur in a continuous family.
        fit = None if self._response.is_continuous else (own, moves)
        return describe_open_directions(self.design, fit, frames, unit)

    # Sampling and expected values.

    def _family_at(self, components: np.ndarray, leading: np.ndarray) -> Any:
        """Return the plain family that has a component for each of these rows."""
        predictors = self._predicted(components, leading)
        predictors = predictors if self._takes_symbols else predictors[..., None]
        dispersion = None if self._dispersion is None else self._dispersion[components]
        family = self.family.replace(**self._response.parameters(predictors, dispersion))
        return family.replace(_rows=leading) if isinstance(family, Conditional) else family

    def _means_at(self, components: np.ndarray, leading: np.ndarray) -> np.ndarray:
        family = self._family_at(components, leading)
        if isinstance(family, Conditional):
            return family._means_at(np.arange(len(leading)), leading)
        return family.expected_values()

    def _fillers(self, means: np.ndarray, n_columns: int) -> np.ndarray:
        if not self._takes_symbols:
            return means
        return means.reshape(len(means), n_columns, -1).argmax(axis=2)

    def _location(self) -> np.ndarray:
        own = self._response.parameters(self._usual_predictors(), self._dispersion)
        return self.family.replace(**own)._location()

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        family = self._family_at(components, self._given_rows(len(components)))
        return family.sample(np.arange(len(components)), rng)


def _require_no_target(frames: Dataset, terms: Terms, is_listed: bool) -> None:
    """Raise a ValueError if a covariate is a column of X, as when a whole table is passed."""
    for term in check_terms("covariates", terms):
        j = place_of(term, frames)
        assert frames.covariates is not None
        name, values = frames.covariate_columns[j].name, frames.covariates[:, j]
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        has_same_range = (frames.ranges.T == (low, high)).all(axis=1) & (low < high)
        for d in np.flatnonzero(has_same_range).tolist():
            # A covariate that the user chose may equal a binary target by coincidence.
            if frames.names[d] != name if name and frames.names else is_listed:
                continue
            # The name alone proves nothing, since a lagged target keeps it.
            target = frames.select_columns([d]).values()[:, 0]
            if np.array_equal(target, values, equal_nan=True):
                raise ValueError(
                    f"The covariate {name or j!r} is the target itself. X must hold only the "
                    "targets, as in table[['y']]. List only other columns as covariates, as in "
                    "Regression(family, ['dose']); without a list, all of them are used."
                )


def _count_symbols(frames: Dataset, n_symbols: int) -> np.ndarray:
    """Return the weight of each symbol in each column, (D, M)."""
    columns, weights = frames.values().T, frames.unordered().item_weights
    codes = np.nan_to_num(columns, nan=n_symbols).astype(np.int64)
    return np.array([np.bincount(own, weights, n_symbols + 1)[:-1] for own in codes])
