"""The commands `fit aligner`, `align` and `decode`."""

import argparse
import contextlib
import warnings
from collections.abc import Callable

from ..data.warnings import listing
from ..extras import import_extra
from ..io.audio import check_rate
from ..io.features import WIDEBAND
from ..speech import AcousticModel, Alignment, word_error_rate
from ..speech.acoustic.lexicon import plain_words
from . import timings
from .messages import say
from .models import load_model
from .transcribed import Transcribed

BATCH = 200  # utterances, which is enough to keep the threads busy


def fit(options: argparse.Namespace) -> None:
    """Train an acoustic model, and save it."""
    model = AcousticModel(
        options.lexicon and str(options.lexicon),
        options.criterion,
        n_gaussians=options.k,
        allow_unknown=options.allow_unknown,
        sample_rate=options.sample_rate,
        random_state=options.seed,
        progress=False if options.quiet else None,
    ).set_params(**dict(options.set))
    model._check_settings()
    corpus = Transcribed(options, needs_text=True)
    _list_unknown(model, corpus)
    model.sample_rate = model.sample_rate or _lowest_rate(corpus)
    frames = corpus.frames(list(corpus.entries), model.features)
    keys = list(frames)
    texts, speakers = [corpus.texts[k] for k in keys], [corpus.entries[k].speaker for k in keys]
    warnings.filterwarnings("ignore", "Skipping the utterances")  # they are named below
    model.fit(list(frames.values()), texts, speakers, checkpoint=options.checkpoint)
    for index, flaw in model.skipped_.items():
        corpus.skip(keys[index], f"it is {flaw}.")
    model.set_params(progress=None).save(options.output)
    _conclude(f"saved {options.output}: {len(model.weights_)} Gaussians from", corpus)


def align(options: argparse.Namespace) -> None:
    """Write the times of the transcripts' words."""
    model, corpus = _model(options), Transcribed(options, needs_text=True)
    model.set_params(allow_unknown=model.allow_unknown or options.allow_unknown)
    _list_unknown(model, corpus)
    warnings.filterwarnings("ignore", "The transcript")  # each is named by its key

    def search(keys: list[str], frames: list, speakers: list[str]) -> list[Alignment]:
        return model.align(frames, [corpus.texts[key] for key in keys], speakers)

    timings.write(options, corpus, _search_all(model, corpus, search), as_text=False)
    _conclude("aligned", corpus)


def decode(options: argparse.Namespace) -> None:
    """Write the words that are recognised, and report the errors if there are transcripts."""
    model, corpus = _model(options), Transcribed(options, needs_text=False)

    def search(keys: list[str], frames: list, speakers: list[str]) -> list[Alignment]:
        return model.decode(frames, options.lm, speakers, **dict(options.set))

    found = _search_all(model, corpus, search)
    timings.write(options, corpus, found, as_text=True)
    _conclude("decoded", corpus)
    keys = [key for key in found if key in corpus.texts]
    said = [plain_words(corpus.texts[key]) for key in keys]
    heard = [plain_words(found[key].text) for key in keys]
    if any(said) and not options.quiet:
        errors = word_error_rate(said, heard)
        say(
            f"word error rate {errors.rate:.2%} of {errors.n_words} words: {errors.substitutions} "
            f"substituted, {errors.deletions} deleted and {errors.insertions} inserted"
        )


def _model(options: argparse.Namespace) -> AcousticModel:
    model = load_model(options.model, AcousticModel, "an acoustic model, from 'fit aligner'")
    if model._front_end.sample_rate is None:
        raise ValueError(
            f"{options.model!r} was trained on features, so it cannot take audio. Train a model "
            "with 'fit aligner'."
        )
    return model.with_words(options.lexicon) if options.lexicon else model


def _search_all(
    model: AcousticModel, corpus: Transcribed, search: Callable[..., list[Alignment]]
) -> timings.Found:
    timings.check_targets(corpus.options, corpus)
    found = {}
    for batch in corpus.by_speaker(BATCH):
        if not (frames := corpus.frames(batch, model.features)):
            continue
        keys, speakers = list(frames), [corpus.entries[key].speaker for key in frames]
        for key, result in zip(keys, search(keys, list(frames.values()), speakers), strict=True):
            if not result.phones:
                corpus.skip(key, f"{result.problem}.")
                continue
            if result.problem:
                say(f"warning: in {key}, {result.problem}.")
            found[key] = result
    return found


def _list_unknown(model: AcousticModel, corpus: Transcribed) -> None:
    if not (unknown := model.unknown_words(corpus.texts.values())):
        return
    finding = f"lexicon lacks {len(unknown)} of the transcripts' words: {listing(unknown, 100)}"
    if not model.allow_unknown:
        raise ValueError(f"The {finding}. Add them, or give --allow-unknown.")
    if not corpus.options.quiet:
        say(f"the {finding}.")


def _lowest_rate(corpus: Transcribed) -> int:
    soundfile, rates = import_extra("soundfile", "speech"), [WIDEBAND]
    for file in {entry.file for entry in corpus.entries.values()}:
        with contextlib.suppress(soundfile.LibsndfileError, ValueError):  # reading it will say why
            rates += [check_rate(soundfile.info(file).samplerate)] if file else []
    return min(rates)


def _conclude(deed: str, corpus: Transcribed) -> None:
    if not corpus.options.quiet:
        rest = f", and skipped {corpus.n_skipped}" if corpus.n_skipped else ""
        say(f"{deed} {len(corpus.entries)} utterance{'s' * (len(corpus.entries) != 1)}{rest}")
