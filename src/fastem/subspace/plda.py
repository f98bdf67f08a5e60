"""Probabilistic linear discriminant analysis."""

import copy
import hashlib
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import kernels
from .._core.blas import serial_blas
from ..aliases import Data, DataOrSource
from ..data import Dataset, stream_frames
from ..data.checks import check_array, check_choice, check_integer, check_number, check_whole
from ..data.matrices import contiguous
from ..data.source import is_source
from ..em.loop import Callback
from ..em.statistics import Statistics
from ..emissions import Gaussian
from ..emissions.scatter import square_root
from ..estimator.attributes import N_FEATURES, Attribute, optional
from ..estimator.base import ABSENT
from ..estimator.fit import fit
from ..parameters.constraints import NON_NEGATIVE, POSITIVE
from ..parameters.covariances import FORMS
from ..start.plan import Plan
from ..storage.files import FilePath
from ..summary import Listing
from .base import SubspaceEstimator
from .parameters import Subspace
from .plda_model import PLDAModel
from .plda_prior import ImaginaryData
from .plda_start import continued_model, discriminant_projection, first_model, whitening_projection
from .preprocessing import Preprocessing
from .speakers import Speakers, read_speakers, read_vectors
from .stacks import Items, averaged, read_stacks


class PLDA(SubspaceEstimator[PLDAModel]):
    """Probabilistic linear discriminant analysis, which scores whether vectors share a speaker.

    It is trained on vectors with known speakers (or other classes), and compares vectors of new
    ones. The input has D columns, and d remain after any preprocessing. A preprocessed vector is
    modelled as ``mean_ + speaker_loadings_ @ y + noise``. Each speaker has one standard normal y,
    and the noise has the covariance `within_covariance_`.

    Parameters
    ----------
    n_components : int, optional
        The rank of the speaker subspace, R. The default is d, which gives the two-covariance model.
    n_channels : int, optional
        If given, the within-speaker covariance is a matrix of this rank (the channel subspace) plus
        a diagonal. By default it is unconstrained.
    prior : "auto" or float
        The strength of a prior that shrinks correlations towards 0. It acts like this many extra
        speakers, and as many extra within-speaker observations. 0 gives maximum likelihood. "auto"
        chooses by marginal likelihood, and uses no prior if there are more than 4 d speakers and
        the vectors outnumber the speakers by 4 d.
    center : bool, optional
        Whether to subtract the training mean first. By default, this is done if `lda`, `whiten` or
        `normalize_length` is set.
    lda : int, optional
        Project to this many dimensions by linear discriminant analysis.
    whiten : bool
        Whether to transform the vectors so that the training set has identity covariance.
    normalize_length : bool
        Whether to scale each vector to length sqrt(d), as the last step of preprocessing.
    scoring_norm : {"kaldi", "simple"}, optional
        One of Kaldi's two length normalisations. It applies in `llr` and `transform`, but not in
        training.
    tol, max_iter, minimum_divergence
        As for `FactorAnalysis`.
    warm_start : bool
        Whether `fit` continues from the current parameters, and keeps the preprocessing.
    accelerate, n_threads, progress, verbose
        As for `FactorAnalysis`.

    Attributes
    ----------
    mean_ : ndarray of shape (d,)
        The mean of the preprocessed vectors.
    speaker_loadings_ : ndarray of shape (d, R)
        The basis of the speaker subspace.
    within_covariance_ : ndarray of shape (d, d)
        With `n_channels`, it is computed from the next two attributes, and setting it has no
        effect.
    channel_loadings_ : ndarray of shape (d, n_channels)
        The basis of the channel subspace. Only with `n_channels`.
    noise_variance_ : ndarray of shape (d,)
        The diagonal part of the within-speaker covariance. Only with `n_channels`.
    preprocessing_ : Preprocessing
        It has `mean`, of shape (D,), and `projection`, of shape (D, d). Each is None if unused.
    prior_ : object or None
        Its `n_speakers` and `n_contrasts` are the numbers of extra speakers and within-speaker
        observations that the prior stands for.
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood plus the log-prior, before each update.
    n_iter_, converged_, collapsed_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    Prince and Elder (2007). Probabilistic linear discriminant analysis for inferences about
    identity. Proceedings of ICCV.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> speakers = np.repeat(np.arange(50), 4)
    >>> X = rng.normal(0, 5, (50, 6))[speakers] + rng.normal(size=(200, 6))
    >>> plda = fastem.PLDA().fit(X[8:], speakers[8:])
    >>> plda.llr(enrol=X[[0, 4]], test=X[[1, 5]]) > 0
    array([[ True, False],
           [False,  True]])
    """

    _attributes = (
        Attribute("mean_", lambda m: m.subspace.noise.means[0].copy()),
        Attribute("speaker_loadings_", lambda m: m.subspace.loadings[0].copy()),
        Attribute("within_covariance_", lambda m: m.subspace.noise.covariances[0].copy()),
        Attribute(
            "channel_loadings_", lambda m: m.channel.loadings[0].copy() if m.channel else ABSENT
        ),
        Attribute(
            "noise_variance_",
            lambda m: m.channel.noise.covariances[0].copy() if m.channel else ABSENT,
        ),
        optional("preprocessing_", lambda m: copy.deepcopy(m.preprocessing)),
        optional("prior_", lambda m: m.prior),
        optional("variance_floor_", lambda m: m.subspace.noise.floor),
        N_FEATURES,
    )
    _also_watched = ("preprocessing_",)
    random_state = 0  # the fit uses no random numbers
    mean_: np.ndarray
    speaker_loadings_: np.ndarray
    within_covariance_: np.ndarray
    channel_loadings_: np.ndarray
    noise_variance_: np.ndarray
    preprocessing_: Preprocessing
    prior_: ImaginaryData | None
    variance_floor_: np.ndarray

    n_channels: int | None
    prior: Literal["auto"] | float
    center: bool | None
    lda: int | None
    whiten: bool
    normalize_length: bool
    scoring_norm: Literal["kaldi", "simple"] | None

    def __init__(
        self,
        n_components: int | None = None,
        n_channels: int | None = None,
        *,
        prior: Literal["auto"] | float = "auto",
        center: bool | None = None,
        lda: int | None = None,
        whiten: bool = False,
        normalize_length: bool = False,
        scoring_norm: Literal["kaldi", "simple"] | None = None,
        tol: float | None = None,
        max_iter: int = 1000,
        minimum_divergence: bool = True,
        warm_start: bool = False,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_settings(locals())

    @classmethod
    @serial_blas
    def from_parameters(
        cls, mean: ArrayLike, between: ArrayLike, within: ArrayLike, **settings: Any
    ) -> Self:
        """Build a two-covariance model from known parameters.

        It can be used without fitting. A later `fit` starts from these parameters.

        Parameters
        ----------
        mean : array-like of shape (d,)
            The mean of the vectors.
        between : array-like of shape (d, d)
            The between-speaker covariance. It may be singular.
        within : array-like of shape (d, d)
            The within-speaker covariance.
        **settings
            Any other arguments of the constructor.

        Returns
        -------
        PLDA
        """
        mean = check_array("mean", mean, (None,))
        between = check_array("between", between, mean.shape * 2)
        root, scales = square_root(between), np.sqrt(abs(between.diagonal()))
        if (abs(root.T @ root - between) > 1e-5 * np.outer(scales, scales)).any():
            raise ValueError("between is not symmetric and positive semi-definite.")
        for name in ("n_channels", "center", "lda", "whiten", "normalize_length"):
            if settings.get(name):
                raise ValueError(
                    f"{name} is learnt from data, so it cannot be set with given parameters. For "
                    'Kaldi\'s length normalisation pass scoring_norm="kaldi"; for preprocessing '
                    "of your own, set preprocessing_."
                )
        loadings = np.pad(root, ((0, len(mean) - len(root)), (0, 0))).T
        model = cls(**{"warm_start": True, **settings})
        return model._given(mean_=mean, speaker_loadings_=loadings, within_covariance_=within)

    @classmethod
    @serial_blas
    def from_diagonal(
        cls, mean: ArrayLike, transform: ArrayLike, psi: ArrayLike, **settings: Any
    ) -> Self:
        """Build a model, like `from_parameters`, from parameters in Kaldi's form.

        Parameters
        ----------
        mean : array-like of shape (d,)
            The mean of the vectors.
        transform : array-like of shape (d, d)
            The matrix that makes the within-speaker covariance the identity, and the
            between-speaker covariance diagonal.
        psi : array-like of shape (d,)
            The between-speaker variances after that transform.
        **settings
            Any other arguments of the constructor.

        Returns
        -------
        PLDA
        """
        psi = check_array("psi", psi, (None,))
        NON_NEGATIVE.check("psi", psi)
        try:
            axes = np.linalg.inv(check_array("transform", transform, psi.shape * 2))
        except np.linalg.LinAlgError:
            raise ValueError("transform is singular, but it must be invertible.") from None
        return cls.from_parameters(mean, (axes * psi) @ axes.T, axes @ axes.T, **settings)

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("n_channels", "lda"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if isinstance(self.prior, str):
            check_choice("prior", self.prior, ["auto"])
        else:
            check_number("prior", self.prior)
        if self.scoring_norm is not None:
            check_choice("scoring_norm", self.scoring_norm, ("kaldi", "simple"))

    def _read_data(self, X: Any, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        raise ValueError("select cannot compare PLDA models; score held-out speakers instead.")

    @property
    def _parameter_names(self) -> list[str]:
        unused = (
            ["within_covariance_"] if self.n_channels else ["channel_loadings_", "noise_variance_"]
        )
        return [name for name in super()._parameter_names if name not in unused]

    @serial_blas
    def _read_model(self) -> PLDAModel:
        loadings = check_array(
            "speaker_loadings_", self.speaker_loadings_, (None, self.n_components)
        )
        d, floor, channel = len(loadings), vars(self).get("variance_floor_"), None
        if loadings.shape[1] > d:
            raise ValueError(f"speaker_loadings_ has more columns than rows: {loadings.shape}.")
        if self.n_channels is None:
            within = FORMS["tied"].expand("within_covariance_", self.within_covariance_, 1, d)
        else:
            variances = check_array("noise_variance_", self.noise_variance_, (d,))
            POSITIVE.check("noise_variance_", variances)
            axes = check_array("channel_loadings_", self.channel_loadings_, (d, self.n_channels))
            rest = Gaussian("diag", means=np.zeros((1, d)), covariances=variances[None])
            channel = Subspace(axes[None], rest.with_floor(floor))
            within = channel.covariances()
        noise = Gaussian(means=check_array("mean_", self.mean_, (d,))[None], covariances=within)
        return PLDAModel(
            subspace=Subspace(loadings[None], noise.with_floor(floor)),
            preprocessing=vars(self).get("preprocessing_", Preprocessing()).checked(d),
            channel=channel,
            prior=vars(self).get("prior_"),
            **self._step_settings,
        )

    @property
    def between_covariance_(self) -> np.ndarray:
        """The between-speaker covariance, of shape (d, d)."""
        loadings = self._model().subspace.loadings[0]
        with serial_blas:
            return loadings @ loadings.T

    @property
    def transform_(self) -> np.ndarray:
        """The matrix, (d, d), that whitens the noise and diagonalises `between_covariance_`."""
        return self._model().diagonalised.transform.copy()

    @property
    def psi_(self) -> np.ndarray:
        """The between-speaker variances after `transform_`, (d,), largest first."""
        return self._model().diagonalised.psi.copy()

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        return [Listing.of_vectors("direction", {"between / within variance": self.psi_})]

    # Estimation.

    def _pseudo_data(self, data: Speakers) -> ImaginaryData:
        weight, d = None if self.prior == "auto" else float(self.prior), len(data.centre)
        return ImaginaryData(data, weight, is_low_rank=(self.n_components or d) < d)

    def _learn_preprocessing(self, frames: Dataset) -> Preprocessing:
        is_projected = self.lda is not None or self.whiten
        is_centred = is_projected or self.normalize_length if self.center is None else self.center
        steps = Preprocessing(normalize_length=bool(self.normalize_length))
        if is_centred or is_projected:
            data = Speakers(frames, Preprocessing())
            if is_centred:
                # Clipping makes a constant column exactly 0. Whitening would magnify any rounding.
                steps.mean = np.clip(data.pool.moments.means[0], *frames.ranges)
            if self.lda is not None:
                prior = self._pseudo_data(data)
                steps.projection = discriminant_projection(data, prior, self.lda, self.whiten)
            elif self.whiten:
                steps.projection = whitening_projection(data, self._pseudo_data(data))
        return steps

    @serial_blas
    def _plan(self, data: Dataset, is_online: bool = False) -> Plan:
        if not np.any(data.labels):
            raise ValueError("PLDA needs at least two speakers, but the data have only 1 class.")
        if self._is_warm:
            model, speakers = self._bind(data)
            model = continued_model(model, speakers, self._pseudo_data(speakers))
            return Plan(speakers, lambda _: model)
        d = data.n_features
        for name in ("lda", "n_components", "n_channels"):
            if (getattr(self, name) or 0) > d:
                raise ValueError(
                    f"{name} is {getattr(self, name)}, but there are {d} feature(s). "
                    f"Set it to {d} or less."
                )
            d = self.lda or d
        speakers = Speakers(data, self._learn_preprocessing(data))
        prior, rank = self._pseudo_data(speakers), self.n_components or d
        model = first_model(speakers, prior, rank, self.n_channels, self._step_settings)
        return Plan(speakers, lambda _: model)

    def fit(
        self,
        X: DataOrSource,
        speakers: ArrayLike | None = None,
        *,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Estimate the parameters by EM.

        If the fit fails or is interrupted, the model is left unchanged.

        Parameters
        ----------
        X : array-like of shape (n, D), or a source
            The vectors. In a source, one speaker's vectors may be spread over several batches.
        speakers : array-like of shape (n,)
            The speaker of each vector, as a number or a string. Leave it out if the batches of a
            source have the speakers as their `labels`.
        callback, checkpoint
            As for `GaussianMixture.fit`.

        Returns
        -------
        self
            The fitted model.
        """
        return fit(self, read_speakers(X, speakers)[0], callback, checkpoint)

    def accumulate(self, X: DataOrSource, speakers: ArrayLike | None = None) -> Statistics:
        """Run the E-step and return its sufficient statistics, without changing the model.

        Pass all the vectors of a speaker in the same call. If speakers are strings, adding two
        statistics that share a speaker raises an error. Numbers are not checked, so each call may
        number its speakers from 0.

        Parameters
        ----------
        X, speakers
            As for `fit`.

        Returns
        -------
        Statistics
            Pass them to `update`, alone or added to those of other data.
        """
        frames, names = read_speakers(X, speakers)
        statistics = self._accumulate(frames)
        if isinstance(names[0], str):
            hashes = (hashlib.sha256(ascii(name).encode()).digest()[:8] for name in names.tolist())
            statistics.speakers = np.frombuffer(b"".join(hashes), "<i8")
        return statistics

    @serial_blas
    def adapt(self, X: Data, within_share: float = 0.3, between_share: float = 0.7) -> Self:
        """Adapt the model to unlabelled vectors from a new domain, as Kaldi does.

        The new model has the mean of `X`. In directions where `X` varies more around the old mean
        than the model predicts, the excess variance is added to the two covariances. The
        preprocessing does not change.

        Parameters
        ----------
        X : array-like of shape (n, D)
            Vectors from the new domain.
        within_share, between_share : float
            The fractions of the excess variance to add to the within-speaker and between-speaker
            covariances.

        Returns
        -------
        PLDA
            A new two-covariance model.
        """
        check_number("within_share", within_share)
        check_number("between_share", between_share)
        frames = read_vectors(X)
        model, data = self._bind(frames.replace(labels=np.zeros(len(frames), np.int64)))
        adapted = self._with_model(model.adapted(data, within_share, between_share))
        return adapted.set_params(n_components=None, n_channels=None)

    # Inference.

    def _vectors(self, name: str, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Check vectors or stacks of them. Return them preprocessed, and any stacks' lengths."""
        try:
            frames, lengths = read_stacks(X)
            model = self._bind(frames)[0]
        except (TypeError, ValueError) as error:
            raise type(error)(f"In {name}: {error}") from None
        vectors = frames.values(dtype=frames.dtype)
        return model.preprocessing.apply(vectors), lengths

    def _items(self, name: str, X: Any, counts: ArrayLike | None = None) -> Items:
        return averaged(name, *self._vectors(name, X), counts)

    def llr(
        self,
        enrol: Data,
        test: Data,
        trials: ArrayLike | None = None,
        *,
        enrol_counts: ArrayLike | None = None,
        test_counts: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return the log-likelihood ratios of "the same speaker" against "different speakers".

        Parameters
        ----------
        enrol, test : array-like of shape (n, D), or a list
            The items to compare. Each is one vector, of shape (D,), or a stack of several vectors
            from one speaker, of shape (m, D).
        trials : array-like of shape (n_trials, 2), optional
            The pairs to score, as indices into `enrol` and `test`. By default, all pairs.
        enrol_counts, test_counts : array-like of shape (n,), optional
            If each vector is an average, the number of vectors that it is the average of.

        Returns
        -------
        ndarray of shape (n_enrol, n_test) or (n_trials,)
        """
        model = self._model()
        sides = self._items("enrol", enrol, enrol_counts), self._items("test", test, test_counts)
        pairs = None if trials is None else check_trials(trials, *(len(s.sizes) for s in sides))
        return model.diagonalised.llr(*sides, pairs, self.scoring_norm)

    def transform(self, X: DataOrSource) -> Any:
        """Preprocess vectors, subtract `mean_`, and apply `transform_`.

        Parameters
        ----------
        X : array-like of shape (n, D), or a source
            The vectors.

        Returns
        -------
        ndarray of shape (n, d)
        """
        return self._as_output(self._coordinates(X), X)

    @property
    def _n_features_out(self) -> int:
        return len(self.transform_)

    def _coordinates(self, X: Any) -> np.ndarray:
        if is_source(X):
            frames = self._bind(stream_frames(X))[1]
            return frames.joined(lambda piece: self._coordinates(piece.X), 8 * frames.n_features)
        return self._model().diagonalised.coordinates(self._items("X", X), self.scoring_norm)

    def fit_transform(
        self, X: DataOrSource, speakers: ArrayLike | None = None, **options: Any
    ) -> Any:
        """Fit the model, and `transform` the same vectors.

        Parameters
        ----------
        X, speakers
            As for `fit`.
        **options
            `callback` and `checkpoint`, as in `fit`.

        Returns
        -------
        ndarray of shape (n, d)
        """
        return self.fit(X, speakers, **options).transform(X)

    def log_marginal(self, X: Data) -> float:
        """Return the joint log-density of vectors that come from one unknown speaker.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The speaker's vectors.

        Returns
        -------
        float
            The log-density of the vectors after preprocessing.
        """
        vectors, lengths = self._vectors("X", X)
        if lengths is not None and len(lengths) > 1:
            raise ValueError(
                f"X holds {len(lengths)} stacks, but log_marginal takes one speaker's vectors. "
                "Call it for each stack, or join them."
            )
        return self._model().diagonalised.log_marginal(vectors)

    def score(self, X: DataOrSource, speakers: ArrayLike | None = None) -> float:
        """Return the average log-likelihood per vector.

        Parameters
        ----------
        X, speakers
            As for `fit`.

        Returns
        -------
        float
            The sum of `log_marginal` over the speakers, divided by the number of vectors.
        """
        return self._average_log_likelihood(read_speakers(X, speakers)[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.allow_nan = True, False
        return tags


def check_trials(trials: ArrayLike, n_enrol: int, n_test: int) -> np.ndarray:
    """Return checked indices, (n_trials, 2)."""
    table = np.asarray(trials)
    if table.size == 0:
        return np.zeros((0, 2), np.int64)
    if table.ndim != 2 or table.shape[1] != 2:
        raise ValueError(f"trials must have shape (n_trials, 2), but has shape {table.shape}.")
    if table.dtype == bool:
        raise ValueError("trials must hold pairs of indices; for a mask, pass np.argwhere(mask).")
    if table.dtype.kind != "i":
        table = check_whole("trials", table.ravel(), None, 0).reshape(-1, 2)
    pairs = contiguous(table, np.int64)
    if (row := kernels().first_outside(pairs, n_enrol, n_test)) >= 0:
        raise ValueError(
            f"trials[{row}] is {pairs[row].tolist()}, but there are {n_enrol} enrol and {n_test} "
            "test items."
        )
    return pairs
