"""Speaker verification: whether an utterance comes from an enrolled speaker."""

import copy
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array
from ..bayes import NormalGamma
from ..data.checks import Seed, check_array, check_choice, check_integer, check_positive
from ..estimator.base import Estimator
from ..estimator.threads import with_blas_alike
from ..exceptions import NoSpeechError, not_fitted
from ..mixture import GaussianMixture
from ..storage.files import Storable
from ..subspace import PLDA, TotalVariability
from ..subspace.plda import check_trials
from ..subspace.speakers import read_speakers
from .back_ends import AdaptedMixtures, Vectors
from .calibration import Calibration, s_norm
from .front_end import FrontEnd, Utterance, listed

COMPONENTS = {"gmm-ubm": 256, "ivector": 64}
FRAMES_PER_COMPONENT = 200
PRIOR_FRAMES = 8  # the weight of a prior that keeps a component of outliers from collapsing
RANK = 100
SPEAKERS_AT_ONCE = 32  # enrolled together: enough to spread the fixed cost of an extraction
UBM_ITERATIONS, EXTRACTOR_ITERATIONS = 20, 10

Speech: TypeAlias = Utterance | Array | Iterable[Any]  # an utterance, an embedding, or several


class Voice(Storable):
    """An enrolled speaker, as `Verifier.enrol` returns it. It can be saved, and holds no audio.

    Parameters
    ----------
    parameters : ndarray of shape (K, D) or (n_utterances, rank)
        The speaker's adapted means, or their i-vectors or embeddings.
    fingerprint : str
        A hash that identifies the verifier. No other verifier accepts this voice.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> speakers = np.repeat(np.arange(50), 4)
    >>> embeddings = rng.normal(0, 5, (50, 6))[speakers] + rng.normal(size=(200, 6))
    >>> verifier = fastem.speech.Verifier("plda").fit(embeddings[8:], speakers[8:])
    >>> verifier.enrol(embeddings[:3]).save("ann.npz")
    >>> verifier.score(fastem.load("ann.npz"), embeddings[[3, 4]]) > 0
    array([[ True, False]])
    """

    def __init__(self, parameters: np.ndarray, fingerprint: str) -> None:
        self.parameters, self.fingerprint = parameters, fingerprint


