"""Scoring a list of trials whose items have names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..aliases import DataOrSource
from ..io import Trials
from ..subspace import PLDA
from .verification import Verifier


def score_trials(
    model: PLDA | Verifier,
    enrol: Mapping[str, DataOrSource],
    test: Mapping[str, DataOrSource],
    trials: Trials,
    enrol_counts: Mapping[str, float] | None = None,
) -> np.ndarray:
    """Score a list of trials whose enrolments and tests are given by name.

    Parameters
    ----------
    model : PLDA or Verifier
        The fitted model.
    enrol, test : dict
        For each name, the item in a form that `PLDA.llr` or `Verifier.score` accepts.
    trials : fastem.io.Trials
        The pairs to score, as `fastem.io.read_trials` returns them.
    enrol_counts : dict, optional
        For a PLDA, the number of vectors that each enrolment is the average of (Kaldi's num_utts).

    Returns
    -------
    ndarray of shape (n_trials,)
    """
    sides = pick("enrol", enrol, trials.enrol_keys), pick("test", test, trials.test_keys)
    if enrol_counts is None:
        return (model.llr if isinstance(model, PLDA) else model.score)(*sides, trials.pairs)
    if not isinstance(model, PLDA):
        raise ValueError("enrol_counts is for a PLDA; give a verifier the utterances themselves.")
    counts = np.ravel(pick("enrol_counts", enrol_counts, trials.enrol_keys))
    return model.llr(*sides, trials.pairs, enrol_counts=counts)


def pick(name: str, items: Mapping[str, Any], keys: list[str]) -> list[Any]:
    """Return the items of these keys, or raise an error that names one that is missing."""
    if missing := [key for key in keys if key not in items]:
        raise ValueError(
            f"{name} lacks {len(missing)} of the trials' keys, such as {missing[0]!r}. "
            "Add them, or remove their trials."
        )
    return [items[key] for key in keys]
