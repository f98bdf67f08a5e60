"""The public acoustic model."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from ...aliases import DataOrSource
from ...data.checks import (
    Seed,
    check_array,
    check_choice,
    check_integer,
    check_number,
    check_positive,
    check_threads,
    check_whole,
    require_all,
)
from ...data.streams import stream_sequences
from ...data.warnings import listing
from ...em.loop import Callback
from ...em.statistics import Statistics
from ...emissions import Gaussian
from ...estimator.attributes import FLOOR, Attribute, optional
from ...estimator.base import ABSENT
from ...estimator.em import EMEstimator, Limits
from ...estimator.fit import fit
from ...exceptions import NoSpeechError, not_fitted, warn
from ...io.arpa import Bigram, read_arpa
from ...io.audio import check_rate
from ...io.features import WIDEBAND
from ...io.text import FilePath
from ...start.plan import Plan
from ..front_end import FrontEnd, Utterance
from . import alignment
from .arguments import Given, Transcript, Utterances, require_pairs, speaker_names
from .corpus import LONGEST_TRAINING, Corpus, usable
from .front_end import N_COEFFICIENTS, SOUNDLESS, PhoneFrontEnd
from .grammars import bigram_network, default_beam, word_loop
from .growth import Growing, default_size, first_stage, flat_start
from .lexicon import PAUSE, UNKNOWN, Entries, Lexicon, read_entries, whole_words
from .model import PhoneModel
from .networks import Network
from .results import Alignment, best_paths, no_alignment

PHONE_STATES, WORD_STATES = 3, 8
# In decoding, a frame's information is scaled to this many nats. It gave the fewest word errors on
# held-out training speakers of AN4.
FRAME_EVIDENCE = 0.7


def _copied(name: str) -> Attribute:
    return Attribute(f"{name}_", lambda model: getattr(model, name).copy())


def _answer(given: Given, results: dict[int, Alignment]) -> Alignment | list[Alignment]:
    """Return a result for each utterance that was given. The silent ones get an empty one."""
    n = len(given.utterances) if given.is_in_memory else len(results)
    whole = [results.get(i) or no_alignment(0.0, f"the audio is {SOUNDLESS}") for i in range(n)]
    return whole[0] if given.is_one else whole


class AcousticModel(EMEstimator[PhoneModel]):
    """HMMs of phones or words, for forced alignment and speech recognition.

    An *utterance* is the path of an audio file, a tuple ``(samples, sample_rate)``, or features of
    shape (n_frames, n_features) at 100 frames a second. A *transcript* is a string, or a list of
    words.

    Parameters
    ----------
    lexicon : path or dict, optional
        The pronunciations of each word: a file that `fastem.io.read_lexicon` reads, or a dict such
        as ``{"to": [["T", "UW"]]}``. By default, each word of the transcripts gets its own HMM.
    criterion : {"ml", "mmi"}, default="ml"
        "ml" trains by maximum likelihood. "mmi" then goes on by maximum mutual information, which
        takes longer and makes fewer recognition errors.
    n_states : int, optional
        The number of states in each left-to-right HMM. By default 3 for a phone, and 8 for a word.
    n_gaussians : int, optional
        The approximate number of Gaussians in the whole model. By default four times the square
        root of the number of frames, and at most one for each second of speech.
    n_iter : int, default=30
        The number of Baum-Welch iterations. All are run: there is no test of convergence.
    n_mmi_iter : int, default=8
        The number of further iterations if `criterion` is "mmi".
    allow_unknown : bool, default=False
        If True, a word that is not in the lexicon is matched by a general model of speech. If
        False, it raises an error.
    sample_rate : int, optional
        The highest rate at which to analyse audio. Audio is analysed at the lowest rate in the
        training data, and at most at 16 kHz. If this is set, a 1-D array is taken as samples at
        this rate, and features are assumed to come from the `features` method.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the subsamples of the early iterations, and the directions in which Gaussians split.
    n_threads, progress
        As for `GaussianMixture`.

    Attributes
    ----------
    phones_ : list of str
        The first two are "sil", a pause, and "spn", unknown speech, which has no Gaussians.
    sizes_ : ndarray of shape (n_phones, n_states)
        The number of Gaussians in each state.
    self_loops_ : ndarray of shape (n_phones, n_states)
        The probability of staying in each state for another frame.
    occupancies_ : ndarray of shape (n_phones, n_states)
        The expected number of training frames in each state.
    weights_ : ndarray of shape (n_gaussians,)
        The mixture weights, which sum to 1 in each state. Gaussians are ordered by phone and state.
    means_, covariances_ : ndarray of shape (n_gaussians, n_features)
        The means and the variances of the Gaussians.
    variance_floor_ : ndarray of shape (n_features,)
        The smallest variance allowed for each feature.
    skipped_ : dict
        Maps the index of each utterance that `fit` left out to the reason.
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood at each iteration, followed by the MMI objective. The early values are
        estimated from subsamples.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition. Proceedings of the IEEE.

    Woodland and Povey (2002). Large scale discriminative training of hidden Markov models for
    speech recognition. Computer Speech and Language.

    Examples
    --------
    Made-up features stand in for recordings here. Each sound lasts 0.2 s.

    >>> rng, means = np.random.default_rng(0), {"": 0, "ah": 5, "oh": -5}
    >>> def say(text):
    ...     sounds = [means[word] for word in ["", *text.split(), ""]]
    ...     return rng.normal(np.repeat(sounds, 20), 1, (3, 20 * len(sounds))).T
    >>> texts = ["ah", "oh", "ah oh", "oh ah"] * 5
    >>> model = fastem.speech.AcousticModel({"ah": [["AA"]], "oh": [["OW"]]})
    >>> model = model.fit([say(text) for text in texts], texts)
    >>> model.align(say("oh ah"), "oh ah").words
    [Interval(start=0.2, end=0.4, text='oh'), Interval(start=0.4, end=0.6, text='ah')]
    >>> model.decode(say("ah oh")).text
    'ah oh'
    """

    _attributes = (
        *map(_copied, ["sizes", "self_loops", "occupancies", "weights"]),
        Attribute("means_", lambda model: model.emission.means.copy()),
        Attribute("covariances_", lambda model: model.emission.covariances.copy()),
        optional("phones_", lambda model: list(model.lexicon.phones)),
        optional("_lexicon", lambda model: model.lexicon),
        FLOOR,
    )
    n_init, accelerate = 1, False
    _has_fixed_schedule = True  # so no test of convergence is made

    lexicon: str | Entries | None
    criterion: Literal["ml", "mmi"]
    n_states: int | None
    n_gaussians: int | None
    n_iter: int
    n_mmi_iter: int
    allow_unknown: bool
    sample_rate: int | None
    sizes_: np.ndarray
    self_loops_: np.ndarray
    occupancies_: np.ndarray
    weights_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray
    variance_floor_: np.ndarray
    phones_: list[str]
    skipped_: dict[int, str]
    _lexicon: Lexicon
    _front_end: FrontEnd
    _removes_means: bool

    def __init__(
        self,
        lexicon: FilePath | Entries | None = None,
        criterion: Literal["ml", "mmi"] = "ml",
        *,
        n_states: int | None = None,
        n_gaussians: int | None = None,
        n_iter: int = 30,
        n_mmi_iter: int = 8,
        allow_unknown: bool = False,
        sample_rate: int | None = None,
        random_state: Seed = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        lexicon = os.fspath(lexicon) if isinstance(lexicon, os.PathLike) else lexicon
        self._keep_settings(locals())

    # Training.

    def fit(
        self,
        utterances: DataOrSource,
        transcripts: Iterable[Transcript],
        speakers: ArrayLike | None = None,
        *,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Train the model from utterances and their transcripts. No times are needed.

        An utterance is skipped, with a warning, if it is silent, has no words, is too short for its
        words, or is longer than two minutes.

        Parameters
        ----------
        utterances : list of utterances, fastem.Source or Dask collection
            The speech. A `Source` or a Dask collection must hold features, not audio.
        transcripts : list of transcripts
            The words of each utterance.
        speakers : array-like of shape (n_utterances,), optional
            The speaker of each utterance. Each speaker's mean is subtracted from the features. By
            default each utterance's own mean is subtracted, if the model is for audio.
        callback, checkpoint
            As for `GaussianMixture.fit`.

        Returns
        -------
        self : AcousticModel
            The fitted model.
        """
        self._check_settings()
        given = Given.pairs(utterances, transcripts)
        entries = whole_words(given.transcripts) if self.lexicon is None else self.lexicon
        twin = self._view(vars(self) | {"_lexicon": Lexicon(read_entries(entries))})
        words = twin._numbered(given.transcripts)[1]
        front_end, heard = self._given_front_end(), None
        if given.is_in_memory:
            learnt, heard = PhoneFrontEnd.learn(given.utterances, self.sample_rate, N_COEFFICIENTS)
            front_end = learnt if learnt.sample_rate else front_end
        removes_means = speakers is not None or front_end.sample_rate is not None
        twin._publish({"_front_end": front_end, "_removes_means": removes_means})
        data, indices = twin._corpus(given, words, speakers, heard)
        data, flaws = usable(data, indices, twin._lexicon, self._n_states(), LONGEST_TRAINING)
        silent = dict.fromkeys(set(range(len(words))) - set(indices), SOUNDLESS)
        skipped = dict(sorted((silent | flaws).items()))
        fit(twin, data, callback, checkpoint)
        return self._publish(vars(twin) | {"statistics_": ABSENT, "skipped_": skipped})

    def _check_settings(self) -> None:
        check_choice("criterion", self.criterion, ("ml", "mmi"))
        for name in ("n_states", "n_gaussians"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        check_integer("n_iter", self.n_iter, 1)
        check_integer("n_mmi_iter", self.n_mmi_iter, 1)
        check_threads(self.n_threads)

    def _n_states(self) -> int:
        return self.n_states or (WORD_STATES if self.lexicon is None else PHONE_STATES)

    def _n_mmi_iter(self) -> int:
        return self.n_mmi_iter if self.criterion == "mmi" else 0

    def _limits(self, data: Corpus) -> Limits:
        return Limits(self.n_iter + self._n_mmi_iter(), 0.0, 0)

    def _given_start(self) -> dict[str, Any]:
        return {"lexicon": self._lexicon, "n_iter": self.n_iter}  # n_iter sets the growth schedule

    def _plan(self, data: Corpus, is_online: bool = False) -> Plan:
        def start(rng: np.random.Generator) -> Growing:
            flat = flat_start(self._lexicon, self._n_states(), data)
            size = self.n_gaussians or default_size(data.total_weight)
            return first_stage(
                flat, size, self.n_iter, int(rng.integers(2**62)), self._n_mmi_iter()
            )

        def finish(model: PhoneModel, converged: bool) -> PhoneModel:
            return model if type(model) is PhoneModel else model.as_stage(PhoneModel)

        return Plan(data, start, finish=finish)

    def accumulate(
        self,
        utterances: DataOrSource,
        transcripts: Iterable[Transcript],
        speakers: ArrayLike | None = None,
    ) -> Statistics:
        """Do the E-step of Baum-Welch.

        Parameters
        ----------
        utterances, transcripts, speakers
            As for `fit`.

        Returns
        -------
        Statistics
            The sufficient statistics. Add those of all parts of the data, and pass the sum to
            `update`.
        """
        data = self._read_data(utterances, None, transcripts=transcripts, speakers=speakers)
        return self._accumulate(data)

    def adapt(
        self,
        utterances: DataOrSource,
        transcripts: Iterable[Transcript],
        speakers: ArrayLike | None = None,
        *,
        relevance: float = 16.0,
    ) -> Self:
        """Return a copy whose means are adapted to new speech, by MAP estimation.

        Unlike `fit`, this takes utterances of any length.

        Parameters
        ----------
        utterances, transcripts, speakers
            As for `fit`.
        relevance : float, default=16.0
            A Gaussian with this many new frames moves halfway to their mean.

        Returns
        -------
        AcousticModel
            The adapted copy.

        References
        ----------
        Gauvain and Lee (1994). Maximum a posteriori estimation for multivariate Gaussian mixture
        observations of Markov chains. IEEE Transactions on Speech and Audio Processing.
        """
        check_number("relevance", relevance)
        channels = {"transcripts": transcripts, "speakers": speakers, "longest": np.inf}
        model, data = self._bind(self._read_data(utterances, None, **channels))
        statistics = model.expect(data, sums_paths=False, beams=alignment.BEAMS)
        return self._with_model(model.adapted(statistics, relevance))

    # Use.

    @overload  # a string is a sequence of strings too, but is one path
    def align(  # type: ignore[overload-overlap]
        self, utterances: Utterance, transcripts: Transcript, speakers: ArrayLike | None = None
    ) -> Alignment: ...

    @overload
    def align(
        self,
        utterances: Utterances,
        transcripts: Iterable[Transcript],
        speakers: ArrayLike | None = None,
    ) -> list[Alignment]: ...

    def align(
        self,
        utterances: Utterance | Utterances,
        transcripts: Transcript | Iterable[Transcript],
        speakers: ArrayLike | None = None,
    ) -> Alignment | list[Alignment]:
        """Find when each word and phone of a transcript is said.

        Time and memory are linear in the length of the audio. If a transcript seems not to fit,
        there is a warning, and the result's `problem` says why. A silent utterance in a list gets a
        result without words.

        Parameters
        ----------
        utterances : utterance, or list of utterances
            The speech. A list is faster than separate calls.
        transcripts : transcript, or list of transcripts
            The words of each utterance.
        speakers : array-like of shape (n_utterances,), optional
            The speaker of each utterance. Give them if the utterances are short: a speaker's mean
            is then more reliable than an utterance's.

        Returns
        -------
        Alignment, or list of Alignment
            One result for each utterance.
        """
        given, model = Given.pairs(utterances, transcripts), self._model()
        texts, words = self._numbered(given.transcripts)
        data, indices = self._corpus(given, words, speakers)
        found = chain.from_iterable(self._bind(data)[1].map(partial(alignment.align, model)))
        results = {i: alignment.spelt(own, texts[i]) for i, own in zip(indices, found, strict=True)}
        if doubted := [index for index, result in results.items() if result.problem]:
            where = "" if given.is_one else f" at {listing(doubted)}"
            cause = results[doubted[0]].problem
            warn(f"The transcript{where} may not fit its audio: {cause}.", UserWarning)
        return _answer(given, results)

    @overload
    def decode(  # type: ignore[overload-overlap]
        self,
        utterances: Utterance,
        language_model: FilePath | Bigram | None = None,
        speakers: ArrayLike | None = None,
        *,
        language_weight: float | None = None,
        word_penalty: float = 0.0,
        beam: float | None = None,
    ) -> Alignment: ...

    @overload
    def decode(
        self,
        utterances: Utterances,
        language_model: FilePath | Bigram | None = None,
        speakers: ArrayLike | None = None,
        *,
        language_weight: float | None = None,
        word_penalty: float = 0.0,
        beam: float | None = None,
    ) -> list[Alignment]: ...

    def decode(
        self,
        utterances: Utterance | Utterances,
        language_model: FilePath | Bigram | None = None,
        speakers: ArrayLike | None = None,
        *,
        language_weight: float | None = None,
        word_penalty: float = 0.0,
        beam: float | None = None,
    ) -> Alignment | list[Alignment]:
        """Recognise speech.

        Parameters
        ----------
        utterances
            As for `align`.
        language_model : path or fastem.io.Bigram, optional
            A bigram, or an ARPA file. By default, any word of the lexicon may follow any other.
        speakers
            As for `align`.
        language_weight : float, optional
            The acoustic log-likelihoods are divided by this, so a larger value trusts the language
            model more. The default grows with how well the features separate the states, and is
            about 11 for audio.
        word_penalty : float, default=0.0
            Subtracted from the log-probability of each word. A larger value gives fewer words.
        beam : float, optional
            A path is pruned when its weighted log-probability is this far below the best. By
            default 13, or more if the language model has very rare words.

        Returns
        -------
        Alignment, or list of Alignment
            One result for each utterance. Its `text` has the recognised words.
        """
        if language_weight is None:
            language_weight = self._model().information / FRAME_EVIDENCE
        scale = 1 / check_positive("language_weight", language_weight)
        model, (network, own_beam) = self._model(), self._grammar(language_model, word_penalty)
        beams = [own_beam if beam is None else check_positive("beam", beam)]
        given = Given.audio(utterances)
        data, indices = self._corpus(given, [], speakers)
        is_word = network.words != PAUSE

        def decoded(piece: Any) -> list[Alignment]:
            search = partial(best_paths, model, piece, scale=scale, beams=beams)
            blocks = (search(items, network, is_word) for items, _ in piece.blocks())
            return [path.alignment for path in chain.from_iterable(blocks)]

        found = chain.from_iterable(self._bind(data)[1].map(decoded))
        return _answer(given, dict(zip(indices, found, strict=True)))

    def _grammar(
        self, language_model: FilePath | Bigram | None, word_penalty: float
    ) -> tuple[Network, float]:
        """Return the decoding network and its beam. Those of the last file are cached."""
        model, penalty = self._model(), check_number("word_penalty", word_penalty, -np.inf)

        def built(bigram: Bigram) -> tuple[Network, float]:
            network = bigram_network(model.lexicon, model.n_states, bigram, penalty)
            return network, default_beam(model.lexicon, bigram, penalty)

        if isinstance(language_model, Bigram):
            return built(language_model)
        key = "", penalty
        if language_model is not None:
            with open(os.fspath(language_model), "rb") as file:
                key = hashlib.file_digest(file, "sha256").hexdigest(), penalty
        cache = vars(model).setdefault("_cache", {})
        last_key, grammar = cache.get("grammar", (None, None))
        if key != last_key:
            if language_model is None:
                grammar = built(word_loop(model.lexicon.spoken_words()))
            else:
                grammar = built(read_arpa(language_model))
            cache["grammar"] = key, grammar
        return grammar

    def features(self, utterance: Utterance) -> np.ndarray:
        """Compute the features of an utterance. Every method accepts them in place of the audio.

        To call this before `fit`, set `sample_rate`.

        Parameters
        ----------
        utterance : utterance
            The path of an audio file, or ``(samples, sample_rate)``.

        Returns
        -------
        ndarray of shape (n_frames, 39)
            13 MFCCs and their first and second time derivatives, in float32. The means are not
            subtracted.
        """
        front_end = self._front_end if self.__sklearn_is_fitted__() else self._given_front_end()
        if front_end.sample_rate is None and not self.__sklearn_is_fitted__():
            raise not_fitted(self, "Call fit, or set sample_rate")
        return front_end._frames(utterance)

    def unknown_words(self, transcripts: Transcript | Iterable[Transcript]) -> list[str]:
        """Find the words of transcripts that are not in the lexicon.

        Parameters
        ----------
        transcripts : str, or list of transcripts
            The text to check.

        Returns
        -------
        list of str
            The unknown words, the most frequent first.
        """
        transcripts = [transcripts] if isinstance(transcripts, str) else list(transcripts)
        if self.__sklearn_is_fitted__():
            return self._lexicon.unknown(transcripts)
        if self.lexicon is None:
            return []
        return Lexicon(read_entries(self.lexicon)).unknown(transcripts)

    def with_words(self, lexicon: FilePath | Entries) -> Self:
        """Return a copy of the model with more words or pronunciations.

        Parameters
        ----------
        lexicon : path or dict
            The entries to add. They may use only the phones in `phones_`.

        Returns
        -------
        AcousticModel
            The extended copy.
        """
        model = self._model()
        extended = model.lexicon.extended(read_entries(lexicon))
        return self._with_model(replace(model, lexicon=extended))

    # Reading the arguments.

    def _given_front_end(self) -> FrontEnd:
        rate = None if self.sample_rate is None else check_rate(self.sample_rate)
        return PhoneFrontEnd(rate and min(rate, WIDEBAND), rate, N_COEFFICIENTS)

    def _numbered(self, transcripts: list[Transcript]) -> tuple[list[list[str]], list[np.ndarray]]:
        """Return each transcript's words, and their numbers."""
        texts = [self._lexicon.split(transcript) for transcript in transcripts]
        words = [np.fromiter(map(self._lexicon.find, own), np.int64) for own in texts]
        if not self.allow_unknown and (unknown := self._lexicon.unknown(texts)):
            raise ValueError(
                f"The lexicon lacks {len(unknown)} of the transcripts' words: "
                f"{listing(unknown, 20)}. Add them, or set allow_unknown=True to match them with a "
                "general model of speech."
            )
        return texts, words

    def _corpus(
        self,
        given: Given,
        words: list[np.ndarray],
        speakers: ArrayLike | None,
        heard: dict[int, np.ndarray] | None = None,
    ) -> tuple[Corpus, list[int]]:
        """Return the utterances that are not silent, and their indices. This empties `heard`."""
        if given.is_in_memory:
            heard = self._heard(given) if heard is None else heard
            if not (indices := sorted(heard)):
                raise NoSpeechError(f"Every utterance is {SOUNDLESS}. Check the recordings.")
            data, n = stream_sequences([heard.pop(i) for i in indices]), len(given.utterances)
        else:
            data = stream_sequences(given.utterances)
            indices = list(range(n := data.n_items))
        data.require_complete("an acoustic model")
        if words:
            require_pairs(n, len(words))
        corpus = Corpus.of(data, words and [words[index] for index in indices])
        names = None if speakers is None else speaker_names(speakers, n)[indices]
        return corpus.centred(names) if self._removes_means else corpus, indices

    def _heard(self, given: Given) -> dict[int, np.ndarray]:
        """Return the frames by index. Silence is an error only in an utterance that came alone."""
        if given.is_one:
            return dict(enumerate(self._front_end.frames("utterances", given.utterances)))
        return self._front_end.heard("utterances", dict(enumerate(given.utterances)))

    def _read_data(self, X: Any, lengths: ArrayLike | None, **channels: Any) -> Corpus:
        given, n_states = Given.pairs(X, channels["transcripts"]), self._model().n_states
        words = self._numbered(given.transcripts)[1]
        data, indices = self._corpus(given, words, channels["speakers"])
        longest = channels.get("longest", LONGEST_TRAINING)
        return usable(data, indices, self._lexicon, n_states, longest)[0]

    # The attributes.

    def _read_model(self) -> PhoneModel:
        shape = len(self._lexicon.phones), np.shape(self.sizes_)[-1]
        sizes = check_whole("sizes_", np.ravel(self.sizes_), shape[0] * shape[1], 0).reshape(shape)
        is_own = np.arange(shape[0])[:, None] != UNKNOWN
        require_all((sizes > 0) == is_own, "sizes_", sizes, "positive, and 0 for 'spn'")
        weights = check_array("weights_", self.weights_, (sizes.sum(),))
        require_all(weights > 0, "weights_", weights, "positive")
        self_loops = check_array("self_loops_", self.self_loops_, shape)
        require_all((self_loops > 0) & (self_loops < 1), "self_loops_", self_loops, "within 0 to 1")
        names = {"means": "means_", "covariances": "covariances_"}
        emission = Gaussian("diag", means=self.means_, covariances=self.covariances_)
        emission = emission.checked(len(weights), None, names).with_floor(self.variance_floor_)
        occupancies = check_array("occupancies_", self.occupancies_, shape)
        return PhoneModel(self._lexicon, emission, weights, sizes, self_loops, occupancies)

    def _facts(self) -> dict[str, object]:
        rate = self._front_end.sample_rate
        return {
            "takes": f"audio, analysed at {rate} Hz" if rate else "features",
            "words": len(self._lexicon.words) - UNKNOWN - 1,
            "phones": " ".join(self.phones_),
            "states in each": self.sizes_.shape[1],
            "Gaussians": len(self.weights_),
        }