class Verifier(Estimator):
    """A speaker verifier, which scores whether an utterance comes from an enrolled speaker.

    An *utterance* is the path of an audio file, a tuple ``(samples, sample_rate)``, or features of
    shape (T, D). With the method "plda" it is an embedding of shape (D,). The other methods first
    train a universal background model (UBM), a Gaussian mixture over all speakers.

    Parameters
    ----------
    method : {"gmm-ubm", "ivector", "plda"}
        "gmm-ubm" adapts the UBM to each speaker. "ivector" extracts i-vectors and scores them by
        PLDA. "plda" scores your own embeddings by PLDA.
    n_components : int, optional
        The number of Gaussians in the UBM. The default is 256 for "gmm-ubm" and 64 for "ivector",
        or fewer if there is little data.
    rank : int, optional
        The length of an i-vector. The default is 100, or less if there is little data.
    relevance : float
        The relevance factor of MAP adaptation, for "gmm-ubm". Higher values keep a speaker's means
        closer to the UBM's.
    plda : PLDA, optional
        An estimator whose settings are used to train the PLDA. The default is ``PLDA(whiten=True,
        normalize_length=True)``.
    sample_rate : int, optional
        The rate of mono samples that are passed without one, and the highest rate at which audio is
        analysed. Audio is analysed at the lowest rate in the training data, and at most 16 kHz.
    n_coefficients : int
        The number of MFCCs. Their mean is removed, deltas are appended, and long pauses are
        dropped.
    random_state : int, Generator or RandomState, optional
        The seed for training.
    n_threads, progress
        As for `GaussianMixture`.

    Attributes
    ----------
    ubm_ : GaussianMixture or None
        The UBM, unless the method is "plda".
    extractor_ : TotalVariability or None
        The i-vector extractor, if the method is "ivector".
    plda_ : PLDA or None
        The PLDA, unless the method is "gmm-ubm".
    calibration_ : Calibration or None
        The result of `calibrate`.
    n_features_in_ : int
        The number of features in a frame, or the length of an embedding.

    References
    ----------
    Reynolds, Quatieri and Dunn (2000). Speaker verification using adapted Gaussian mixture models.
    Digital Signal Processing.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> voices = rng.normal(size=(12, 8))
    >>> def speak(speaker):  # features; a path to an audio file works too
    ...     return voices[speaker] + rng.normal(size=(100, 8))
    >>> verifier = fastem.speech.Verifier(n_components=2).fit([speak(s) for s in range(2, 12)])
    >>> verifier.score(enrol=[speak(0), speak(1)], test=[speak(0), speak(1)]).argmax(axis=0)
    array([0, 1])
    """

    method: Literal["gmm-ubm", "ivector", "plda"]
    n_components: int | None
    rank: int | None
    relevance: float
    plda: PLDA | None
    sample_rate: int | None
    n_coefficients: int
    random_state: Seed
    progress: bool | None
    ubm_: GaussianMixture | None
    extractor_: TotalVariability | None
    plda_: PLDA | None
    calibration_: Calibration | None
    _front_end: FrontEnd | None
    _fingerprint: str
    _cohort: tuple[list[np.ndarray], int] | None

    def __init__(
        self,
        method: Literal["gmm-ubm", "ivector", "plda"] = "gmm-ubm",
        *,
        n_components: int | None = None,
        rank: int | None = None,
        relevance: float = 16.0,
        plda: PLDA | None = None,
        sample_rate: int | None = None,
        n_coefficients: int = 24,
        random_state: Seed = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "n_threads":  # the fitted parts must follow the verifier's setting
            for key in ("ubm_", "extractor_", "plda_"):
                if part := vars(self).get(key):
                    setattr(self, key, copy.copy(part).set_params(n_threads=value))

    # Training.

    @with_blas_alike
    def fit(self, utterances: Speech, speakers: ArrayLike | None = None) -> Self:
        """Train the verifier, on speakers other than those who will enrol.

        Any earlier cohort and calibration are discarded.

        Parameters
        ----------
        utterances : list
            The training utterances. Audio without speech is skipped, with a warning.
        speakers : array-like of shape (n,), optional
            The speaker of each utterance. Required unless the method is "gmm-ubm".

        Returns
        -------
        self
            The fitted verifier.
        """
        check_choice("method", self.method, (*COMPONENTS, "plda"))
        check_positive("relevance", self.relevance)
        for name in ("n_components", "rank"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if self.plda is not None and not isinstance(self.plda, PLDA):
            raise ValueError(f"plda must be a fastem.PLDA, not {self.plda!r}.")
        if speakers is None and self.method != "gmm-ubm":
            raise ValueError(f"The method {self.method!r} needs each utterance's speaker.")

        front_end = ubm = extractor = plda = None
        vectors: Any = utterances
        if self.method != "plda":
            utterances = listed("utterances", utterances)
            if speakers is not None:  # checked before the work, not after
                read_speakers(np.zeros((len(utterances), 1)), speakers)
            front_end, heard = FrontEnd.learn(utterances, self.sample_rate, self.n_coefficients)
            if not (frames := list(heard.values())):
                raise NoSpeechError("None of the utterances holds speech. Check the audio.")
            if speakers is not None:
                speakers = np.asarray(speakers)[list(heard)]
            _check_widths("utterances", frames, frames[0].shape[1])
            ubm = self._fit_ubm(np.vstack(frames))
            if self.method == "ivector":
                extractor = self._fit_extractor(ubm, frames)
                vectors = np.asarray(extractor.transform(frames))
        if self.method != "gmm-ubm":
            plda = (self.plda or PLDA(whiten=True, normalize_length=True))._unfitted()
            plda.set_params(n_threads=self.n_threads, progress=self.progress).fit(vectors, speakers)

        first: Any = ubm or plda
        # The fingerprint is a hash of the parameters that a voice is computed from.
        tied = extractor.loadings_ if extractor else ubm.means_ if ubm else first.mean_
        parts = {"ubm_": ubm, "extractor_": extractor, "plda_": plda, "_front_end": front_end}
        parts |= {"n_features_in_": first.n_features_in_, "_cohort": None, "calibration_": None}
        return self._publish(parts | {"_fingerprint": hashlib.sha256(tied.tobytes()).hexdigest()})

    def _shared_settings(self) -> dict[str, Any]:
        names = "random_state", "n_threads", "progress"
        return {"tol": 0} | {name: getattr(self, name) for name in names}

    def _fit_ubm(self, X: np.ndarray) -> GaussianMixture:
        most = max(1, len(X) // FRAMES_PER_COMPONENT)
        some = X[:: len(X) // 100_000 + 1].astype(np.float64)
        variances = np.where(np.ptp(some, axis=0) > 0, some.var(axis=0), 1)
        ubm = GaussianMixture(
            self.n_components or min(COMPONENTS[self.method], most),
            covariance_type="diag",
            prior=NormalGamma(some.mean(axis=0), 0.01, PRIOR_FRAMES, PRIOR_FRAMES * variances),
            init_params="kmeans",
            max_iter=UBM_ITERATIONS,
            **self._shared_settings(),
        )
        return ubm.fit(X).set_params(prior=None)  # in adaptation the UBM alone is the prior

    def _fit_extractor(self, ubm: GaussianMixture, frames: list[np.ndarray]) -> TotalVariability:
        rank = self.rank or max(1, min(RANK, len(frames) // 3, ubm.means_.size))
        settings = {"max_iter": EXTRACTOR_ITERATIONS, **self._shared_settings()}
        return TotalVariability(ubm, rank, **settings).fit(frames)

    def set_cohort(self, utterances: Speech, n_top: int = 200) -> Self:
        """Normalise all later scores against a cohort, by `s_norm`.

        The verifier stores the cohort's features or vectors, and discards any calibration.

        Parameters
        ----------
        utterances : list or None
            A few hundred utterances, recorded in the conditions of use, from speakers who will not
            be enrolled or tested. None turns normalisation off.
        n_top
            As for `s_norm`.

        Returns
        -------
        self
            The verifier.
        """
        self._back_end()
        cohort = None
        if utterances is not None:
            cohort = self._tests("cohort", utterances), check_integer("n_top", n_top, 2)
            if len(cohort[0]) < 2:
                raise ValueError("A cohort needs at least two utterances.")
        self._cohort, self.calibration_ = cohort, None
        return self

    def calibrate(
        self,
        enrol: Voice | Speech,
        test: Speech,
        is_target: ArrayLike,
        trials: ArrayLike | None = None,
        p_target: float = 0.5,
    ) -> Self:
        """Make `score` return calibrated log-likelihood ratios, to compare with `bayes_threshold`.

        Use speakers that the verifier was not trained on.

        Parameters
        ----------
        enrol, test
            As for `score`.
        is_target : array-like of shape (n_enrol, n_test) or (n_trials,)
            True for the trials in which the speaker is the same.
        trials
            As for `score`.
        p_target
            As for `Calibration.from_scores`.

        Returns
        -------
        self
            The verifier.
        """
        scores = self._uncalibrated(enrol, test, trials)
        calibration = Calibration.from_scores(scores, is_target, p_target)
        if calibration.slope <= 0:  # it would accept the worst matches
            raise ValueError(
                "The target trials score no higher than the others. Check that is_target is in the "
                "order of the scores, and true for the same speaker."
            )
        self.calibration_ = calibration
        return self

    # Use.

    def features(self, utterance: Utterance, keep_pauses: bool = True) -> np.ndarray:
        """Return the features that the verifier computes from an utterance.

        Parameters
        ----------
        utterance : path, tuple or array
            One utterance.
        keep_pauses : bool
            If true, all frames are kept, and row t is centred on (t + 0.5) * 10 ms. If false, only
            frames in or near speech are kept, and they give the same scores as the audio.

        Returns
        -------
        ndarray of shape (T, D)
        """
        return self._audio_front_end().frames("utterance", [utterance], keep_pauses)[0]

    def speech_features(self, utterances: Mapping[str, Utterance]) -> dict[str, np.ndarray]:
        """Return the features in or near speech for several named utterances.

        They give the same scores as the audio.

        Parameters
        ----------
        utterances : dict
            The utterance for each name.

        Returns
        -------
        dict
            An array of shape (T, D) for each name. Audio without speech is skipped, with a warning.
        """
        return self._audio_front_end().heard("utterances", dict(utterances))

    def _audio_front_end(self) -> FrontEnd:
        self._back_end()
        if self._front_end is None:
            raise ValueError('The method "plda" takes embeddings, and has no features.')
        return self._front_end

    def embed(self, utterances: Speech) -> np.ndarray:
        """Return the i-vector of each utterance. The method must be "ivector".

        Parameters
        ----------
        utterances : list
            The utterances, or a single one.

        Returns
        -------
        ndarray of shape (n, rank)
        """
        self._back_end()
        if self.extractor_ is None:
            raise ValueError('Only the method "ivector" makes embeddings.')
        return np.array(self._tests("utterances", utterances))

    def enrol(self, utterances: Speech) -> Voice:
        """Enrol one speaker.

        Parameters
        ----------
        utterances : list
            The speaker's utterances, or a single one.

        Returns
        -------
        Voice
            Pass it to `score`, or save it for later.
        """
        return Voice(self._voices({"utterances": utterances})[0], self._fingerprint)

    def score(
        self, enrol: Voice | Speech, test: Speech, trials: ArrayLike | None = None
    ) -> np.ndarray:
        """Score enrolled speakers against test utterances. Higher means more likely the same.

        Parameters
        ----------
        enrol : list
            For each speaker, a `Voice`, an utterance, or a list of utterances. A single item may be
            passed without the list.
        test : list
            The utterances to test, or a single one.
        trials : array-like of shape (n_trials, 2), optional
            The pairs to score, as indices into `enrol` and `test`. By default, all pairs.

        Returns
        -------
        ndarray of shape (n_enrol, n_test) or (n_trials,)
        """
        scores = self._uncalibrated(enrol, test, trials)
        return self.calibration_(scores) if self.calibration_ else scores

    def _uncalibrated(self, enrol: Any, test: Any, trials: ArrayLike | None) -> np.ndarray:
        back_end = self._back_end()
        if self._front_end is None and getattr(enrol, "ndim", 0) == 2:
            enrol = list(np.asarray(enrol))  # embeddings, a speaker to a row
        speakers = [(f"enrol[{i}]", item) for i, item in enumerate(listed("enrol", enrol))]
        voices = []
        for first in range(0, len(speakers), SPEAKERS_AT_ONCE):
            voices += self._voices(dict(speakers[first : first + SPEAKERS_AT_ONCE]))
        tests = self._tests("test", test)
        pairs = None if trials is None else check_trials(trials, len(voices), len(tests))
        scores = back_end.score(voices, tests, pairs)
        if self._cohort is None:
            return scores
        cohort, n_top = self._cohort
        others = [back_end.voice([member]) for member in cohort]
        sides = back_end.score(voices, cohort, None), back_end.score(others, tests, None)
        return s_norm(scores, *sides, pairs, n_top)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fingerprint" in vars(self)

    def _facts(self) -> dict[str, object]:
        return {
            "background components": self.ubm_ and self.ubm_.n_components,
            "i-vector length": self.extractor_ and self.extractor_.n_components,
            "PLDA": self.plda_,
            "s-norm cohort": len(self._cohort[0]) if self._cohort else "none",
            "calibration": self.calibration_ or "none",
        }

    def _back_end(self) -> AdaptedMixtures | Vectors:
        if not self.__sklearn_is_fitted__():
            raise not_fitted(self)
        if self.plda_ is not None:
            return Vectors(self.plda_, self.extractor_)
        assert self.ubm_ is not None
        return AdaptedMixtures(self.ubm_, self.relevance)

    def _voices(self, speakers: dict[str, Voice | Any]) -> list[np.ndarray]:
        """Return each speaker's parameters. The keys name the speakers in error messages."""
        back_end, voices, inputs = self._back_end(), {}, {}
        for name, item in speakers.items():
            if not isinstance(item, Voice):
                inputs[name] = self._inputs(name, item)
            elif item.fingerprint == self._fingerprint:
                voices[name] = item.parameters
            else:
                raise ValueError(f"{name} was enrolled by another verifier; enrol it again.")
        if inputs:
            tests = iter(back_end.tests([one for own in inputs.values() for one in own]))
            for name, own in inputs.items():
                voices[name] = back_end.voice([next(tests) for _ in own])
        return [voices[name] for name in speakers]

    def _tests(self, name: str, utterances: Any) -> list[np.ndarray]:
        return self._back_end().tests(self._inputs(name, utterances))

    def _inputs(self, name: str, utterances: Any) -> list[np.ndarray]:
        """Return the utterances' checked frames or embeddings."""
        if self._front_end is None:
            vectors = np.atleast_2d(check_array(name, utterances))
            return list(check_array(name, vectors, (None, self.n_features_in_)))
        frames = self._front_end.frames(name, listed(name, utterances))
        _check_widths(name, frames, self.n_features_in_)
        return frames


def _check_widths(name: str, utterances: list[np.ndarray], width: int) -> None:
    for index, frames in enumerate(utterances):
        if frames.shape[1] != width:
            raise ValueError(
                f"{name}[{index}] has {frames.shape[1]} features, not {width}. "
                "Compute the features of all utterances in the same way."
            )
