"""Reading the utterances, transcripts and speakers that are passed to a method."""

from collections.abc import Iterable, Iterator, Sequence, ValuesView
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...aliases import Lazy
from ...data.checks import as_names
from ...data.source import Source, is_dask
from ..front_end import Utterance, listed

Transcript = str | Sequence[str]


class Series(Protocol):
    """A column of a data frame."""

    def to_list(self) -> list[Any]: ...


# Not `Iterable`, which one utterance's array is too.
Utterances: TypeAlias = (
    Sequence[Utterance] | Iterator[Utterance] | ValuesView[Utterance] | Series | Source | Lazy
)


class Given(NamedTuple):
    """The first two arguments of a method.

    Attributes
    ----------
    utterances : list, Source or Dask collection
    transcripts : list or None
    is_one : bool
        Whether a single utterance was passed instead of a list, so that one result is returned.
    """

    utterances: Any
    transcripts: Any
    is_one: bool

    @classmethod
    def audio(cls, utterances: Any) -> "Given":
        """Read utterances that have no transcripts."""
        if isinstance(utterances, Source) or is_dask(utterances):
            return cls(utterances, None, False)
        items = listed("utterances", utterances)
        return cls(items, None, items[0] is utterances)

    @classmethod
    def pairs(cls, utterances: Any, transcripts: Transcript | Iterable[Transcript]) -> "Given":
        """Read utterances and their transcripts."""
        given = cls.audio(utterances)
        if given.is_one:
            return given._replace(transcripts=[transcripts])
        if isinstance(transcripts, str | dict) or not isinstance(transcripts, Iterable):
            raise ValueError("transcripts must be a list, with an entry for each utterance.")
        given = given._replace(transcripts=list(transcripts))
        if given.is_in_memory:
            require_pairs(len(given.utterances), len(given.transcripts))
        elif not given.transcripts:
            raise ValueError("transcripts is empty. Give one transcript for each utterance.")
        return given

    @property
    def is_in_memory(self) -> bool:
        """Whether the utterances are a list, and so may be audio."""
        return isinstance(self.utterances, list)


def require_pairs(n_utterances: int, n_transcripts: int) -> None:
    """Raise a ValueError unless the numbers are equal."""
    if n_utterances != n_transcripts:
        raise ValueError(
            f"There are {n_utterances} utterances, but {n_transcripts} transcripts. Give one "
            "transcript for each utterance."
        )


def speaker_names(speakers: ArrayLike, n_utterances: int) -> np.ndarray:
    """Return each utterance's speaker, as text."""
    names = np.atleast_1d(as_names(speakers))
    if names.shape != (n_utterances,):
        raise ValueError(
            f"There are {n_utterances} utterances, but {names.size} speakers. Give the speaker of "
            "each utterance."
        )
    return names.astype(str)
