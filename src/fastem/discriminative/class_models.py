"""One model for each class, combined into one model for the EM loop."""

from dataclasses import dataclass, replace
from typing import Protocol, Self, cast

import numpy as np

from ..data import Dataset
from ..em.model import Model
from ..emissions.compiled import log
from ..exceptions import ImpossibleDataError
from ..inference.model import LatentModel


def log_posteriors(scores: np.ndarray, priors: np.ndarray, scale: float) -> tuple[np.ndarray, ...]:
    """Apply Bayes' rule to scaled log-likelihoods, (C, n).

    Return the log-posteriors, (C, n), and the log of each item's normaliser, (n,). An item that no
    class can produce gets NaN.
    """
    joint = scale * scores
    joint += log(priors)[:, None]
    top = joint.max(axis=0)
    with np.errstate(invalid="ignore"):
        joint -= top
    log_total = np.log(np.exp(joint).sum(axis=0))
    joint -= log_total
    return joint, top + log_total


def class_scores(models: list[LatentModel], items: Dataset) -> np.ndarray:
    """Return each item's log-likelihood under each class, (C, n)."""
    return np.array([model.item_scores(items) for model in models], np.float64)


def require_possible(is_possible: np.ndarray, numbers: np.ndarray | range, unit: str) -> None:
    """Raise an error that names the first item which no class can produce."""
    if not is_possible.all():
        raise ImpossibleDataError(
            f"No class can produce {unit} {numbers[is_possible.argmin()]}: it has a value that "
            "every model rules out, or is too short to reach an end state. Leave it out."
        )


class HasItems(Protocol):
    """The data of a criterion."""

    items: Dataset


@dataclass(eq=False, kw_only=True)
class ClassModels(Model):
    """The base of the semi-supervised and the MMI models.

    Attributes
    ----------
    models : list of MixtureModel or HMMModel
    priors : ndarray of shape (C,)
    """

    models: list[LatentModel]
    priors: np.ndarray

    @property
    def n_parameters(self) -> int:
        return sum(model.n_parameters for model in self.models)

    @property
    def log_prior(self) -> float:
        return sum(model.log_prior for model in self.models)

    def size(self, data: HasItems) -> float:
        return sum(model.size(data.items) for model in self.models)

    def nat(self, data: HasItems) -> float:
        return data.items.nat

    def to_vector(self, reference: Self) -> np.ndarray | None:
        vectors = [a.to_vector(b) for a, b in zip(self.models, reference.models, strict=True)]
        known = [vector for vector in vectors if vector is not None]
        return np.concatenate(known) if len(known) == len(vectors) else None

    def from_vector(self, vector: np.ndarray) -> Self | None:
        ends = np.cumsum([len(cast(np.ndarray, model.to_vector(model))) for model in self.models])
        pieces = zip(self.models, np.split(vector, ends[:-1]), strict=True)
        models = [moved for model, piece in pieces if (moved := model.from_vector(piece))]
        return replace(self, models=models) if len(models) == len(self.models) else None
