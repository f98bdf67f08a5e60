"""A classifier with one mixture or HMM for each class."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..aliases import Data
from ..data import Dataset
from ..data.checks import (
    Seed,
    check_array,
    check_choice,
    check_integer,
    check_number,
    check_positive,
    require_all,
)
from ..data.memory import zeros
from ..data.reading import scan
from ..data.warnings import listing
from ..em.loop import Run
from ..em.progress import Progress
from ..estimator.base import Estimator, columns_of
from ..estimator.fit import fit
from ..estimator.naming import Names, adapt
from ..estimator.symbols import SymbolEstimator
from ..estimator.threads import with_blas_alike
from ..exceptions import FitWarning, concerning, not_fitted, warn
from ..hmm.base import BaseHMM
from ..inference.hmm import HMMModel
from ..inference.model import LatentModel
from ..mixture.base import BaseMixture
from ..parameters.simplex import SIMPLEX
from ..start.climbing import is_better
from ..summary import Listing
from .class_models import ClassModels, class_scores, log_posteriors, require_possible
from .extended_baum_welch import trainable
from .items import item_blocks, read_items, without_weightless
from .labels import encode_labels, is_unknown, marks_beside, read_labels
from .mmi import ConditionalModel, Labelled, default_scale
from .semi_supervised import JointModel, PartlyLabelled, first_members

ClassEstimator = SymbolEstimator[Any]  # a mixture or an HMM
Model = TypeVar("Model", bound=BaseMixture | BaseHMM)


class GenerativeClassifier(Estimator, Generic[Model]):
    """A classifier that fits one mixture or HMM to each class, and predicts by Bayes' rule.

    It classifies rows or whole sequences; either is called an *item* below. A mixture treats the
    rows (frames) of a sequence as independent. C is the number of classes.

    Parameters
    ----------
    model : mixture or HMM estimator
        Each class gets its own copy, and the original is not modified. The classifier uses its
        `n_threads`.
    criterion : {"ml", "mmi"}
        "ml" maximises the joint likelihood of items and labels, and uses unlabelled items too.
        "mmi" (maximum mutual information) starts from that fit, and maximises the likelihood of the
        labels given the items.
    priors : array-like of shape (C,), optional
        The class probabilities, in the order of the sorted labels. By default they are estimated.
    relevance : float, optional
        If given, each class is MAP-adapted from `model`, which serves as a background model. Each
        background component counts as much as this many rows of data. If `model` is not fitted, a
        copy is first fitted to all the items.
    adapt : str or list of str, optional
        Which parameters to adapt, if `relevance` is given. By default, the means.
    scale : float, optional
        The power to which likelihoods are raised before Bayes' rule. The default is 1 for "ml". For
        "mmi" it is lowered until a typical item's second-best class has some probability.
    smoothing : float
        How strongly "mmi" is pulled towards the "ml" fit (I-smoothing), in rows per component.
    unlabelled : object
        The label that marks an unlabelled item, besides None and NaN. Pass None if there is no such
        label. "auto" means -1, but raises an error if the labels are exactly -1, 0 and 1. -1 is
        always a class if the only other label is 1, or if other labels are negative.
    max_iter : int
        The maximum number of iterations of MMI, and of semi-supervised EM. The initial fit of each
        class uses the limits of `model`.
    tol : float, optional
        Stop when such an iteration changes the objective per item by less than this. With 0, all
        `max_iter` iterations run. By default, stop when the estimated remaining gain is negligible.
    accelerate : bool
        Whether to speed up those iterations by extrapolating their steps.
    random_state : int, Generator or RandomState, optional
        The seed. By default, that of `model`.
    progress
        As for `GaussianMixture`.

    Attributes
    ----------
    classes_ : ndarray of shape (C,)
        The sorted labels.
    priors_ : ndarray of shape (C,)
        The probability of each class.
    models_ : list
        The fitted estimator of each class.
    background_ : estimator or None
        The background model, if `relevance` is given.
    scale_ : float
        The likelihood scale that predictions use.
    history_ : ndarray of shape (n_iter_ + 1,)
        The objective, including any penalty, at the start and after each iteration. If the classes
        were only fitted separately, it is the sum of their histories, with `n_iter_` entries.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether the fit converged.

    References
    ----------
    Povey and Woodland (2002). Minimum phone error and I-smoothing for improved discriminative
    training. Proceedings of ICASSP.

    Examples
    --------
    >>> y = np.repeat(["low", "high"], 50)
    >>> X = np.random.default_rng(0).normal(size=(100, 2)) + 5 * (y == "high")[:, None]
    >>> classifier = fastem.GenerativeClassifier(fastem.GaussianMixture(1)).fit(X, y)
    >>> classifier.predict([[0, 0], [5, 5]]).tolist()
    ['low', 'high']
    """

    model: Model
    criterion: Literal["ml", "mmi"]
    priors: ArrayLike | None
    relevance: float | None
    adapt: Names
    scale: float | None
    smoothing: float
    unlabelled: object
    max_iter: int
    tol: float | None
    accelerate: bool
    random_state: Seed
    progress: bool | None
    classes_: np.ndarray
    priors_: np.ndarray
    models_: list[Model]
    background_: Model | None
    scale_: float
    history_: np.ndarray
    n_iter_: int
    converged_: bool

    def __init__(
        self,
        model: Model,
        criterion: Literal["ml", "mmi"] = "ml",
        *,
        priors: ArrayLike | None = None,
        relevance: float | None = None,
        adapt: Names = None,
        scale: float | None = None,
        smoothing: float = 20.0,
        unlabelled: object = "auto",
        max_iter: int = 1000,
        tol: float | None = None,
        accelerate: bool = True,
        random_state: Seed = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def n_threads(self) -> int | None:  # type: ignore[override]
        """The number of threads, which is that of `model`."""
        return getattr(self.model, "n_threads", None)

    # Estimation.

    @with_blas_alike
    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
    ) -> Self:
        """Fit the model of each class.

        If the fit fails or is interrupted, the classifier is left unchanged.

        Parameters
        ----------
        X : array-like of shape (n, D), or n sequences
            The items. Sequences are a list of arrays of shape (T, D), or one array with `lengths`.
        y : array-like of shape (n,)
            The labels, of any sortable type. -1, None or NaN marks an unlabelled item.
        sample_weight : array-like of shape (n,), optional
            How many times each item counts.
        lengths : array-like of shape (n,), optional
            The number of rows in each sequence, if the sequences are concatenated in `X`.

        Returns
        -------
        self
            The fitted classifier.
        """
        self._check_settings()
        raw = read_items(
            X, lengths, sample_weight, isinstance(self.model, BaseHMM), self.model._takes_symbols
        )
        classes, codes = encode_labels(read_labels(y, raw), raw, self.unlabelled)
        raw, codes = without_weightless(raw), codes[raw.item_weights > 0]
        names = [f"class {label!r}" for label in classes.tolist()]
        sizes = np.bincount(codes + 1, raw.item_weights)[1:]
        priors, scale = self._first_priors(sizes), float(self.scale or 1)
        background = None if self.relevance is None else self._background(raw)
        # All the classes need the same codes for their symbols.
        raw = self.model._coded(raw) if background is None else background._recoded(raw)
        has_hidden_classes = background is None and bool((codes < 0).any())

        members = [[np.flatnonzero(codes == c) for c in range(len(classes))]]
        if has_hidden_classes:
            members = first_members(raw, codes, self._new_model())
        starts = [
            self._fit_separately(raw, own, names, background, has_hidden_classes) for own in members
        ]
        estimators = starts[0]
        history = _total_history(estimators) + (sizes * np.log(priors)).sum()
        n_iter, converged = len(history), all(own.converged_ for own in estimators)
        if has_hidden_classes or self.criterion == "mmi":
            models, items = bind(estimators, raw)
            if has_hidden_classes:
                candidates = [models, *(bind(start, raw)[0] for start in starts[1:])]
                run = self._fit_jointly(candidates, priors, PartlyLabelled(items, codes), names)
                models, priors = run.origin.models, run.origin.priors
            if self.criterion == "mmi":
                run = self._fit_conditionally(models, priors, Labelled(items, codes))
                models, scale = run.origin.models, run.origin.scale
            estimators = [own._with_model(m) for own, m in zip(estimators, models, strict=True)]
            history, n_iter = np.array(run.history), len(run.history) - 1
            converged = run.converged

        parameters = {
            "classes_": classes,
            "priors_": priors,
            "scale_": scale,
            "models_": estimators,
        }
        record = {"history_": history, "n_iter_": n_iter, "converged_": converged}
        return self._publish({**parameters, "background_": background, **record})

    def _check_settings(self) -> None:
        if not isinstance(self.model, BaseMixture | BaseHMM):
            raise ValueError(
                "model must be one of fastem's mixtures or HMMs, such as "
                f"fastem.GaussianMixture(4), not {self.model!r}."
            )
        self.model._check_settings()
        check_choice("criterion", self.criterion, ("ml", "mmi"))
        check_number("smoothing", self.smoothing)
        check_integer("max_iter", self.max_iter, 0)
        if self.tol is not None:
            check_number("tol", self.tol)
        if self.scale is not None:
            check_positive("scale", self.scale)
        if self.relevance is not None:
            check_number("relevance", self.relevance)
        elif self.adapt is not None:
            raise ValueError("adapt has no effect without relevance; set that too, such as to 16.")

    def _first_priors(self, sizes: np.ndarray) -> np.ndarray:
        if self.priors is None:
            return sizes / sizes.sum()
        priors = check_array("priors", self.priors, sizes.shape)
        require_all(priors > 0, "priors", priors, "positive")
        SIMPLEX.check("priors", priors)
        return priors

    def _new_model(self) -> ClassEstimator:
        model = copy.deepcopy(self.model)
        if self.random_state is not None:
            model.random_state = self.random_state
        return model

    def _frames(self, items: Dataset) -> Dataset:
        return items if isinstance(self.model, BaseHMM) else items.unordered()

    def _background(self, raw: Dataset) -> ClassEstimator:
        background = self._new_model()
        with concerning("the background model"):
            return (
                background
                if background.__sklearn_is_fitted__()
                else fit(background, self._frames(raw))
            )

    def _fit_separately(
        self,
        raw: Dataset,
        members: list[np.ndarray],
        names: list[str],
        background: ClassEstimator | None,
        is_start: bool,
    ) -> list[ClassEstimator]:
        """Fit or adapt each class on its own items, which keep the ranges of the whole data."""
        estimators = []
        for name, own in zip(names, members, strict=True):
            frames = self._frames(raw.take(own))
            with concerning(name, quiet=is_start):
                if background is None:
                    if frames.has_missing and not is_start:
                        _require_every_column(frames)
                    estimator = fit(self._new_model(), frames)
                else:
                    estimator = self._adapted(background, frames)
            # A prior that asks for zeros may have ruled out a symbol of an unlabelled item.
            if is_start and not estimator._model().is_monotone:
                estimator._adopt(estimator._model().smoothed())
            if self.criterion == "mmi":
                trainable(estimator._model())  # a mistake should show before the rest of the work
            estimators.append(estimator)
        return estimators

    def _adapted(self, background: ClassEstimator, frames: Dataset) -> ClassEstimator:
        estimator = adapt(background, frames, self.relevance or 0.0, self.adapt, 1)
        model, data = estimator._bind(frames)
        record = {"history_": np.array([model.log_likelihood(data)]), "converged_": True}
        return estimator._publish(columns_of(frames) | record)

    @serial_blas
    def _fit_jointly(
        self,
        candidates: list[list[LatentModel]],
        priors: np.ndarray,
        data: PartlyLabelled,
        names: list[str],
    ) -> Run:
        if candidates[0][0].is_variational:
            raise ValueError(
                f"Unlabelled items need point estimates, which {type(self.model).__name__} lacks. "
                "Use a model that is not variational, or leave those items out."
            )
        starts = [
            JointModel(models=models, priors=priors, learns_priors=self.priors is None)
            for models in candidates
        ]
        run = self._best_run(starts, data)
        for c, model in enumerate(run.origin.models):
            with concerning(names[c]):
                self.model._report(model, getattr(run.statistics, f"class{c}"), None)
        return run

    @serial_blas
    def _fit_conditionally(
        self, models: list[LatentModel], priors: np.ndarray, data: Labelled
    ) -> Run:
        models = [trainable(model) for model in models]
        start = ConditionalModel(
            models=models,
            anchors=models,
            priors=priors,
            scale=float(self.scale or default_scale(models, data)),
            smoothing=float(self.smoothing),
        )
        return self._best_run([start], data)

    def _best_run(self, starts: Sequence[ClassModels], data: Labelled | PartlyLabelled) -> Run:
        """Return the best run. Each takes one extra step, which evaluates its final `origin`."""
        tol = None if self.tol is None else self.tol * data.items.item_weights.sum()
        runs = [Run(start, data, self.accelerate) for start in starts]
        best = runs[0]
        with Progress(type(self).__name__, self.progress, 0, None) as progress:
            for run in runs:
                run.iterate(self.max_iter + 1, tol, progress.iterated)
                if is_better(run, best):
                    best = run
        best.report(self.max_iter, tol)
        return best

    # Inference.

    def _read(
        self, X: Data, lengths: ArrayLike | None, sample_weight: ArrayLike | None = None
    ) -> Dataset:
        if not self.__sklearn_is_fitted__():
            raise not_fitted(self)
        model = self.models_[0]
        return read_items(
            X, lengths, sample_weight, isinstance(model, BaseHMM), model._takes_symbols
        )

    def _log_posteriors(self, raw: Dataset) -> Iterator[np.ndarray]:
        """Yield the log-posteriors, (any, C), of one block of items after another."""
        (models, items), all_lost = bind(self.models_, raw), []
        for which, block in item_blocks(items, len(models)):
            scores = class_scores(models, block)
            if len(lost := np.flatnonzero(scores.max(axis=0) == -np.inf)):
                scores[:, lost] = class_scores([m.smoothed() for m in models], block.take(lost))
                all_lost += [f"{raw.unit} {which.start + i}" for i in lost]
            shares, evidence = log_posteriors(scores, np.asarray(self.priors_), self.scale_)
            require_possible(evidence > -np.inf, range(raw.n_items)[which], raw.unit)
            yield shares.T
        if all_lost:
            warn(
                f"No class can produce {listing(all_lost)}, so the class with the fewest "
                "impossible values is chosen. Give the model a prior to avoid zero probabilities.",
                FitWarning,
            )

    def _likeliest(self, raw: Dataset) -> np.ndarray:
        choices = [shares.argmax(axis=1) for shares in self._log_posteriors(raw)]
        return self.classes_[np.concatenate(choices)]

    def class_log_likelihoods(self, X: Data, *, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return each item's log-likelihood under each class, without the scale or the priors.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, C)
        """
        raw = self._read(X, lengths)
        return class_scores(*bind(self.models_, raw)).T

    def predict_log_proba(self, X: Data, *, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return the log of the posterior probability of each class.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, C)
        """
        view = self._view()
        raw = view._read(X, lengths)
        result, stop = zeros((raw.n_items, len(view.classes_))), 0
        for shares in view._log_posteriors(raw):
            start, stop = stop, stop + len(shares)
            result[start:stop] = shares
        return result

    def predict_proba(self, X: Data, *, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return the posterior probability of each class.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, C)
        """
        logs = self.predict_log_proba(X, lengths=lengths)
        return np.exp(logs, out=logs)

    def predict(self, X: Data, *, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return the most probable class of each item.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
        """
        view = self._view()
        return view._likeliest(view._read(X, lengths))

    def score(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy on the labelled items.

        Parameters
        ----------
        X, y, sample_weight, lengths
            As for `fit`.

        Returns
        -------
        float
            The weighted fraction that is classified correctly.
        """
        raw = self._read(X, lengths, sample_weight)
        labels = read_labels(y, raw)
        weights = raw.item_weights * ~is_unknown(
            labels, marks_beside(self.classes_, self.unlabelled)
        )
        if not weights.any():
            raise ValueError(f"y has no labelled {raw.unit} to score.")
        predicted, is_scored = self._likeliest(raw), weights > 0
        is_right = predicted[is_scored] == labels[is_scored]
        return float(np.average(is_right, weights=weights[is_scored]))

    def _facts(self) -> dict[str, object]:
        return {"classes": len(self.classes_), "likelihood scale": f"{self.scale_:.4g}"}

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        return [Listing.of_vectors("class", {"prior": self.priors_}, self.classes_)]

    # scikit-learn's conventions.

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        """The number of columns."""
        return self.models_[0].n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:  # type: ignore[override]
        """The names of the columns, if the training data had any."""
        return self.models_[0].feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return "models_" in vars(self)

    def __sklearn_clone__(self) -> Self:
        return self._unfitted()

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags  # only scikit-learn calls this

        tags = self.model.__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required = True
        return tags


def bind(estimators: Sequence[ClassEstimator], raw: Dataset) -> tuple[list[LatentModel], Dataset]:
    """Return the class models, and the items checked against them and arranged for them."""
    first, items = estimators[0]._bind_new(raw)
    models = [estimator._model() for estimator in estimators]
    if first is not models[0]:  # the items have new symbols
        pairs = zip(estimators, models, strict=True)
        models = [model.replace(emission=own._widened(model.emission)) for own, model in pairs]
    # Items are scored over all paths, and the statistics must agree.
    if isinstance(models[0], HMMModel):
        models = [model.replace(best_path_only=False) for model in models]
    return models, items


def _require_every_column(frames: Dataset) -> None:
    """Refuse a class that lacks a column which others have: its model there would be a guess."""
    (low, high), (least, most) = scan(frames.X)[0], frames.ranges
    if len(lacking := np.flatnonzero((low > high) & (least <= most))):
        raise ValueError(
            f"There are no values in {listing([frames.column(j) for j in lacking])}. Remove it "
            "from X, or set relevance so that this class borrows it from a background model."
        )


def _total_history(estimators: list[ClassEstimator]) -> np.ndarray:
    """Add up the classes' objectives, padding shorter histories with their last value."""
    histories = [estimator.history_ for estimator in estimators]
    longest = max(map(len, histories))
    return np.sum([np.pad(own, (0, longest - len(own)), "edge") for own in histories], axis=0)
