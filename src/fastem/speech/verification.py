"""Deciding whether an utterance is of the speaker who enrolled."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..bayes import NormalGamma
from ..data import Data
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
PRIOR_FRAMES = 8  # of the data's whole spread, which keep a component of outliers from collapsing
RANK = 100
SPEAKERS_AT_ONCE = 32  # enrolled together: enough to spread the fixed cost of an extraction
UBM_ITERATIONS, EXTRACTOR_ITERATIONS = 20, 10


class Voice(Storable):
    """An enrolled speaker, from `Verifier.enrol`. It can be saved, and holds no audio."""

    def __init__(self, parameters: np.ndarray, fingerprint: str) -> None:
        self.parameters, self.fingerprint = parameters, fingerprint


class Verifier(Estimator):
    """Scores how likely it is that a test utterance is of an enrolled speaker.

    An *utterance* is the path of an audio file, a tuple ``(samples, sample_rate)``, or features
    of shape (T, D). With the method "plda" it is an embedding of shape (D,).

    Parameters
    ----------
    method : {"gmm-ubm", "ivector", "plda"}
        MAP-adapted mixtures, i-vectors scored by PLDA, or PLDA on your own embeddings.
    n_components : int, optional
        The size of the UBM. By default 256, or 64 for i-vectors, or fewer if the data are few.
    rank : int, optional
        The length of an i-vector. By default 100, or less if the data are few.
    relevance : float
        As for `GaussianMixture.adapt`.
    plda : PLDA, optional
        Whose settings to train with. By default ``PLDA(whiten=True, normalize_length=True)``.
    sample_rate : int, optional
        The highest rate to analyse audio at, and the rate of mono samples that come without one.
        Audio is analysed at the lowest rate among the training data, and at most 16 kHz.
    n_coefficients : int
        How many MFCCs. They are mean-normalised, and have deltas. Long pauses are left out.
    random_state, n_threads, progress
        As for `GaussianMixture`.

    Attributes
    ----------
    ubm_ : GaussianMixture or None
    extractor_ : TotalVariability or None
    plda_ : PLDA or None
    calibration_ : Calibration or None
    n_features_in_ : int
    """

    method: str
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
        method: str = "gmm-ubm",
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
        if name == "n_threads":  # or the parts would stay with the number that they were fitted on
            for key in ("ubm_", "extractor_", "plda_"):
                if part := vars(self).get(key):
                    setattr(self, key, copy.copy(part).set_params(n_threads=value))

    # Training.

    @with_blas_alike
    def fit(self, utterances: Data, speakers: ArrayLike | None = None) -> Self:
        """Train on other speakers than those who will enrol. Any cohort and calibration are lost.

        Parameters
        ----------
        utterances : list
            Audio with no speech is left out, with a warning.
        speakers : array-like of shape (n,)
            Each utterance's speaker. The method "gmm-ubm" needs none.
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
        vectors = utterances
        if self.method != "plda":
            utterances = listed("utterances", utterances)
            if speakers is not None:  # checked before the work, not after
                read_speakers(np.zeros((len(utterances), 1)), speakers)
            front_end, heard = FrontEnd.learn(utterances, self.sample_rate, self.n_coefficients)
            if not (frames := list(heard.values())):
                raise NoSpeechError("None of the utterances holds speech.")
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
        # Voices are tied to the parameters that they were computed under.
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

    def set_cohort(self, utterances: Data, n_top: int = 200) -> Self:
        """Apply adaptive s-norm from now on, or no longer if `utterances` is None.

        They are a few hundred, of other speakers than those tried, in the conditions of use. The
        verifier keeps their features or vectors, and loses any calibration. See `s_norm`.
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
        enrol: Data,
        test: Data,
        is_target: ArrayLike,
        trials: ArrayLike | None = None,
        p_target: float = 0.5,
    ) -> Self:
        """Make `score` return calibrated log-likelihood ratios, for `bayes_threshold`.

        The arguments are those of `score` and of `Calibration.from_scores`. The speakers should
        be new to the verifier.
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
        """Return the frames, (T, D), of an utterance. Row t is centred on (t + 0.5) * 10 ms.

        ``keep_pauses=False`` leaves only those in or near speech, which score as the audio does.
        """
        return self._audio_front_end().frames("utterance", [utterance], keep_pauses)[0]

    def speech_features(self, utterances: Mapping[str, Utterance]) -> dict[str, np.ndarray]:
        """Return the frames in or near speech, (T, D), of utterances by key.

        They score as the audio does. An utterance with no speech is left out, with a warning.
        """
        return self._audio_front_end().heard("utterances", dict(utterances))

    def _audio_front_end(self) -> FrontEnd:
        self._back_end()
        if self._front_end is None:
            raise ValueError('The method "plda" takes embeddings, and has no features.')
        return self._front_end

    def embed(self, utterances: Data) -> np.ndarray:
        """Return the utterances' i-vectors, (n, rank)."""
        self._back_end()
        if self.extractor_ is None:
            raise ValueError('Only the method "ivector" makes embeddings.')
        return np.array(self._tests("utterances", utterances))

    def enrol(self, utterances: Data) -> Voice:
        """Return the voice of one speaker, from an utterance or a list of them."""
        return Voice(self._voices({"utterances": utterances})[0], self._fingerprint)

    def score(self, enrol: Data, test: Data, trials: ArrayLike | None = None) -> np.ndarray:
        """Return scores that are higher for the same speaker.

        Parameters
        ----------
        enrol : list
            For each speaker a `Voice`, an utterance, or a list of utterances.
        test : list
            Utterances. On either side a lone item stands for a list of one.
        trials : array-like of shape (n_trials, 2), optional
            The index of an enrolment and of a test. By default, all pairs.

        Returns
        -------
        ndarray of shape (n_enrol, n_test) or (n_trials,)
        """
        scores = self._uncalibrated(enrol, test, trials)
        return self.calibration_(scores) if self.calibration_ else scores

    def _uncalibrated(self, enrol: Data, test: Data, trials: ArrayLike | None) -> np.ndarray:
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

    def _voices(self, speakers: dict[str, Voice | Data]) -> list[np.ndarray]:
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

    def _tests(self, name: str, utterances: Data) -> list[np.ndarray]:
        return self._back_end().tests(self._inputs(name, utterances))

    def _inputs(self, name: str, utterances: Data) -> list[np.ndarray]:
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
            raise ValueError(f"{name}[{index}] has {frames.shape[1]} features, not {width}.")
