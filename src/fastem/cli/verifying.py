"""The commands `fit verifier`, `calibrate` and `verify`."""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import io
from ..speech import Calibration, Verifier, equal_error_rate, min_dcf, score_trials
from ..speech.scoring import pick
from ..subspace import PLDA
from .messages import UsageError, say
from .models import load_model, speaker_lookup
from .outputs import Results, write_results
from .paths import file_format
from .recordings import listed_speakers
from .utterances import read_utterances, takes_vectors


def fit(options: argparse.Namespace) -> None:
    """Train a verifier, and save it."""
    model = Verifier(
        options.method,
        n_components=options.k,
        rank=options.rank,
        sample_rate=options.sample_rate,
        random_state=options.seed,
        progress=False if options.quiet else None,
    ).set_params(**dict(options.set))
    listed = {} if options.utt2spk else listed_speakers(options.data)
    if model.method != "gmm-ubm" and not (options.utt2spk or options.sequence or listed):
        raise UsageError(f"--method {model.method} needs --utt2spk FILE or --speaker COLUMN.")
    utterances = read_utterances(options.data, options, model)
    speakers = speaker_lookup(options.utt2spk)(list(utterances))
    if listed and model.method != "gmm-ubm":
        if lost := [key for key in utterances if key not in listed]:
            raise UsageError(f"No data directory gives the speaker of {lost[0]!r}; use --utt2spk.")
        speakers = [listed[key] for key in utterances]
    cohort = read_utterances(options.cohort, options, model)
    if model.method == "plda":
        sizes = [len(np.atleast_2d(stack)) for stack in utterances.values()]
        speakers = np.repeat(speakers, sizes).tolist()
    model.fit(_singly(model, utterances), None if model.method == "gmm-ubm" else speakers)
    if cohort:
        if not (cohort := _heard(model, cohort)):
            raise ValueError("No utterance of the cohort holds speech.")
        model.set_cohort(_singly(model, cohort))
    model.set_params(progress=None).save(options.output)
    if not options.quiet:
        given = f"{len(speakers)} utterances were given"
        say(f"saved {options.output}: a verifier ({model.method}); {given}")


def _singly(model: Verifier, utterances: dict[str, Any]) -> list[Any]:
    """Return the utterances, with any stacks of embeddings taken apart."""
    if model.method != "plda":
        return list(utterances.values())
    return [row for stack in utterances.values() for row in np.atleast_2d(stack)]


def verify(options: argparse.Namespace) -> None:
    """Write the score of each trial, and report the errors if the trials have labels."""
    model = load_model(options.model, PLDA | Verifier, "a PLDA or a verifier")
    counts = options.num_utts and dict(io.read_archive(options.num_utts))
    trials, scores = _score(model, options, counts)
    if file_format(options.output) in ("table", "npy"):
        keys = (np.array(side, object) for side in (trials.enrol_keys, trials.test_keys))
        texts = dict(zip(["enrol", "test"], map(np.take, keys, trials.pairs.T), strict=True))
        write_results(options.output, [Results({"score": scores}, texts)])
    else:
        io.write_scores(sys.stdout if options.output == "-" else options.output, trials, scores)
    is_scored = ~np.isnan(scores)
    scores, labels = scores[is_scored], _some(trials, is_scored).is_target
    if labels is not None and 0 < labels.sum() < len(labels) and not options.quiet:
        say(
            f"EER {equal_error_rate(scores, labels):.2%}, minDCF {min_dcf(scores, labels):.4f} "
            f"at a prior of 0.01, over {len(labels)} trials with {labels.sum()} targets"
        )


def calibrate(options: argparse.Namespace) -> None:
    """Save a verifier whose scores are log-likelihood ratios."""
    model = load_model(options.model, Verifier, "a verifier, from 'fit verifier'")
    model.calibration_ = None
    trials, scores = _score(model, options)
    if trials.is_target is None:
        raise ValueError(
            f"{options.trials!r} does not say which trials are targets. End each line with "
            "'target' or 'nontarget'."
        )
    is_scored = ~np.isnan(scores)
    model.calibration_ = Calibration.from_scores(scores[is_scored], trials.is_target[is_scored])
    model.save(options.output)


