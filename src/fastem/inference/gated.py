"""Mixtures whose rows choose their component by covariates, or together in groups."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TypeVar

import numpy as np

from .._core import Kernels
from ..data import Dataset
from ..data.dataset import kept, part
from ..em.statistics import Statistics
from ..exceptions import ImpossibleDataError
from ..hidden.arcs import Arcs
from ..hidden.chain import Chain
from ..hidden.gated import GatedWeights, gated
from ..hidden.logit import Logit
from .hmm import HMMModel
from .impossible import CHECK_ROW
from .mixture import MixtureModel
from .scorer import Scorer
from .truncated import TruncatedMixtureModel

Answer = TypeVar("Answer")


@dataclass(eq=False, repr=False)
class GatedMixtureModel(MixtureModel):
    """A mixture whose weights are a multinomial logit of covariates, the *gate*.

    The kernel treats the gate as one more factor of the emission, with the covariates as columns.
    """

    @property
    def gate(self) -> Logit:
        """The multinomial logit that gives each row's weights."""
        return self.point.gates["weights"]

    @property
    def weights(self) -> np.ndarray:
        """1 for each component that the gate allows, else 0. The gate has the real weights."""
        return self.gate.allowed.astype(float)

    def arrange(self, data: Dataset) -> Dataset:
        return self.point.arrange(super().arrange(data))

    def _pass(self, scorer: Scorer, rows: slice, weighted: bool) -> "Kernels.MixturePass":
        data, gate, core = scorer.data, self.gate, scorer.core
        emission, X, has_missing = scorer.inputs(rows)

        def joined() -> np.ndarray:
            return np.hstack([X, gate.inputs(data, rows)], dtype=scorer.dtype)

        is_fixed = scorer.compiled is not None  # or else X holds this emission's scores
        both = (
            kept(data, rows, (gate.design, scorer.dtype, X.shape), joined) if is_fixed else joined()
        )
        kernel = core.Product(emission, self._gate_kernel(core))
        weights = part(data.weights, rows) if weighted else None
        return core.MixturePass(kernel, both, has_missing, weights, *self._labels(data, rows))

    def _gate_kernel(self, core: Kernels) -> "Kernels.Emission":
        kernel, allowed = self.gate.kernel(core), self.gate.allowed
        # A component that is not allowed borrows another's score, and has a weight of 0.
        return kernel if allowed.all() else core.Mapped(kernel, (allowed.cumsum() - 1).clip(0))

    def unpack(
        self,
        scorer: Scorer,
        totals: np.ndarray,
        rows: slice = slice(0),
        posteriors: np.ndarray | None = None,
    ) -> Statistics:
        own, rest = np.split(totals, [1 + scorer.kernel.n_totals])
        statistics = super().unpack(scorer, own, rows, posteriors)
        statistics.weights = self.gate.unpack(
            rest if self.weights.all() else rest[: -self.n_components]
        )
        return statistics


@dataclass(eq=False, repr=False)
class GroupedMixtureModel(MixtureModel):
    """The rows of each sequence share one component: an HMM that never leaves its first state.

    Its statistics have `group_counts`, (K,), beside the `counts` of rows.
    """

    is_sequential = True
    least_share = HMMModel.least_share

    @property
    def as_hmm(self) -> HMMModel:
        """The HMM that has the same likelihood."""
        K, states = self.n_components, np.arange(self.n_components, dtype=np.int64)
        chain = Chain(Arcs(K, states, states, K > 100), self.weights, np.ones(K))
        if gate := self.point.gates.get("weights"):
            chain = gated(chain, {"startprob": gate})
        return HMMModel(chain, self.emission, self.groups, self.component_of)

    def arrange(self, data: Dataset) -> Dataset:
        if gate := self.point.gates.get("weights"):
            gate.design.require_constant(data)
        return self.as_hmm.arrange(data)

    def work(self, data: Dataset) -> float:
        return self.as_hmm.work(data)

    def expect(self, data: Dataset, recount: bool = True, negligible: float = 0) -> Statistics:
        found = vars(self._explained(data, lambda hmm: hmm.expect(data, recount, negligible)))
        del found["ends"], found["transitions"]
        names = {"starts": "group_counts", "startprob": "weights"}
        return Statistics(**{names.get(name, name): value for name, value in found.items()})

    def _explained(self, data: Dataset, ask: Callable[[HMMModel], Answer]) -> Answer:
        """Call `ask` on the equivalent HMM, and reword its errors in terms of groups."""
        try:
            return ask(self.as_hmm)
        except ImpossibleDataError:
            is_lost = ~(self.item_scores(data) > -np.inf) & (data.item_weights > 0)
            labelled = "" if data.labels is None else " with their labels"
            raise ImpossibleDataError(
                f"No one component can produce all the rows{labelled} in the group of "
                f"{data.row(data.starts[is_lost.argmax()])}. {CHECK_ROW}"
            ) from None

    def item_scores(self, data: Dataset) -> np.ndarray:
        return self.as_hmm.item_scores(data)

    def log_densities(self, data: Dataset) -> np.ndarray:
        """Return each group's log-density, in equal shares for its rows."""
        return np.repeat(self.item_scores(data) / data.sizes, data.sizes)

    def posteriors(self, data: Dataset) -> np.ndarray:
        return self._explained(data, lambda hmm: hmm.posteriors(data))

    def choices(self, data: Dataset) -> np.ndarray:
        return self._explained(data, lambda hmm: hmm.choices(data))

    def log_likelihood(self, data: Dataset, best_only: bool = False) -> float:
        return self.as_hmm.log_likelihood(data, best_only)

    def imputed(self, data: Dataset) -> np.ndarray:
        return self.imputed_rows(data, slice(None), self.posteriors(data))[:, data.given_columns]


def mixture_for(
    model: MixtureModel, is_grouped: bool = False, box: np.ndarray | None = None
) -> MixtureModel:
    """Return the same parameters in the class that handles its gate, groups or truncation."""
    kind = GatedMixtureModel if isinstance(model.hidden, GatedWeights) else MixtureModel
    if is_grouped:
        kind = GroupedMixtureModel
        if model.is_variational or model.top_n:
            cause = "top_n" if model.top_n else "a variational mixture"
            raise ValueError(f"groups cannot be used with {cause}. Leave one of them out.")
    if type(model) is kind and box is None:
        return model
    members = {member.name: getattr(model, member.name) for member in fields(MixtureModel)}
    if box is None:
        return kind(**members)
    if kind is not MixtureModel:
        raise ValueError(
            "truncation cannot be used with groups or weight_covariates. Leave one of them out."
        )
    return TruncatedMixtureModel(**members, box=box)
