"""Loading models, and the few ways in which the commands must tell their families apart."""

import argparse
from collections.abc import Callable
from types import UnionType
from typing import Any, TypeAlias

from .. import io
from ..data.symbols import is_text
from ..em import load
from ..estimator.base import Estimator
from ..hmm.base import BaseHMM
from ..io.tables.columns import IfPresent
from ..mixture import GaussianMixture
from ..mixture.base import BaseMixture
from ..subspace import PLDA, FactorAnalysis, TotalVariability
from .inputs import Inputs
from .messages import UsageError

_KALDI_READERS: dict[bytes, Callable[[str], Estimator]] = {
    b"<DiagGMM>": io.read_gmm,
    b"<FullGMM>": io.read_gmm,
    b"<Plda>": io.read_plda,
}
_READING = "_command_reading"
Family: TypeAlias = BaseMixture | BaseHMM | FactorAnalysis | TotalVariability | PLDA


def load_model(
    path: str,
    kinds: type | UnionType = Family,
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
    if isinstance(model, Estimator) and model.n_threads:  # that suited the machine that fitted it
        model.n_threads = None
    return model


def inputs_for(model: Estimator, paths: list[str], options: argparse.Namespace) -> Inputs:
    """Return the files, to be read as the model's were, unless the options say otherwise."""
    remembered = vars(model).get(_READING) or vars(getattr(model, "ubm", model)).get(_READING, {})
    options.sample_rate = options.sample_rate or remembered.get("sample_rate")
    if options.sequence is None and remembered.get("sequence"):
        options.sequence = IfPresent(remembered["sequence"])
    text = _text_columns(model) or getattr(options, "emission", None) in ("auto", "categorical")
    as_vectors, as_steps = isinstance(model, PLDA), isinstance(model, BaseHMM)
    return Inputs(paths, options, column_names(model), as_vectors, as_steps, text)


def _text_columns(model: Estimator) -> list[str]:
    return [str(name) for name, own in vars(model).get("symbols_", {}).items() if is_text(own)]


def remember_reading(model: Estimator, inputs: Inputs) -> None:
    """Keep with a model the options that would change its results silently if forgotten."""
    sample_rate = inputs.options.sample_rate
    vars(model)[_READING] = {"sample_rate": sample_rate, "sequence": inputs.sequence_name}


def column_names(model: Estimator) -> list[str]:
    """Return the names of the columns that a model, or its UBM, was fitted to."""
    if hasattr(model, "feature_names_in_"):
        return list(model.feature_names_in_)
    return column_names(model.ubm) if isinstance(model, TotalVariability) else []


def speaker_lookup(path: str | None) -> Callable[[list[str]], list[str]]:
    """Return what gives the speakers of keys, by an utt2spk file. Without one, each is its own."""
    if not path:
        return list
    utt2spk = io.read_utt2spk(path)

    def speakers_of(keys: list[str]) -> list[str]:
        if unknown := [key for key in keys if key not in utt2spk]:
            raise ValueError(f"{path!r} has no speaker for {unknown[0]!r}.")
        return [utt2spk[key] for key in keys]

    return speakers_of
