"""Mixtures of any emission."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..bayes.dirichlet import Concentration
from ..data import Dataset
from ..data.checks import Seed
from ..emissions import Emission
from ..emissions.base import require_emission
from ..emissions.design import Terms
from ..estimator.attributes import EMISSION
from ..estimator.gates import logit_attribute, split_logits
from ..estimator.naming import Frozen
from ..estimator.symbols import AnyFamily
from ..hidden.logit import Logit
from ..inference.mixture import MixtureModel
from ..parameters.tree import blank
from .base import WEIGHTS, BaseMixture


class Mixture(AnyFamily[MixtureModel], BaseMixture):
    """A mixture of any family of distributions.

    Parameters
    ----------
    emission : Emission or "auto"
        The family, such as ``fastem.emissions.StudentT()``. Any parameters that it has been
        given are where the fit starts. By default, columns of text, of categories or of up to
        four whole numbers get a `Categorical`, and the others one `Gaussian`.
    n_components : int
    weight_covariates : list of str or int, optional
        The columns of `covariates`, by name or by index, on which the weights depend by
        multinomial logit.
    truncation : tuple (lower, upper), optional
        As for `GaussianMixture`. ``(1, None)`` is for counts that are recorded only if above 0.
    tol, max_iter, n_init, init_params, weights_init, weights_prior, warm_start, frozen, \
label_groups, top_n, accelerate, random_state, n_threads, progress, verbose, verbose_interval
        As for `GaussianMixture`.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        With `weight_covariates`, the weights where each of them has its mean.
    weight_logit_ : Logit
        With `weight_covariates`: their `coefficients`, (K, P), and the `intercepts`, (K,).
    emission_ : Emission
        With the fitted parameters as its attributes.
    families_ : dict
        The name of each column's family.
    symbols_ : dict of ndarray
        For each column of text, categories or scattered codes, its symbols in the order of the
        emission's tables. It is absent if there is no such column.
    history_, n_iter_, converged_, n_starts_, n_agreeing_starts_, collapsed_, statistics_
        As for `GaussianMixture`.
    """

    _attributes = (logit_attribute("weights"), WEIGHTS, EMISSION)

    weight_covariates: Terms | None
    weight_logit_: Logit

    def __init__(
        self,
        emission: Emission | str = "auto",
        n_components: int = 1,
        *,
        weight_covariates: Terms | None = None,
        truncation: tuple[Any, Any] | None = None,
        tol: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: ArrayLike | None = None,
        weights_prior: Concentration = 1.0,
        warm_start: bool = False,
        frozen: Frozen = None,
        label_groups: ArrayLike | None = None,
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
    def from_parameters(
        cls, weights: ArrayLike | Logit, emission: Emission, **settings: Any
    ) -> Self:
        """Return a mixture that is ready for use, from a complete emission and its weights.

        Those are an array, (K,), or a `fastem.Logit`.
        """
        named, given = split_logits(weights=weights)
        settings = {"weights_init": given["weights_"], **named, **settings}
        mixture = cls(emission, np.shape(given["weights_"])[0], **settings)
        return mixture._given(**given, emission_=emission)

    def _starting_emission(self, data: Dataset) -> Emission:
        return self._model().emission if self._keeps_emission() else self._chosen_emission(data)

    def _read_emission(self) -> Emission:
        return require_emission(self.emission_, "emission_", True).checked(self.n_components)

    def _blank(self, **settings: object) -> Self:
        emission = self.emission if isinstance(self.emission, str) else blank(self.emission)
        return super()._blank(emission=emission, **settings)
