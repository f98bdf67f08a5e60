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

# The longest Newton step, in logits per standard deviation, is this plus the norm of the
# coefficients. From even odds, 4 reaches a probability of 2%, where the curvature is a tenth as
# large.
REACH = 4.0
# A ridge, relative to the number of rows. It keeps rounding errors from moving unidentified
# coefficients. Under separation, it stops a coefficient once the gain per row is about this small.
LEAST_CURVATURE = 1e-10
LEAST_SHOWN = 1e-300  # of the probabilities at the means, where 0 would read as forbidden


class Logit(Node, Storable):
    """A multinomial logistic regression for a mixture's weights, or an HMM's start or transitions.

    The probabilities are proportional to ``exp(intercepts + coefficients @ covariates)``. Fitted
    models have one in `weight_logit_`, `start_logit_` or `transition_logit_`. You can also build
    one, and pass it to `from_parameters` in place of fixed probabilities.

    In a fitted logit, one outcome is the baseline and has zeros for its intercept and coefficients.
    For weights and the start it is component 0. For transitions it is staying in the same state.

    Parameters
    ----------
    intercepts : array-like of shape (K,) or (K, K)
        The shape is (K,) for weights or the start. For transitions it is (K, K), and entry (i, j)
        is for moving from state i to state j.
    coefficients : array-like of shape (K, P) or (K, K, P)
        The change in each outcome's logit for one unit of each covariate.
    covariates : list of str or int
        The names or indices of the P covariates.
    allowed : array-like of bool, shaped as `intercepts`, optional
        Outcomes marked False have probability 0. By default all are allowed.

    Attributes
    ----------
    intercepts, coefficients, allowed : ndarray
        With the shapes given above.
    names : list of str
        The names of the P columns, such as "age" and "site[north]".

    References
    ----------
    Dayton and Macready (1988). Concomitant-variable latent-class models. Journal of the American
    Statistical Association.

    Examples
    --------
    >>> from fastem import Logit
    >>> logit = Logit([0, -1], [[0], [2]], ["dose"])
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
            raise ValueError("allowed must have at least one True in every row.")
        self.intercepts = np.where(self.allowed, self.intercepts, 0)
        self.coefficients = np.where(self.allowed[..., None], self.coefficients, 0)

    @classmethod
    def constant(cls, probabilities: np.ndarray, design: Design) -> Self:
        """Build a logit whose coefficients are all 0 (internal).

        Parameters
        ----------
        probabilities : ndarray of shape (K,) or (K, K)
            What it is to predict. Zeros become forbidden outcomes.
        design : Design
            The covariates.

        Returns
        -------
        Logit
            The logit.
        """
        allowed = probabilities > 0
        outcomes_of(allowed).require_room(1 + len(design.names))
        slopes = zeros((*allowed.shape, len(design.names)))
        return cls(np.where(allowed, log(probabilities), 0), slopes, design, allowed)._rebased()

    @property
    def names(self) -> list[str]:
        """The names of the P columns that the coefficients multiply."""
        return self.design.names

    @property
    def outcomes(self) -> Outcomes:
        """The layout of the A allowed outcomes."""
        return outcomes_of(self.allowed)

    def predict_proba(self, covariates: Any) -> np.ndarray:
        """Compute the probabilities at given values of the covariates.

        Parameters
        ----------
        covariates : data frame, dict of columns, or array-like of shape (n, C)
            It must have the columns that the logit uses. Others are ignored.

        Returns
        -------
        ndarray of shape (n, K) or (n, K, K)
            For each row: the weights, the start probabilities or the transition matrix.
        """
        return self.probabilities(self.inputs(covariates_alone(covariates)))

    # Scoring. All of it works on covariates in standard units.

    def inputs(self, data: Dataset, rows: Any = slice(None)) -> np.ndarray:
        """Encode and standardise the covariates (internal).

        Parameters
        ----------
        data : Dataset
            The data.
        rows : slice or index array, optional
            The rows to use. By default, all.

        Returns
        -------
        ndarray of shape (n, P)
            The inputs that the other internal methods take.
        """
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
        """Pick out the A allowed entries of a table (internal).

        Parameters
        ----------
        table : ndarray of shape (K, ...) or (K, K, ...)
            Laid out as `intercepts` is.

        Returns
        -------
        ndarray of shape (A, ...)
            The allowed entries.
        """
        own = self.outcomes
        return table[own.columns] if self.allowed.ndim == 1 else table[own.rows, own.columns]

    def as_tables(self, values: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
        """Lay out values for the A allowed outcomes as `intercepts` is (internal).

        Parameters
        ----------
        values : ndarray of shape (n, A)
            The values.
        otherwise : float, default=0
            The value for forbidden outcomes.

        Returns
        -------
        ndarray of shape (n, K) or (n, K, K)
            A table for each row.
        """
        own = self.outcomes
        tables = zeros((len(values), *own.is_baseline.shape))
        tables[:] = otherwise
        tables[:, own.rows, own.columns] = values
        return tables.reshape(-1, *self.allowed.shape)

    def kernel(self, core: Kernels) -> "Kernels.Logit":
        """Build the compiled object that scores this logit (internal).

        Parameters
        ----------
        core : module
            The kernels of one precision.

        Returns
        -------
        object
            The kernel.
        """
        return core.Logit(self.standardized, self.outcomes.members, self.outcomes.edges)

    def _pass(self, inputs: np.ndarray) -> "Kernels.MixturePass":
        return kernels().MixturePass(self.kernel(kernels()), inputs, False)

    def log_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Compute the log-probabilities of the A allowed outcomes (internal).

        Parameters
        ----------
        inputs : ndarray of shape (n, P)
            Standardised covariates.

        Returns
        -------
        ndarray of shape (n, A)
            The log-probabilities.
        """
        scores = zeros((len(inputs), len(self.outcomes.rows)))
        self._pass(inputs).score(scores, thread_count())
        return scores

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Compute the probabilities from standardised covariates (internal; see `predict_proba`).

        Parameters
        ----------
        inputs : ndarray of shape (n, P)
            Standardised covariates.

        Returns
        -------
        ndarray of shape (n, K) or (n, K, K)
            The probabilities.
        """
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
        """Compute the statistics for a Newton step (internal).

        Parameters
        ----------
        inputs : ndarray of shape (n, P)
            Standardised covariates.
        counts : ndarray of shape (n, A)
            The expected count of each allowed outcome in each row.

        Returns
        -------
        Statistics
            See `unpack`.
        """
        totals = self._pass(inputs).accumulate(np.ascontiguousarray(counts), thread_count())
        return self.unpack(totals[1:])

    def unpack(self, totals: np.ndarray) -> Statistics:
        """Convert the kernel's output to named statistics (internal).

        They describe a quadratic in the `standardized` coefficients b of each choice, ``target @ b
        - b @ information @ b / 2``, which agrees with the expected log-likelihood to second order.
        Such quadratics can be added even if they were taken at different coefficients.

        Parameters
        ----------
        totals : ndarray of shape (n_totals,)
            The sums, as the kernel lays them out.

        Returns
        -------
        Statistics
            With `counts`, `target` and `information`.
        """
        own, present = self.outcomes, self.standardized
        A, Q = present.shape
        firsts = totals[: A * (1 + Q)].reshape(A, 1 + Q)
        information = own.information(totals[A * (1 + Q) :], Q)
        target = own.by_choice(firsts[:, 1:]) + _times(information, own.by_choice(present))
        return Statistics(counts=firsts[:, 0], target=target, information=information)

    def gradient(self, statistics: Statistics) -> Arrays:
        """Compute the gradient of the expected log-likelihood (internal).

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate`.

        Returns
        -------
        dict of str to ndarray
            The derivatives with respect to `intercepts` and `coefficients`, in their shapes.
        """
        own = self.outcomes
        slope = statistics.target - _times(statistics.information, own.by_choice(self.standardized))
        first, *others = self.as_tables(own.by_outcome(slope).T)
        slopes = np.stack(others, axis=-1) * self.design.scales
        return {
            "intercepts": first,
            "coefficients": slopes + first[..., None] * self.design.centres,
        }

    def curvature(self, statistics: Statistics) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Extract the Fisher information of the free coefficients (internal).

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate`.

        Returns
        -------
        information : ndarray of shape (n_choices, N, N)
            There is one choice for weights or a start, and one for each state for transitions.
        is_free : ndarray of shape (n_choices, N)
            Which coefficients are neither frozen nor a baseline's.
        counts : ndarray of shape (n_choices,)
            The expected number of times that each choice is made.
        """
        own, is_free = self.outcomes, self.on_outcomes(self._free_entries("intercepts"))
        is_free = own.by_choice(is_free[:, None].repeat(1 + len(self.names), axis=1))
        counts = np.bincount(own.rows, statistics.counts, own.n_choices)
        return statistics.information * is_free[:, None] * is_free[..., None], is_free, counts

    def with_prior_rows(self, statistics: Statistics, prior: Dirichlet) -> Statistics:
        """Add a prior's pseudo-counts, as rows in which each covariate is at its mean (internal).

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate`.
        prior : Dirichlet
            The prior on the allowed outcomes.

        Returns
        -------
        Statistics
            The sum.
        """
        if prior is FLAT:
            return statistics
        imagined = np.broadcast_to(prior.concentration - 1, (1, len(self.outcomes.rows)))
        return statistics + self.accumulate(np.zeros((1, len(self.names))), imagined)

    def maximize(
        self, statistics: Statistics, prior: Dirichlet = FLAT, relevance: float = 0
    ) -> Self:
        """Take a Newton step, damped by the gradient's norm as in Doikov, 2023 (internal).

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate`.
        prior : Dirichlet, optional
            See `with_prior_rows`.
        relevance : float, default=0
            For MAP adaptation: how many rows of each choice the current coefficients are worth.

        Returns
        -------
        Logit
            A copy with the new coefficients.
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
        """Reorder the states or components.

        Parameters
        ----------
        order : ndarray of shape (K,)
            The old index of each new state.

        Returns
        -------
        Logit
            The same model in the new order, with its baselines chosen anew.
        """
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

    # Printing.

    def _repr_members(self) -> dict[str, Any]:
        return {**self.arrays(), "covariates": self.names}

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        return [self.listing("log-odds")]

    def listing(self, title: str) -> Listing:
        """Tabulate the coefficients for a summary (internal).

        Parameters
        ----------
        title : str
            The table's heading.

        Returns
        -------
        Listing
            A row for each outcome that is not a baseline.
        """
        shown = self.allowed & ~self.outcomes.is_baseline.reshape(self.allowed.shape)
        labels = [" -> ".join(map(str, place)) for place in np.argwhere(shown)]
        values = np.column_stack([self.intercepts[shown], self.coefficients[shown]])
        return Listing(title, values, ["intercept", *self.names], labels)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("cij,cj->ci", matrices, vectors)
