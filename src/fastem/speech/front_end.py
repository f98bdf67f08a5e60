"""From an utterance, in whatever form it comes, to its frames."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..data import read_frames
from ..data.checks import check_integer
from ..exceptions import NoSpeechError, NoSpeechWarning, concerning, warn
from ..io import read_audio
from ..io.audio import check_rate, resample, standardised
from ..io.features import FRAMES_PER_SECOND, SILENT, WIDEBAND, cepstra, with_deltas
from ..storage.files import Storable
from .voicing import find_voice, near

Key = TypeVar("Key")
Audio = tuple[ArrayLike, int]
MARGIN = 120  # frames kept on each side of a voiced one, which cover any words that are missed
WORD = range(10, 201)  # lengths, in frames, of a single word, which the detector may miss
STEADY = 0.25  # the spread of log energy, about 1 dB; that of any spoken word is more
FEATURE_WIDTHS = range(3, 2049)  # a matrix of another width holds channels, or runs along time


@dataclass(frozen=True)
class Excerpt:
    """A named utterance whose audio is read only when it is needed."""

    name: str
    read: Callable[[], Audio]


# A path, features or samples, or samples with their rate.
Utterance: TypeAlias = (
    str | os.PathLike | np.ndarray | Sequence[float] | Audio | tuple[int, ArrayLike] | Excerpt
)


def listed(name: str, items: Any) -> list[Any]:
    """Return one utterance, or several, as a list."""
    if isinstance(items, dict):
        raise ValueError(f"{name} must be a list, not a dict; pass its values.")
    if not (items := [items] if _is_single(items) else list(items)):
        raise ValueError(f"{name} is empty.")
    return items


def _is_single(item: Any) -> bool:
    if isinstance(item, str | bytes) or not isinstance(item, Iterable) or _as_audio(item):
        return True
    if isinstance(item, list | tuple):
        return bool(item) and _is_number(item[0])
    array = np.asarray(item)
    return array.ndim in (1, 2) and array.dtype.kind in "iuf"


def _is_number(value: object) -> bool:
    return isinstance(
        value[()] if isinstance(value, np.ndarray) else value, int | float | np.number
    )


def _as_audio(item: Any) -> Audio | None:
    """Return a pair of samples and a rate in that order; SciPy reads them in the other."""
    if isinstance(item, list | tuple) and len(item) == 2 and sum(map(_is_number, item)) == 1:
        samples, rate = sorted(item, key=_is_number)
        return samples, rate
    return None


class FrontEnd(Storable):
    """The features that a verifier was trained on.

    Attributes
    ----------
    sample_rate : int or None
        The rate that audio is analysed at. None if the training data were features.
    given_rate : int or None
        The rate of samples that come without one, if the user stated it.
    """

    _other_arrays = 'For embeddings, use method="plda".'

    def __init__(self, sample_rate: int | None, given_rate: int | None, n_coefficients: int):
        self.sample_rate, self.given_rate = sample_rate, given_rate
        self.n_coefficients = n_coefficients

    @classmethod
    @serial_blas
    def learn(
        cls, utterances: list[Utterance], given_rate: int | None, n_coefficients: int
    ) -> tuple["FrontEnd", dict[int, np.ndarray]]:
        """Return the front end for the lowest rate among the utterances, and their frames."""
        check_integer("n_coefficients", n_coefficients, 1)
        given_rate = None if given_rate is None else check_rate(given_rate)
        front_end, frames, n_stale = cls(None, given_rate, n_coefficients), {}, 0
        for index, item in enumerate(utterances):
            with _unless_speechless(_name("utterances", index, item)):
                if audio := front_end._audio(item):
                    rate = min(audio[1], front_end.sample_rate or given_rate or WIDEBAND, WIDEBAND)
                    if rate != front_end.sample_rate:
                        front_end.sample_rate, n_stale = rate, index
                frames[index] = front_end._frames(audio or item)
        stale = {index: utterances[index] for index in frames if index < n_stale}
        fresh = {index: frames[index] for index in frames if index >= n_stale}
        return front_end, front_end.heard("utterances", stale) | fresh

    @serial_blas
    def heard(self, name: str, utterances: dict[Key, Utterance]) -> dict[Key, np.ndarray]:
        """Return the frames, (T, D), of the utterances that hold speech, and warn of the others."""
        found = {}
        for key, item in utterances.items():
            with _unless_speechless(_name(name, key, item)):
                found[key] = self._frames(item)
        return found

    @serial_blas
    def frames(
        self, name: str, utterances: list[Utterance], keep_pauses: bool = False
    ) -> list[np.ndarray]:
        """Return each utterance's frames, (T, D). An error names the utterance."""
        found = []
        for index, item in enumerate(utterances):
            with concerning(_name(name, index, item)):
                found.append(self._frames(item, keep_pauses))
        return found

    def cepstra(self, samples: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the MFCCs of `standardised` samples, with the resampled audio and its rate."""
        if self.sample_rate is None:
            raise ValueError(
                "this verifier was trained on features, so it cannot take audio. "
                "Pass the same kind of features."
            )
        if rate < self.sample_rate:
            raise ValueError(
                f"audio at {rate} Hz lacks frequencies that this verifier, of {self.sample_rate} "
                f"Hz, relies on. Train one with sample_rate={rate}."
            )
        samples = resample(samples, rate, self.sample_rate)
        return cepstra(samples, self.sample_rate, self.n_coefficients), samples, self.sample_rate

    def _audio(self, item: Any) -> Audio | None:
        if isinstance(item, Excerpt):
            return item.read()
        if isinstance(item, str | os.PathLike):
            return read_audio(item)
        if audio := _as_audio(item):
            return audio[0], check_rate(audio[1])
        if not (shape := np.shape(item)):
            raise ValueError(
                f"expected a path, (samples, sample_rate) or features, not {type(item).__name__}."
            )
        if len(shape) == 2 and shape[1] in FEATURE_WIDTHS:
            return None
        if self.given_rate is None or len(shape) != 1:  # rows could be channels or utterances
            raise ValueError(
                f"an array of shape {shape} is taken for samples, whose rate is needed: pass "
                f"(samples, sample_rate). {self._other_arrays}"
            )
        return item, self.given_rate

    def _frames(self, item: Any, keep_pauses: bool = False) -> np.ndarray:
        if (audio := self._audio(item)) is None:
            frames = read_frames(item)
            frames.require_complete("A verifier")
            return frames.X
        samples, rate = audio
        static, samples, rate = self.cepstra(standardised(samples), rate)
        features = with_deltas(static, 1)
        # The deltas of five frames reach into digital silence, and are huge there.
        is_sound = ~near(features[:, 0] <= SILENT, 2)
        if not is_sound.any():
            raise NoSpeechError("the audio is empty or silent.")
        is_used, has_speech = is_sound, _is_word(features[is_sound, 0])
        if not has_speech:
            is_voiced = find_voice(samples, rate, len(features))
            is_speech = is_sound & near(is_voiced, MARGIN)
            if has_speech := is_speech.any():
                is_used = is_speech
        if not keep_pauses:
            _require_speech(is_used.sum(), has_speech)
        used, width = features if is_used.all() else features[is_used], self.n_coefficients
        kept = features if keep_pauses else used
        kept[:, :width] -= used[:, :width].mean(axis=0, dtype=np.float64).astype(np.float32)
        return kept


def _is_word(energies: np.ndarray) -> bool:
    """Return whether a sound is short and varies in loudness, so that it is taken as it is."""
    return len(energies) in WORD and bool(energies.std() >= STEADY)


def _require_speech(n_frames: int, is_found: bool) -> None:
    """Refuse a click or a steady sound, whose normalised features could match any speaker."""
    if n_frames < WORD.start:
        raise NoSpeechError(f"the audio has under {WORD.start / FRAMES_PER_SECOND} s of sound.")
    if not is_found:
        raise NoSpeechError("no speech is found in the audio.")


@contextlib.contextmanager
def _unless_speechless(name: str) -> Iterator[None]:
    with concerning(name):
        try:
            yield
        except NoSpeechError as error:
            warn(f"{error} It is left out.", NoSpeechWarning)


def _name(name: str, key: object, item: Any) -> str:
    if isinstance(item, Excerpt):
        return repr(item.name)
    return repr(os.fspath(item)) if isinstance(item, str | os.PathLike) else f"{name}[{key!r}]"
