"""Refitting a model to resampled or simulated data."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..data import Dataset
from ..estimator.em import EMEstimator
from ..estimator.fit import Fitting
from ..estimator.many import complete_many, copied
from ..exceptions import DegenerateFitWarning, concerning, warn
from ..inference.model import LatentModel
from .simulation import design_of, simulated
from .units import Units

SILENT = {"verbose": 0, "progress": False}


def refits(
    estimator: EMEstimator,
    model: LatentModel,
    units: Units,
    n_resamples: int,
    rng: np.random.Generator,
) -> list[Any]:
    """Return a model for each resample, started from the estimate and aligned to it.

    An HMM with too few sequences to resample uses the parametric bootstrap instead.
    """
    units = units._replace(data=with_final_codes(estimator, units.data))
    # Drawn sequences keep their lengths, and so would understate the error of `endprob_`.
    if units.are_too_few_for(model) and not model.point.models_length:
        design = design_of(units.data)
        datasets = (simulated(model, design, rng) for _ in range(n_resamples))
    else:
        units.require_several("A bootstrap")
        datasets = (units.resampled(rng) for _ in range(n_resamples))
    warm = estimator._with_model(estimator._model(), warm_start=True)
    sound = [own for own in fit_each(warm, datasets, rng) if not own.collapsed_]
    if len(sound) < 2:
        raise ValueError("A component collapsed in nearly every resample. Use fewer components.")
    if len(sound) < n_resamples:
        warn(
            f"A component collapsed in {n_resamples - len(sound)} of {n_resamples} resamples, "
            "which were left out. The errors may be too small; try fewer components.",
            DegenerateFitWarning,
        )
    return list(map(estimator._labelling(), (own._model() for own in sound)))


def with_final_codes(fitted: Any, raw: Dataset) -> Dataset:
    """Return the data with a fitted model's category codes, so that all resamples share them."""
    return fitted._recoded(raw).replace(is_coded=True) if hasattr(fitted, "_recoded") else raw


def fit_each(
    estimator: EMEstimator, datasets: Iterable[Dataset], rng: np.random.Generator
) -> list[EMEstimator]:
    """Fit a copy to each checked data set, as `fit_many` does, silently and with new seeds."""
    copies: list[EMEstimator] = []

    def fittings() -> Iterator[tuple[int, Fitting]]:
        for index, data in enumerate(datasets):
            copies.append(
                copied(estimator)._publish(SILENT | {"random_state": rng.integers(2**31)})
            )
            with _about(index):
                fitting = Fitting(copies[-1], data)
            yield index, fitting

    complete_many(fittings(), _about)
    return copies


def _about(index: int) -> AbstractContextManager[None]:
    return concerning(f"resample {index}", quiet=True)
