"""Probabilities that depend on covariates, by multinomial logit."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import Kernels, kernels, thread_count
from .._core.blas import serial_blas_for
from ..bayes.dirichlet import FLAT, Dirichlet
from ..data import Dataset
from ..data.checks import check_array
from ..data.memory import zeros
from ..em.statistics import Statistics
from ..emissions.compiled import log
from ..emissions.design import Design, Terms, covariates_alone
from ..parameters.constraints import REAL, Mask
from ..parameters.tree import Arrays, Node
from ..storage.files import Storable
from ..summary import Listing
from .outcomes import Outcomes, outcomes_of

# A step may be this long, in logits per standard deviation, plus the length of the coefficients.
# From even odds that reaches a probability of 2%, where the curvature is a tenth of what it was.
REACH = 4.0
# Of a choice's count. It keeps rounding from moving what the data do not determine, and ends the
# growth of a coefficient that has no maximum once that gains about so much for each row.
LEAST_CURVATURE = 1e-10
LEAST_SHOWN = 1e-300  # of the probabilities at the means, where 0 would read as forbidden


class Logit(Node, Storable):
    """Probabilities in proportion to ``exp(intercepts + coefficients @ covariates)``.

    A fit compares each component, or each first state, with the first one, and each transition
    with staying. Those have zeros.

    Parameters
    ----------
    intercepts : array-like of shape (K,) or (K, K)
        For weights or a start; or for transitions, from the row's state to the column's.
    coefficients : array-like of shape (K, P) or (K, K, P)
    covariates : list of str or int
        The P columns that they multiply, by name or by index.
    allowed : array-like of bool, shaped as `intercepts`, optional
        Anything else has a probability of 0.

    Attributes
    ----------
    intercepts, coefficients, allowed : ndarray
    names : list of str
        Of the P columns, such as "age" and "site[north]".

    Examples
    --------
    >>> logit = fastem.Logit([0, -1], [[0], [2]], ["dose"])
    >>> logit.predict_proba({"dose": [0.5]})
    array([[0.5, 0.5]])
    """

    parameters = {"intercepts": REAL, "coefficients": REAL}
    _may_overshoot = True

    intercepts: np.ndarray
    coefficients: np.ndarray
    allowed: np.ndarray
    design: Design

    def __init__(
        self,
        intercepts: ArrayLike,
        coefficients: ArrayLike,
        covariates: Terms | Design,
        allowed: ArrayLike | None = None,
    ) -> None:
        self.design = (
            covariates if isinstance(covariates, Design) else Design.of_numbers(covariates)
        )
        self.intercepts = check_array("intercepts", intercepts)
        shape = self.intercepts.shape
        if len(shape) not in (1, 2) or shape[0] != shape[-1] or not shape[0]:
            raise ValueError(f"intercepts must have shape (K,) or (K, K), not {shape}.")
        self.coefficients = check_array("coefficients", coefficients, (*shape, len(self.names)))
        self.allowed = (
            check_array("allowed", np.ones(shape) if allowed is None else allowed, shape) != 0
        )
        if not self.allowed.any(axis=-1).all():
            raise ValueError("allowed must leave an outcome in every row.")
        self.intercepts = np.where(self.allowed, self.intercepts, 0)
        self.coefficients = np.where(self.allowed[..., None], self.coefficients, 0)

    @classmethod
    def constant(cls, probabilities: np.ndarray, design: Design) -> Self:
        """Return the logit that has these probabilities whatever the covariates are."""
        allowed = probabilities > 0
        outcomes_of(allowed).require_room(1 + len(design.names))
        slopes = zeros((*allowed.shape, len(design.names)))
        return cls(np.where(allowed, log(probabilities), 0), slopes, design, allowed)._rebased()

    @property
    def names(self) -> list[str]:
        return self.design.names

    @property
    def outcomes(self) -> Outcomes:
        """The layout of the A allowed outcomes."""
        return outcomes_of(self.allowed)

    def predict_proba(self, covariates: Any) -> np.ndarray:
        """Return the probabilities, (n, K) or (n, K, K), for n rows of covariates."""
        return self.probabilities(self.inputs(covariates_alone(covariates)))

    # Scoring. All of it works on covariates in standard units.

    def inputs(self, data: Dataset, rows: Any = slice(None)) -> np.ndarray:
        """Return some rows' covariates in standard units, (n, P)."""
        matrix = self.design.matrix(data, rows)
        matrix -= self.design.centres
        matrix /= self.design.scales
        return matrix

    @property
    def standardized(self) -> np.ndarray:
        """Each outcome's intercept and coefficients for those units, (A, 1 + P)."""
        slopes = self.on_outcomes(self.coefficients)
        intercepts = self.on_outcomes(self.intercepts) + slopes @ self.design.centres
        return np.concatenate([intercepts[:, None], slopes * self.design.scales], axis=1)

    def on_outcomes(self, table: np.ndarray) -> np.ndarray:
        """Return the allowed entries, (A, ...), of a table that is shaped as a parameter is."""
        own = self.outcomes
        return table[own.columns] if self.allowed.ndim == 1 else table[own.rows, own.columns]

    def as_tables(self, values: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
        """Turn rows of values for the outcomes, (n, A), into (n, K) or (n, K, K)."""
        own = self.outcomes
        tables = zeros((len(values), *own.is_baseline.shape))
        tables[:] = otherwise
        tables[:, own.rows, own.columns] = values
        return tables.reshape(-1, *self.allowed.shape)

    def kernel(self, core: Kernels) -> "Kernels.Logit":
        """Return this logit as an object of the kernel module `core`."""
        return core.Logit(self.standardized, self.outcomes.members, self.outcomes.edges)

    def _pass(self, inputs: np.ndarray) -> "Kernels.MixturePass":
        return kernels().MixturePass(self.kernel(kernels()), inputs, False)

    def log_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Return those of the outcomes, (n, A)."""
        scores = zeros((len(inputs), len(self.outcomes.rows)))
        self._pass(inputs).score(scores, thread_count())
        return scores

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Return the tables, (n, K) or (n, K, K)."""
        return self.as_tables(np.exp(self.log_probabilities(inputs)))

    @property
    def at_means(self) -> np.ndarray:
        """The probabilities, (K,) or (K, K), where each covariate has its mean."""
        logits = self.intercepts + self.coefficients @ self.design.centres
        logits = np.where(self.allowed, logits, -np.inf)
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return np.maximum(odds / odds.sum(axis=-1, keepdims=True), LEAST_SHOWN * self.allowed)

    # Statistics, and the M-step.

    def accumulate(self, inputs: np.ndarray, counts: np.ndarray) -> Statistics:
        """Return the statistics of rows in which each outcome came so many times, (n, A)."""
        totals = self._pass(inputs).accumulate(np.ascontiguousarray(counts), thread_count())
        return self.unpack(totals[1:])

    def unpack(self, totals: np.ndarray) -> Statistics:
        """Name the kernel's totals.

        They describe a quadratic in the `standardized` coefficients b of each choice,
        ``target @ b - b @ information @ b / 2``, which agrees with the expected log-likelihood to
        second order. Quadratics add up even if they were taken at different coefficients.
        """
        own, present = self.outcomes, self.standardized
        A, Q = present.shape
        firsts = totals[: A * (1 + Q)].reshape(A, 1 + Q)
        information = own.information(totals[A * (1 + Q) :], Q)
        target = own.by_choice(firsts[:, 1:]) + _times(information, own.by_choice(present))
        return Statistics(counts=firsts[:, 0], target=target, information=information)

    def gradient(self, statistics: Statistics) -> Arrays:
        """Return the log-likelihood's gradient by each parameter, from this logit's statistics."""
        own = self.outcomes
        slope = statistics.target - _times(statistics.information, own.by_choice(self.standardized))
        first, *others = self.as_tables(own.by_outcome(slope).T)
        slopes = np.stack(others, axis=-1) * self.design.scales
        return {
            "intercepts": first,
            "coefficients": slopes + first[..., None] * self.design.centres,
        }

    def curvature(self, statistics: Statistics) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each choice's information of what is free, a mask of that, and its count."""
        own, is_free = self.outcomes, self.on_outcomes(self._free_entries("intercepts"))
        is_free = own.by_choice(is_free[:, None].repeat(1 + len(self.names), axis=1))
        counts = np.bincount(own.rows, statistics.counts, own.n_choices)
        return statistics.information * is_free[:, None] * is_free[..., None], is_free, counts

    def with_prior_rows(self, statistics: Statistics, prior: Dirichlet) -> Statistics:
        """Add a prior on the outcomes, as rows in which each covariate has its mean."""
        if prior is FLAT:
            return statistics
        imagined = np.broadcast_to(prior.concentration - 1, (1, len(self.outcomes.rows)))
        return statistics + self.accumulate(np.zeros((1, len(self.names))), imagined)

    def maximize(
        self, statistics: Statistics, prior: Dirichlet = FLAT, relevance: float = 0
    ) -> Self:
        """Take a Newton step, which the gradient's own length damps (Doikov, 2023).

        A `prior` on the outcomes counts as rows in which each covariate has its mean. The present
        coefficients count as `relevance` rows of each choice.
        """
        own, present = self.outcomes, self.standardized
        statistics = self.with_prior_rows(statistics, prior)
        information, is_free, counts = self.curvature(statistics)
        point = own.by_choice(present)
        slope = (statistics.target - _times(statistics.information, point)) * is_free
        lengths = np.sqrt(np.square([slope, point]).sum(axis=2))
        damping = lengths[0] / (REACH + lengths[1]) + LEAST_CURVATURE * counts + 1e-300
        information += damping[:, None, None] * np.eye(point.shape[1])
        with serial_blas_for(point.shape[1]):
            step = np.linalg.solve(information, slope[..., None])[..., 0]
        if relevance:
            step *= (counts / (counts + relevance))[:, None]
        first, *others = self.as_tables(own.by_outcome(step).T)
        slopes = np.stack(others, axis=-1) / self.design.scales
        return self.replace(
            intercepts=self.intercepts + (first - slopes @ self.design.centres),
            coefficients=self.coefficients + slopes,
        )

    # As a node of the tree.

    def _free_entries(self, name: str) -> Any:
        is_free = self.allowed & ~self.outcomes.is_baseline.reshape(self.allowed.shape)
        unfrozen: Mask = Node._free_entries(self, "intercepts")
        is_free = is_free if unfrozen is None else is_free & unfrozen
        return is_free if name == "intercepts" else is_free[..., None]

    def _designs(self) -> list[Design]:
        return [self.design]

    def _scales(self) -> Arrays:
        return {"intercepts": np.ones(1), "coefficients": 1 / self.design.scales}

    def _centred(self, sign: int) -> Self:
        shift = self.coefficients @ self.design.centres
        return self.replace(intercepts=self.intercepts + sign * shift)

    def permuted(self, order: np.ndarray) -> Self:
        """Return the same logit with the states in another order."""
        index = np.ix_(*[order] * self.allowed.ndim)
        tables = {name: vars(self)[name][index] for name in (*self.parameters, "allowed")}
        return self.replace(**tables)._rebased()

    def _rebased(self) -> Self:
        """Return the same probabilities, with zeros for each baseline."""
        is_baseline = self.outcomes.is_baseline.reshape(self.allowed.shape)
        slopes = self.coefficients
        first = (self.intercepts * is_baseline).sum(axis=-1, keepdims=True)
        others = (slopes * is_baseline[..., None]).sum(axis=-2, keepdims=True)
        return self.replace(
            intercepts=np.where(self.allowed, self.intercepts - first, 0),
            coefficients=np.where(self.allowed[..., None], slopes - others, 0),
        )

    # For people.

    def _repr_members(self) -> dict[str, Any]:
        return {**self.arrays(), "covariates": self.names}

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        return [self.listing("log-odds")]

    def listing(self, title: str) -> Listing:
        """Return a table with a row for each outcome that is not a baseline."""
        shown = self.allowed & ~self.outcomes.is_baseline.reshape(self.allowed.shape)
        labels = [" -> ".join(map(str, place)) for place in np.argwhere(shown)]
        values = np.column_stack([self.intercepts[shown], self.coefficients[shown]])
        return Listing(title, values, ["intercept", *self.names], labels)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("cij,cj->ci", matrices, vectors)
