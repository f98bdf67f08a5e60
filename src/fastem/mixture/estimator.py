"""Mixtures of any emission."""

import copy
from typing import Any, Self

from ..data.checks import Seed
from ..emissions import Emission
from .base import BaseMixture


class Mixture(BaseMixture):
    """A mixture of any family of distributions.

    Parameters
    ----------
    emission : Emission
        The family, such as ``fastem.emissions.StudentT()``. Any parameters that it has been
        given are where the fit starts.
    n_components : int
    tol, max_iter, n_init, init_params, weights_init, weights_prior, warm_start, frozen, \
label_groups, top_n, accelerate, random_state, n_threads, progress, verbose, verbose_interval
        As for `GaussianMixture`.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
    emission_ : Emission
        With the fitted parameters as its attributes.
    history_, n_iter_, converged_, collapsed_, statistics_
        As for `GaussianMixture`.
    """

    _parameter_names = ("weights_", "emission_")

    emission: Emission

    def __init__(
        self,
        emission: Emission,
        n_components: int = 1,
        *,
        tol: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Any = None,
        weights_prior: Any = 1.0,
        warm_start: bool = False,
        frozen: Any = None,
        label_groups: Any = None,
        top_n: int | None = None,
        accelerate: bool = True,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self._keep_settings(locals())

    @classmethod
    def from_parameters(cls, weights: Any, emission: Emission, **settings: Any) -> Self:
        """Return a mixture that is ready for use, from weights, (K,), and a complete emission."""
        mixture = cls(emission, len(weights), **{"weights_init": weights, **settings})
        mixture.weights_, mixture.emission_ = weights, emission
        mixture._write_model(mixture._model())
        return mixture

    def _first_emission(self, n_features: int) -> Any:
        return Emission.require(self.emission, "emission").checked(self.n_components, n_features)

    def _read_emission(self) -> Any:
        emission = Emission.require(self.emission_, "emission_", complete=True)
        return emission.checked(self.n_components)

    def _write_emission(self, emission: Any) -> None:
        self.emission_ = copy.deepcopy(emission)

    def _blank(self) -> Self:
        emission = self.emission.with_arrays(dict.fromkeys(self.emission.parameters))
        return super()._blank().set_params(emission=emission)
