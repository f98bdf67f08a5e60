"""The methods that apply a fitted mixture to rows."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data, DataOrSource
from ..data import Dataset
from ..data.channels import Channels
from ..data.checks import (
    Seed,
    check_index,
)
from ..data.groups import without_groups
from ..emissions.noise import WithNoise
from ..estimator.gates import GatedEstimator, draw_indices, rows_to_draw
from ..inference.few_rows import are_few_rows, infer_few
from ..inference.mixture import MixtureModel
from .noise import has_noise, likeliest_classes, of_classes


class MixturePredicting(GatedEstimator[MixtureModel]):
    """The part of `BaseMixture` that scores, classifies, imputes and draws rows."""

    def _infer_few(self, X: Any, output: str) -> np.ndarray | None:
        """Return an output of `infer_few`, or None if the general way is needed."""
        if not are_few_rows(X) or "symbols_" in vars(self):
            return None
        return infer_few(self._model(), X, output)

    @staticmethod
    def _posteriors(model: MixtureModel, data: Dataset) -> np.ndarray:
        return of_classes(model, data) if has_noise(model) else model.posteriors(data)

    def score_samples(self, X: DataOrSource, **channels: Unpack[Channels]) -> np.ndarray:
        """Return the log-density of each row.

        Parameters
        ----------
        X, **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        ndarray of shape (n,)
            Missing values are integrated out. With `groups`, each group's log-density is divided
            equally among its rows.
        """
        if not channels and (found := self._infer_few(X, "log_densities")) is not None:
            return found
        model, data = self._bind_new(self._stream(X, **channels))
        return data.restored(model.log_densities(data))

    def score(
        self,
        X: DataOrSource,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the mean log-likelihood per row.

        Parameters
        ----------
        X, y, sample_weight, **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        float
            Higher is better.
        """
        model, data = self._bind_new(self._stream(X, sample_weight=sample_weight, **channels))
        return float(model.log_likelihood(data) / data.total_weight)

    def predict(
        self, X: DataOrSource, *, labels: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> np.ndarray:
        """Return the most probable component of each row.

        Parameters
        ----------
        X, labels, **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        ndarray of shape (n,)
            The index of each row's component, or -1 for uniform noise.
        """
        is_bare = labels is None and not channels
        if is_bare and (found := self._infer_few(X, "choices")) is not None:
            return found
        model, data = self._bind_new(self._stream(X, labels=labels, **channels))
        choices = likeliest_classes(model, data) if has_noise(model) else model.choices(data)
        return data.restored(choices)

    def predict_proba(
        self, X: DataOrSource, *, labels: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> np.ndarray:
        """Return the posterior probability of each component for each row.

        Parameters
        ----------
        X, labels, **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        ndarray of shape (n, K)
            Each row sums to 1. If the model has uniform noise, that is one more column at the end.
        """
        is_bare = labels is None and not channels
        if is_bare and (found := self._infer_few(X, "posteriors")) is not None:
            return found
        model, data = self._bind_new(self._stream(X, labels=labels, **channels))
        return data.restored(self._posteriors(model, data))

    def impute(self, X: Data, **channels: Unpack[Channels]) -> Any:
        """Fill in missing values with their expectations, given the rest of their rows.

        A missing category is replaced by the most probable one. With `errors`, every value is
        replaced by the expectation of its true value.

        Parameters
        ----------
        X
            As for `GaussianMixture.partial_fit`.
        **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        ndarray or data frame of shape (n, D)
            A filled copy of `X`, which is a data frame if `X` is one.
        """
        model, data = self._bind_new(raw := self._read(X, **channels))
        return self._imputed(without_groups(X, channels.get("groups"))[0], raw, model.imputed(data))

    def sample(
        self,
        n_samples: int | None = None,
        random_state: Seed = None,
        *,
        covariates: Any = None,
        groups: Any = None,
        component: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw random rows from the model.

        Parameters
        ----------
        n_samples : int, optional
            The number of rows. The default is that of `covariates` or `groups`, and otherwise 1.
        random_state : int, Generator or RandomState, optional
            Seeds the draws. By default, the model's `random_state` is used.
        covariates : data frame or array-like of shape (n_samples, C), optional
            The covariates of each row to draw, if the model uses any.
        groups : array-like of shape (n_samples,), optional
            The group of each row to draw. All rows of a group come from the same component.
        component : int, optional
            Draw all the rows from this component.

        Returns
        -------
        X : ndarray of shape (n_samples, D)
            The rows, in the order of any `covariates` or `groups`, or else sorted by component.
        components : ndarray of shape (n_samples,)
            The component of each row, or -1 for uniform noise.
        """
        model, rng = self._model(), self._generator(random_state)
        rows = rows_to_draw(n_samples, model.n_features, covariates, groups)
        weights, n = model.drawn_weights, rows.n_items
        if component is not None:
            components = np.full(n, check_index("component", component, len(weights)))
        elif gate := model.point.gates.get("weights"):
            if rows.is_grouped:
                gate.design.require_constant(rows)
            inputs = gate.inputs(rows, rows.starts if rows.is_grouped else slice(None))
            components = draw_indices(gate.probabilities(inputs), rng)
        else:
            sizes = rng.multinomial(n, weights / weights.sum())
            components = np.repeat(np.arange(len(sizes)), sizes)
            if covariates is not None or rows.is_grouped:
                components = rng.permutation(components)
        components = components.repeat(rows.sizes) if rows.is_grouped else components
        model = model.predictive
        model = model.replace(emission=model.emission._given(rows))
        if isinstance(noisy := model.emission, WithNoise):
            is_noise = noisy._is_noise(components, rng) & (component is None)
            drawn, components = (
                noisy._draw(components, is_noise, rng),
                np.where(is_noise, -1, components),
            )
        else:
            drawn = model.draw(components, rng)
        return self._drawn(rows.restored(drawn)), rows.restored(components)
