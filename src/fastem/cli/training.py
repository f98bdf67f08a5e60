"""The commands `fit`, `accumulate` and `update`."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import (
    GMMHMM,
    HMM,
    PLDA,
    Batch,
    FactorAnalysis,
    GaussianHMM,
    GaussianMixture,
    Mixture,
    Source,
    Statistics,
    TotalVariability,
    select,
)
from ..data.memory import HELD_SHARE, available_memory
from ..estimator.symbols import AnyFamily
from ..exceptions import concerning
from ..hmm.base import BaseHMM
from ..io.tables import Table
from .families import chosen_emission, family_names
from .inputs import Inputs, Part
from .messages import UsageError, each, say
from .models import Family, inputs_for, load_model, part_channels, remember_reading, speaker_lookup

# Options that are settings under the same name, for the kinds of model that have them.
SETTINGS = ("tol", "n_init", "topology", "noise", "rotation", "lda", "whiten", "normalize_length")


def fit(options: argparse.Namespace) -> None:
    """Fit a model, or choose among several, and save it."""
    model = _blank_model(options)
    silent = model.verbose  # 0 as in scikit-learn, or False as in hmmlearn
    model = _configured(model, options)
    grid = {"n_components": options.k, "covariance_type": getattr(options, "covariance", None)}
    grid = {name: values for name, values in grid.items() if values and len(values) > 1}
    if grid and options.checkpoint:
        raise UsageError(
            "--checkpoint is for one model, not for a choice among several. Give one -k and one "
            "--covariance."
        )
    inputs = inputs_for(model, options.data, options)
    data, channels = gather(model, inputs)
    if grid:
        keywords = {"criterion": options.criterion, **channels, **grid}
        selection = select(model, *data, **keywords)
        model = selection.best_estimator_
    else:
        model.fit(*data, checkpoint=options.checkpoint, **channels)
    remember_reading(model, inputs)
    model.set_params(progress=None, verbose=silent).save(options.output)
    if grid:
        print(selection)
    if not options.quiet:
        columns = ", ".join(inputs.names[:8]) + ", ..." * (len(inputs.names) > 8)
        say(
            f"saved {options.output}: {type(model).__name__} on {model.n_features_in_} column(s)"
            f"{f' ({columns})' if columns else ''}, after {model.n_iter_} iteration(s)"
        )
        if isinstance(model, AnyFamily):
            for label, names in model._chosen_families().items():
                say(f"{label}: {names}")


def _blank_model(options: argparse.Namespace) -> Family:
    if options.kind == "fa":
        return FactorAnalysis()
    if options.kind == "plda":
        return PLDA()
    if options.kind == "ivector":
        return TotalVariability(load_model(options.ubm, GaussianMixture, "a GMM"))
    n_mix, is_mixture = getattr(options, "mixtures", None), options.kind == "gmm"
    gates = {"weight_covariates" if is_mixture else "transition_covariates": options.covariates}
    gates |= {} if is_mixture else {"start_covariates": options.start_covariates}
    is_conditional = any(gates.values()) or options.regressors
    emission = chosen_emission(options)
    if options.emission in (None, "gaussian") and not is_conditional:
        form = {"covariance_type": options.covariance[0]} if options.covariance else {}
        if is_mixture:
            return GaussianMixture().set_params(**form)
        return (GMMHMM(n_mix=n_mix) if n_mix else GaussianHMM()).set_params(**form)
    if n_mix:
        cause = "covariates" if is_conditional else f"--emission {family_names(options)[0]}"
        raise UsageError(f"--mixtures cannot be combined with {cause}. Remove it.")
    return (Mixture if is_mixture else HMM)(emission).set_params(**gates)


def _configured(model: Family, options: argparse.Namespace) -> Family:
    known = model.get_params()
    settings = {name: getattr(options, name, None) for name in SETTINGS} | {
        "n_components": options.k and options.k[0],
        "n_iter" if options.kind == "hmm" else "max_iter": options.max_iter,
        "random_state": options.seed,
        "progress": False if options.quiet else None,
        "verbose": options.verbose or None,
        "verbose_interval": 1 if options.verbose else None,
    }
    given = {name: v for name, v in settings.items() if v is not None and name in known}
    return model.set_params(**given | dict(options.set))


def gather(model: Family, inputs: Inputs) -> tuple[list[Any], dict[str, Any]]:
    """Return the arguments and keywords for `fit`. X is a `Source` if it is too large to hold."""
    if inputs.options.utt2spk and not isinstance(model, PLDA):
        raise UsageError("--utt2spk is for PLDA and verifiers.")
    speakers_of = speaker_lookup(inputs.options.utt2spk)

    def channels(part: Part) -> dict[str, np.ndarray]:
        if isinstance(model, PLDA):
            return {"labels": np.repeat(speakers_of(part.keys), part.lengths)}
        return {"lengths": part.lengths} if isinstance(model, BaseHMM | TotalVariability) else {}

    def batches(path: str) -> Iterator[Batch]:
        for part in inputs.read(path):
            keywords = part_channels(inputs, [part], path)
            yield Batch(_named(part.values, inputs), **channels(part), **keywords)

    parts: list[Part] = []
    room = HELD_SHARE * available_memory()
    for path in each(inputs.paths, inputs.options):
        for part in inputs.read(path):
            if parts and (width := part.values.shape[1]) != parts[0].values.shape[1]:
                raise ValueError(
                    f"{path!r} has {width} columns, but {inputs.paths[0]!r} has "
                    f"{parts[0].values.shape[1]}."
                )
            if isinstance(model, PLDA) and not _has_speakers(part, inputs):
                raise UsageError("PLDA needs speakers: give --speaker COLUMN or --utt2spk FILE.")
            parts.append(part)
            room -= part.values.nbytes
            if room < 0 and len(parts) > 1:
                if not inputs.options.quiet:
                    say("the data are too large to hold, so each iteration reads the files")
                return [Source(inputs.paths, batches)], {}
    values = [part.values for part in parts]
    X = values[0] if len(parts) == 1 else np.concatenate(values)
    found = list(map(channels, parts))
    others = (np.concatenate([own[name] for own in found]) for name in found[0])
    return [_named(X, inputs), *others], part_channels(inputs, parts)


def _has_speakers(part: Part, inputs: Inputs) -> bool:
    is_told = inputs.options.utt2spk or (inputs.options.sequence and part.is_keyed)
    return bool(is_told) or (part.lengths.max() > 1 and (part.is_keyed or len(inputs.paths) > 1))


def _named(values: np.ndarray, inputs: Inputs) -> Any:
    return Table(values, inputs.names) if len(inputs.names) == values.shape[1] else values


def accumulate(options: argparse.Namespace) -> None:
    """Save the statistics of some data."""
    model = load_model(options.model, ubm=options.ubm)
    paths = options.data[options.job or slice(None)]
    if not paths:
        raise UsageError(
            f"There are more jobs than the {len(options.data)} file(s). Use fewer jobs."
        )
    data, channels = gather(model, inputs_for(model, paths, options))
    model.accumulate(*data, **channels).save(options.output)


def update(options: argparse.Namespace) -> None:
    """Save the model that a sum of statistics gives, and print their log-likelihood."""
    model = load_model(options.model, ubm=options.ubm)
    seen: dict[float, str] = {}
    total: Any = 0
    for path in options.statistics:
        statistics = load_model(path, Statistics, "statistics from 'accumulate'")
        if twin := seen.get(log_likelihood := float(statistics.log_likelihood)):
            raise ValueError(
                f"{twin!r} and {path!r} are statistics of the same data, which would count "
                "double. Leave one out."
            )
        seen[log_likelihood] = path
        with concerning(repr(path)):
            total += statistics
    model.update(total).save(options.output)
    print(float(total.log_likelihood))
