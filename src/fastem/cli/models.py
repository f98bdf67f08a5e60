"""Loading models, and the few ways in which the commands must tell their families apart."""

import argparse
from typing import Any

import numpy as np

from .. import io
from ..em import load
from ..hmm.base import BaseHMM
from ..io.table_columns import IfPresent
from ..mixture import GaussianMixture
from ..mixture.base import BaseMixture
from ..subspace import PLDA, FactorAnalysis, TotalVariability
from .inputs import Inputs, Part
from .messages import UsageError

_KALDI_READERS: dict[bytes, Any] = {
    b"<DiagGMM>": io.read_gmm,
    b"<FullGMM>": io.read_gmm,
    b"<Plda>": io.read_plda,
}
_READING = "_command_reading"
FAMILIES = (BaseMixture, BaseHMM, FactorAnalysis, TotalVariability, PLDA)


def load_model(
    path: str,
    kinds: Any = FAMILIES,
    wanted: str = "a mixture, an HMM or a subspace model",
    ubm: str | None = None,
) -> Any:
    """Read fastem's file or Kaldi's, and check that it is one of `kinds`."""
    with open(path, "rb") as file:
        start = file.read(32).lstrip(b"\0B \n")
    token = start.partition(b">")[0] + b">"
    if token == b"<IvectorExtractor>":
        if not ubm:
            raise UsageError(
                f"{path!r} is Kaldi's extractor, which predict and score take with --ubm FILE."
            )
        model: Any = io.read_extractor(path, load_model(ubm, GaussianMixture, "a GMM"))
    elif ubm:
        raise UsageError(f"--ubm goes with Kaldi's extractor, and {path!r} is not one.")
    else:
        model = _KALDI_READERS.get(token, load)(path)
    if not isinstance(model, kinds):
        raise ValueError(f"{path!r} holds a {type(model).__name__}, but this needs {wanted}.")
    if getattr(model, "n_threads", None):  # that suited the machine that fitted it
        model.n_threads = None
    return model


def inputs_for(model: Any, paths: list[str], options: argparse.Namespace) -> Inputs:
    """Return the files, to be read as the model's were, unless the options say otherwise."""
    remembered = vars(model).get(_READING) or vars(getattr(model, "ubm", model)).get(_READING, {})
    options.sample_rate = options.sample_rate or remembered.get("sample_rate")
    if options.sequence is None and remembered.get("sequence"):
        options.sequence = IfPresent(remembered["sequence"])
    return Inputs(
        paths, options, column_names(model), isinstance(model, PLDA), isinstance(model, BaseHMM)
    )


def remember_reading(model: Any, inputs: Inputs) -> None:
    """Keep with a model the options that would change its results silently if forgotten."""
    sample_rate = inputs.options.sample_rate
    vars(model)[_READING] = {"sample_rate": sample_rate, "sequence": inputs.sequence_name}


def column_names(model: Any) -> list[str]:
    """Return the names of the columns that a model, or its UBM, was fitted to."""
    if hasattr(model, "feature_names_in_"):
        return list(model.feature_names_in_)
    return column_names(model.ubm) if isinstance(model, TotalVariability) else []


class Arguments:
    """Gives what a model's methods take after X: the lengths, the speakers, or nothing."""

    def __init__(self, model: Any, options: argparse.Namespace) -> None:
        self.has_lengths = isinstance(model, BaseHMM | TotalVariability)
        self.has_speakers = isinstance(model, PLDA)
        self.path = options.utt2spk
        self.utt2spk = io.read_utt2spk(self.path) if self.path else None

    def __call__(self, part: Part) -> list[np.ndarray]:
        if self.has_speakers:
            return [np.repeat(self.speakers(part.keys), part.lengths)]
        return [part.lengths] if self.has_lengths else []

    def speakers(self, keys: list[str]) -> list[str]:
        """Return the speaker of each sequence. Without a list, each is a speaker of its own."""
        if self.utt2spk is None:
            return keys
        if unknown := [key for key in keys if key not in self.utt2spk]:
            raise ValueError(f"{self.path!r} has no speaker for {unknown[0]!r}.")
        return [self.utt2spk[key] for key in keys]
