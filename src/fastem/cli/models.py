"""Loading models, and the few ways in which the commands must tell their families apart."""

import argparse
from collections.abc import Callable
from types import UnionType
from typing import Any, TypeAlias

import numpy as np

from .. import io
from ..data.symbols import is_text
from ..em import load
from ..emissions.design import check_terms, designs_in
from ..estimator.base import Estimator
from ..estimator.gates import GatedEstimator
from ..hmm.base import BaseHMM
from ..io.tables.columns import IfPresent
from ..mixture import GaussianMixture
from ..mixture.base import BaseMixture
from ..subspace import PLDA, FactorAnalysis, TotalVariability
from .families import emission_covariates, family_names
from .inputs import Inputs, Part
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
        raise UsageError(
            f"--ubm is only for Kaldi's extractor, and {path!r} is not one. Remove it."
        )
    else:
        model = _KALDI_READERS.get(token, load)(path)
    if not isinstance(model, kinds):
        raise ValueError(f"{path!r} holds a {type(model).__name__}, but this needs {wanted}.")
    if isinstance(model, Estimator) and model.n_threads:  # it was chosen for another machine
        model.n_threads = None
    return model


def inputs_for(model: Estimator, paths: list[str], options: argparse.Namespace) -> Inputs:
    """Return the files, to be read as the model's were, unless the options say otherwise."""
    remembered = vars(model).get(_READING) or vars(getattr(model, "ubm", model)).get(_READING, {})
    options.sample_rate = options.sample_rate or remembered.get("sample_rate")
    options.file_order = options.file_order or remembered.get("file_order", False)
    if groups := vars(options).get("groups"):
        if options.sequence not in (None, groups):
            raise UsageError("--groups and --sequence name different columns. Give only one.")
        options.sequence = groups
    # A mixture's groups change every result, so their column may not simply be absent.
    is_grouped = isinstance(model, BaseMixture) and bool(groups or remembered.get("is_grouped"))
    if options.sequence is None and (name := remembered.get("sequence")):
        options.sequence = name if is_grouped else IfPresent(name)
    if isinstance(by_column := vars(options).get("emission"), dict):
        options.columns = options.columns or list(by_column)
    text = _text_columns(model) or bool({"auto", "categorical"} & {*family_names(options)})
    as_vectors, as_steps = isinstance(model, PLDA), isinstance(model, BaseHMM)
    inputs = Inputs(paths, options, column_names(model), as_vectors, as_steps, text)
    inputs.covariates = list(dict.fromkeys(covariate_names(model) + emission_covariates(options)))
    inputs.is_grouped = is_grouped and bool(options.sequence)
    return inputs


def covariate_names(model: Estimator) -> list[str]:
    """Return the columns on which a fitted model depends, or those that its settings name."""
    if not isinstance(model, GatedEstimator):
        return []
    if model.__sklearn_is_fitted__():
        terms = [term for design in designs_in(model._model()) for term in design.terms]
    else:
        settings = (own.setting for own in model._gated.values())
        terms = [term for name in settings for term in check_terms(name, vars(model)[name])]
    if not all(isinstance(term, str) for term in terms):
        raise ValueError(
            "The model's covariates have no names, so they cannot be found in a table. Fit it "
            "again with covariates from a data frame."
        )
    return list(dict.fromkeys(map(str, terms)))


def part_channels(inputs: Inputs, parts: list[Part], path: str = "") -> dict[str, Any]:
    """Return any `covariates` and `groups` of parts that are laid end to end.

    Groups from different paths get different names.
    """
    found: dict[str, Any] = {}
    if inputs.covariates:
        found["covariates"] = [part.covariates for part in parts]
    if inputs.is_grouped:
        lengths = np.concatenate([part.lengths for part in parts])
        names = [f"{key} of {path}" for key in parts[0].keys] if path else range(len(lengths))
        found["groups"] = np.repeat(names, lengths)
    return found


def _text_columns(model: Estimator) -> list[str]:
    return [str(name) for name, own in vars(model).get("symbols_", {}).items() if is_text(own)]


def grouping_column(model: Estimator) -> str | None:
    """Return the column that named the groups or the sequences to which a model was fitted."""
    remembered = vars(model).get(_READING, {})
    if (name := remembered.get("sequence")) and isinstance(model, BaseHMM):
        return IfPresent(name)
    return name if remembered.get("is_grouped") else None


def remember_reading(model: Estimator, inputs: Inputs) -> None:
    """Store the reading options in the model, since omitting them later would change results."""
    sample_rate = inputs.options.sample_rate
    vars(model)[_READING] = {"sample_rate": sample_rate, "sequence": inputs.sequence_name}
    if inputs.options.file_order:
        vars(model)[_READING] |= {"file_order": True}
    if inputs.is_grouped:
        vars(model)[_READING] |= {"is_grouped": True, "sequence": inputs.options.sequence}


def column_names(model: Estimator) -> list[str]:
    """Return the names of the columns that a model, or its UBM, was fitted to."""
    if hasattr(model, "feature_names_in_"):
        return list(model.feature_names_in_)
    return column_names(model.ubm) if isinstance(model, TotalVariability) else []


def speaker_lookup(path: str | None) -> Callable[[list[str]], list[str]]:
    """Return a function from keys to speakers. Without an utt2spk file, a key is its speaker."""
    if not path:
        return list
    utt2spk = io.read_utt2spk(path)

    def speakers_of(keys: list[str]) -> list[str]:
        if unknown := [key for key in keys if key not in utt2spk]:
            raise ValueError(f"{path!r} has no speaker for {unknown[0]!r}. Add a line for it.")
        return [utt2spk[key] for key in keys]

    return speakers_of
