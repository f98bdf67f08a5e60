"""Mixtures of any emission."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import InitMethod
from ..bayes.dirichlet import Concentration
from ..data import Dataset
from ..data.checks import Seed
from ..emissions import Emission
from ..emissions.base import require_emission
from ..emissions.design import Terms
from ..estimator.attributes import EMISSION
from ..estimator.gates import logit_attribute, split_logits
from ..estimator.naming import Frozen
from ..estimator.symbols import AnyFamily, Family
from ..hidden.logit import Logit
from ..inference.mixture import MixtureModel
from ..parameters.tree import blank
from .base import WEIGHTS, BaseMixture


class Mixture(AnyFamily[MixtureModel, Family], BaseMixture):
    """A mixture of any family of distributions, such as t, Poisson or categorical.

    In shapes, K is the number of components, D the number of columns and P that of covariates.

    Parameters
    ----------
    emission : Emission or "auto"
        The family of distributions, such as ``fastem.emissions.StudentT()``. If it has parameter
        values, the fit starts from them. With "auto", each column of text, of categories or of at
        most four distinct whole numbers is `Categorical`, and the rest form one `Gaussian`.
    n_components
        As for `GaussianMixture`.
    weight_covariates : list of str or int, optional
        Makes the weights depend on these columns of `covariates` (an argument of `fit`), through a
        multinomial logistic regression. Give the columns by name or by index.
    truncation
        As for `GaussianMixture`. For counts that are recorded only if above 0, use ``(1, None)``.
    tol, max_iter, n_init, init_params, weights_init, weights_prior, warm_start
        As for `GaussianMixture`.
    frozen : str, list or dict, optional
        The parameters that keep their initial values during a fit: "weights", any parameter of the
        emission, or "components" for all of those. To freeze only some components, give a dict
        such as ``{"components": [0, 2]}``.
    label_groups, top_n, accelerate, random_state, n_threads, progress, verbose, verbose_interval
        As for `GaussianMixture`.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        The weight of each component. With `weight_covariates`, the weights at their mean values.
    weight_logit_ : Logit
        With `weight_covariates`, the regression: `coefficients`, (K, P), and `intercepts`, (K,).
    emission_ : Emission
        A fitted copy of `emission`. The parameters are its attributes, such as ``emission_.means``.
    families_ : dict
        The name of each column's family of distributions.
    symbols_ : dict of ndarray
        The categories of each categorical column, in the order of the emission's probabilities,
        with shape (n_categories,). Columns that already hold the codes 0, 1, 2, ... are left out,
        and the attribute is absent if that leaves none.
    history_, n_iter_, converged_, collapsed_, n_starts_, n_agreeing_starts_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    McLachlan and Peel (2000). Finite Mixture Models. Wiley.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson([2] * 500 + [20] * 500)[:, None]
    >>> model = fastem.Mixture(fastem.emissions.Poisson(), 2, random_state=0).fit(counts)
    >>> model.emission_.rates.round()
    array([[ 2.],
           [20.]])
    """

    _attributes = (logit_attribute("weights"), WEIGHTS, EMISSION)

    weight_covariates: Terms | None
    weight_logit_: Logit

    def __init__(
        self,
        emission: Family | Literal["auto"] = "auto",
        n_components: int = 1,
        *,
        weight_covariates: Terms | None = None,
        truncation: tuple[Any, Any] | None = None,
        tol: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: InitMethod = "auto",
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
        cls,
        weights: ArrayLike | Logit,
        emission: Family,  # type: ignore[misc]  # a constructor may take a covariant type
        **settings: Any,
    ) -> Self:
        """Build a mixture from known parameters, without fitting.

        Parameters
        ----------
        weights : array-like of shape (K,), or Logit
            The weight of each component, or a `fastem.Logit` if they depend on covariates.
        emission : Emission
            With values for all its parameters, such as ``Poisson(rates=[[2], [20]])``.
        **settings
            Other arguments of the constructor.

        Returns
        -------
        Mixture
            Ready to predict, score and sample. Its `fit` starts from these parameters.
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
