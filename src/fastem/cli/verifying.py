"""The commands `fit verifier`, `calibrate` and `verify`."""

import argparse
import sys
from collections.abc import Callable

import numpy as np

from .. import io
from ..data import Data
from ..speech import Calibration, Verifier, equal_error_rate, min_dcf, score_trials
from ..subspace import PLDA
from .messages import UsageError, say
from .models import load_model, speaker_lookup
from .outputs import Results, write_results
from .paths import file_format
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
    if model.method != "gmm-ubm" and not (options.utt2spk or options.sequence):
        raise UsageError(f"--method {model.method} needs --utt2spk FILE or --speaker COLUMN.")
    utterances = read_utterances(options.data, options, model)
    speakers = speaker_lookup(options.utt2spk)(list(utterances))
    cohort = _singly(model, read_utterances(options.cohort, options, model))
    if model.method == "plda":
        sizes = [len(np.atleast_2d(stack)) for stack in utterances.values()]
        speakers = np.repeat(speakers, sizes).tolist()
    model.fit(_singly(model, utterances), None if model.method == "gmm-ubm" else speakers)
    model.set_cohort(cohort or None).set_params(progress=None).save(options.output)
    if not options.quiet:
        say(f"saved {options.output}: a verifier ({model.method}) from {len(speakers)} utterances")


def _singly(model: Verifier, utterances: dict[str, Data]) -> list[Data]:
    """Return the utterances, with any stacks of embeddings taken apart."""
    if model.method != "plda":
        return list(utterances.values())
    return [row for stack in utterances.values() for row in np.atleast_2d(stack)]


def verify(options: argparse.Namespace) -> None:
    """Write the score of each trial, and report the errors if the trials have labels."""
    model = load_model(options.model, PLDA | Verifier, "a PLDA or a verifier")
    enrol, test, trials = _read_sides(model, options)
    counts = options.num_utts and dict(io.read_archive(options.num_utts))
    scores = score_trials(model, enrol, test, trials, counts)
    if file_format(options.output) in ("table", "npy"):
        keys = (np.array(side, object) for side in (trials.enrol_keys, trials.test_keys))
        texts = dict(zip(["enrol", "test"], map(np.take, keys, trials.pairs.T), strict=True))
        write_results(options.output, [Results({"score": scores}, texts)])
    else:
        io.write_scores(sys.stdout if options.output == "-" else options.output, trials, scores)
    labels = trials.is_target
    if labels is not None and 0 < labels.sum() < len(labels) and not options.quiet:
        say(
            f"EER {equal_error_rate(scores, labels):.2%}, minDCF {min_dcf(scores, labels):.4f} "
            f"at a prior of 0.01, over {len(labels)} trials with {labels.sum()} targets"
        )


def calibrate(options: argparse.Namespace) -> None:
    """Save a verifier whose scores are log-likelihood ratios."""
    model = load_model(options.model, Verifier, "a verifier, from 'fit verifier'")
    enrol, test, trials = _read_sides(model, options)
    if trials.is_target is None:
        raise ValueError(f"{options.trials!r} does not say which trials are targets.")
    model.calibration_ = None
    scores = score_trials(model, enrol, test, trials)
    model.calibration_ = Calibration.from_scores(scores, trials.is_target)
    model.save(options.output)


def _read_sides(
    model: PLDA | Verifier, options: argparse.Namespace
) -> tuple[dict, dict, io.Trials]:
    """Return the enrolments, the tests, and the trials: by default, every pair."""
    trials = options.trials and io.read_trials(options.trials)
    enrol = read_utterances(options.enrol, options, model)
    test = read_utterances(options.test, options, model) if options.test else enrol
    if options.spk2utt or options.utt2spk:
        enrol = _by_speaker(enrol, model, options)
    if not trials:
        pairs = np.indices((len(enrol), len(test))).reshape(2, -1).T
        trials = io.Trials(list(enrol), list(test), pairs)
    return enrol, test, trials


def _by_speaker(
    utterances: dict[str, Data], model: PLDA | Verifier, options: argparse.Namespace
) -> dict[str, Data]:
    groups: dict[str, list[str]] = {}
    if options.spk2utt:
        groups = io.read_spk2utt(options.spk2utt)
    else:
        for key, speaker in io.read_utt2spk(options.utt2spk).items():
            groups.setdefault(speaker, []).append(key)
    if lost := [key for keys in groups.values() for key in keys if key not in utterances]:
        raise ValueError(f"{lost[0]!r} is listed for a speaker, but is not in the --enrol files.")
    join: Callable[[list[Data]], Data] = np.vstack if takes_vectors(model) else list
    return {speaker: join([utterances[key] for key in keys]) for speaker, keys in groups.items()}