def _score(
    model: PLDA | Verifier, options: argparse.Namespace, counts: dict | None = None
) -> tuple[io.Trials, np.ndarray]:
    """Return the trials, by default every pair, and their scores: NaN if a side has no speech."""
    trials = options.trials and io.read_trials(options.trials)
    enrol = read_utterances(options.enrol, options, model)
    test = read_utterances(options.test, options, model) if options.test else enrol
    groups = _enrolments(enrol, options)
    if not trials:
        pairs = np.indices((len(groups), len(test))).reshape(2, -1).T
        trials = io.Trials(list(groups), list(test), pairs)
    groups = _by_speaker(listed_speakers(options.enrol)) | groups
    enrol_keys = {key for own in pick("enrol", groups, trials.enrol_keys) for key in own}
    pick("test", test, trials.test_keys)
    if test is enrol:
        enrol = test = _heard(model, enrol, enrol_keys.union(trials.test_keys))
    else:
        enrol, test = _heard(model, enrol, enrol_keys), _heard(model, test, set(trials.test_keys))

    join: Callable[[list[Any]], Any] = np.vstack if takes_vectors(model) else list
    voices = {
        name: own[0] if len(own) == 1 else join(own)
        for name in trials.enrol_keys
        if (own := [enrol[key] for key in groups[name] if key in enrol])
    }
    has_voice = np.array([name in voices for name in trials.enrol_keys])
    has_test = np.array([key in test for key in trials.test_keys])
    is_scored = has_voice[trials.pairs[:, 0]] & has_test[trials.pairs[:, 1]]
    if not is_scored.any():
        raise ValueError("No trial has speech on both sides.")
    scores = np.full(len(is_scored), np.nan)
    scores[is_scored] = score_trials(model, voices, test, _some(trials, is_scored), counts)
    if not is_scored.all():
        say(f"warning: {np.sum(~is_scored)} of {len(scores)} trials lack speech and have no score")
    return trials, scores


def _heard(
    model: PLDA | Verifier, utterances: dict[str, Any], keys: set[str] | None = None
) -> dict[str, Any]:
    """Return the embeddings or features of the utterances with these keys that hold speech."""
    if isinstance(model, PLDA) or takes_vectors(model):
        return utterances
    return model.speech_features({k: v for k, v in utterances.items() if not keys or k in keys})


def _some(trials: io.Trials, is_kept: np.ndarray) -> io.Trials:
    """Return some of the trials, with only the keys that they use."""
    if is_kept.all():
        return trials
    keys, columns = [], []
    for names, column in zip(trials[:2], trials.pairs[is_kept].T, strict=True):
        used, renumbered = np.unique(column, return_inverse=True)
        keys.append(np.take(names, used).tolist())
        columns.append(renumbered)
    labels = None if trials.is_target is None else trials.is_target[is_kept]
    return io.Trials(keys[0], keys[1], np.column_stack(columns), labels)


def _enrolments(utterances: dict[str, Any], options: argparse.Namespace) -> dict[str, list[str]]:
    """Return the keys of the utterances that each enrolment is made of."""
    if options.spk2utt:
        groups = io.read_spk2utt(options.spk2utt)
    elif options.utt2spk:
        groups = _by_speaker(io.read_utt2spk(options.utt2spk))
    else:
        return {key: [key] for key in utterances}
    if lost := [key for keys in groups.values() for key in keys if key not in utterances]:
        raise ValueError(f"{lost[0]!r} is listed for a speaker, but is not in the --enrol files.")
    return groups


def _by_speaker(utt2spk: dict[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, speaker in utt2spk.items():
        groups.setdefault(speaker, []).append(key)
    return groups
