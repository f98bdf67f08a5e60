"""The methods that assess a fitted mixture."""

from typing import Any, NamedTuple, Unpack

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..aliases import Data, DataOrSource, DiscreteResiduals, ErrorMethod
from ..data import Dataset
from ..data.channels import Channels
from ..data.checks import (
    Seed,
    check_array,
    check_integer,
    independent_generator,
)
from ..data.memory import require_draws
from ..emissions.marginals import Marginals
from ..estimator.gates import GatedEstimator
from ..inference.mixture import MixtureModel
from ..inference.truncated import TruncatedMixtureModel
from ..parameters.simplex import SIMPLEX
from ..uncertainty.errors import StandardErrors
from ..uncertainty.methods import Request, standard_errors
from .diagnostics import GoodnessOfFit, goodness_of_fit, tail_probabilities
from .noise import has_noise, log_certainty


class Decomposition(NamedTuple):
    """The result of `decompose`: two terms whose sum is the log-likelihood.

    Attributes
    ----------
    lower_bound : float
        The bound that the M-step maximises.
    kl : float
        The Kullback-Leibler divergence, which the E-step reduces to 0.
    """

    lower_bound: float
    kl: float


class MixtureAssessing(GatedEstimator[MixtureModel]):
    """The part of `BaseMixture` that gives criteria, diagnostics and standard errors."""

    def _criterion(self, name: str, raw: Dataset) -> float:
        if name != "icl" or not has_noise(self._model()):
            return super()._criterion(name, raw)
        model, data = self._bind_new(raw)
        return super()._criterion("bic", raw) - 2 * log_certainty(model, data) / data.nat

    def aic(
        self, X: DataOrSource, sample_weight: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> float:
        """Return Akaike's information criterion (AIC).

        Parameters
        ----------
        X, sample_weight, **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        float
            ``2 * n_parameters_ - 2 * log_likelihood``. Lower is better.

        References
        ----------
        Akaike (1974). A new look at the statistical model identification. IEEE Transactions on
        Automatic Control.
        """
        return self._criterion("aic", self._stream(X, sample_weight=sample_weight, **channels))

    def bic(
        self, X: DataOrSource, sample_weight: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> float:
        """Return the Bayesian information criterion (BIC).

        Parameters
        ----------
        X, sample_weight, **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        float
            ``log(n) * n_parameters_ - 2 * log_likelihood``. Lower is better.

        References
        ----------
        Schwarz (1978). Estimating the dimension of a model. Annals of Statistics.
        """
        return self._criterion("bic", self._stream(X, sample_weight=sample_weight, **channels))

    def icl(
        self, X: DataOrSource, sample_weight: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> float:
        """Return the integrated completed likelihood (ICL): BIC plus a penalty for overlap.

        Parameters
        ----------
        X, sample_weight, **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        float
            Lower is better. It favours components that are well separated.

        References
        ----------
        Biernacki, Celeux and Govaert (2000). Assessing a mixture model for clustering with the
        integrated completed likelihood. IEEE Transactions on Pattern Analysis and Machine
        Intelligence.
        """
        return self._criterion("icl", self._stream(X, sample_weight=sample_weight, **channels))

    def residuals(
        self,
        X: Data,
        *,
        discrete: DiscreteResiduals = "random",
        random_state: Seed = 0,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return quantile residuals (pseudo-residuals), to check the fit of each column.

        Each is a value's quantile under the model, converted to a z-score. If the model is
        correct, each column of residuals has a standard normal distribution.

        Parameters
        ----------
        X
            As for `GaussianMixture.partial_fit`.
        discrete : {"random", "middle"}
            A count or a category covers a range of quantiles. "random" draws one from that range,
            which makes the residuals exactly normal, and "middle" takes its midpoint.
        random_state : int, Generator or RandomState
            Seeds the draws for ``discrete="random"``.
        **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        ndarray of shape (n, D)
            The residuals, with NaN for missing values.

        References
        ----------
        Dunn and Smyth (1996). Randomized quantile residuals. Journal of Computational and Graphical
        Statistics.
        """
        model, data = self._bind_new(self._read(X, **channels))
        data.require_exact("Residuals")
        if isinstance(model, TruncatedMixtureModel):
            raise ValueError(
                "Residuals are not available for a truncated mixture. To check the fit, compare "
                "the data with rows from sample()."
            )
        weights = np.broadcast_to(model.point.weights, (len(data), model.n_components))
        if gate := model.point.gates.get("weights"):
            weights = gate.probabilities(gate.inputs(data))
        cells = Marginals(model.emission, data.values(), data.given_columns, weights)
        return data.restored(cells.residuals(discrete, random_state))

    def tail_probabilities(
        self, X: Data, *, n_draws: int = 100_000, random_state: Seed = 0
    ) -> np.ndarray:
        """Return a p-value for each row, to detect outliers.

        It is the probability that a row drawn from the model has a density at least as low. So
        flagging the rows below 0.01 gives false alarms for 1% of ordinary rows.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data. A row with missing values is judged by its observed values.
        n_draws : int
            The number of rows to simulate for the comparison.
        random_state : int, Generator or RandomState
            Seeds the simulation.

        Returns
        -------
        ndarray of shape (n,)
            Values from ``1 / (1 + n_draws)`` to 1.
        """
        model, data = self._bind_new(self._read(X))
        n_draws = require_draws(check_integer("n_draws", n_draws, 1), 3 * data.n_features)
        return tail_probabilities(model, data, n_draws, independent_generator(random_state))

    def goodness_of_fit(self, X: Data, sample_weight: ArrayLike | None = None) -> GoodnessOfFit:
        """Test whether a latent class model reproduces the frequencies of the response patterns.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data that the model was fitted to: categorical or binary, with no missing values.
        sample_weight
            As for `GaussianMixture.fit`.

        Returns
        -------
        GoodnessOfFit
            A named tuple of the likelihood-ratio statistic `g_squared`, Pearson's `chi_square`,
            the degrees of freedom `dof`, and `p_value`. A small p-value means a poor fit.

        References
        ----------
        Goodman (1974). Exploratory latent structure analysis using both identifiable and
        unidentifiable models. Biometrika.
        """
        return goodness_of_fit(*self._bind(self._read(X, sample_weight=sample_weight)))

    def standard_errors(
        self,
        X: DataOrSource,
        sample_weight: ArrayLike | None = None,
        *,
        method: ErrorMethod | None = None,
        clusters: ArrayLike | None = None,
        n_resamples: int = 499,
        random_state: Seed = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> StandardErrors:
        """Return the standard errors of the parameters. Pass the same data as to `fit`.

        Parameters
        ----------
        X, sample_weight
            As for `GaussianMixture.fit`.
        method : {"observed", "sandwich", "bootstrap"}, optional
            "observed" inverts the observed information matrix, and assumes that the model is
            correct. "sandwich" (robust errors) and "bootstrap" do not assume that. The default is
            "observed", or "sandwich" if there are `clusters` or sampling weights.
        clusters : array-like of shape (n,) or (n_groups,), optional
            For cluster-robust errors, the cluster of each row or group, such as its school or
            household. Only different clusters are assumed to be independent.
        n_resamples : int
            The number of fits for "bootstrap".
        random_state : int, Generator or RandomState, optional
            Seeds the bootstrap. By default, the model's `random_state` is used.
        labels, **channels
            As for `GaussianMixture.fit`.

        Returns
        -------
        StandardErrors
            Has the same attributes as the model, such as `weights_`, which hold their standard
            errors. Its `interval` method gives confidence intervals.

        Warns
        -----
        DegenerateFitWarning
            If the data cannot determine some parameters. The message names them.
        ConvergenceWarning
            If the parameters are not at a maximum of the likelihood of these data.

        References
        ----------
        Jamshidian and Jennrich (2000). Standard errors for EM estimation. Journal of the Royal
        Statistical Society, Series B.

        White (1982). Maximum likelihood estimation of misspecified models. Econometrica.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal([0] * 100 + [10] * 100)[:, None]
        >>> model = fastem.GaussianMixture(2, random_state=0).fit(X)
        >>> model.standard_errors(X).weights_.round(3)
        array([0.035, 0.035])
        """
        data = self._stream(X, sample_weight=sample_weight, labels=labels, **channels)
        return standard_errors(self, data, Request(method, clusters, n_resamples, random_state))

    def decompose(
        self, X: Data, responsibilities: ArrayLike, *, covariates: Any = None
    ) -> Decomposition:
        """Split the total log-likelihood into EM's lower bound and a KL divergence.

        Parameters
        ----------
        X
            As for `GaussianMixture.partial_fit`.
        responsibilities : array-like of shape (n, K)
            Any probabilities q of the components for each row. Each row must sum to 1.
        covariates
            As for `GaussianMixture.fit`.

        Returns
        -------
        lower_bound : float
            ``E_q[log p(x, k) - log q(k)]``, summed over the rows.
        kl : float
            ``KL(q || posterior)``, summed over the rows. It is 0 if q is ``predict_proba(X)``.

        References
        ----------
        Neal and Hinton (1998). A view of the EM algorithm that justifies incremental, sparse, and
        other variants. In Learning in Graphical Models.
        """
        model, data = self._bind_new(self._read(X, covariates=covariates))
        if data.is_grouped:
            raise ValueError("decompose takes independent rows, not groups. Pass X ungrouped.")
        q = check_array("responsibilities", responsibilities, (len(data), model.n_components))
        SIMPLEX.check("responsibilities", q)
        joint = model.log_joint(data.values())
        if gate := model.point.gates.get("weights"):
            joint += gate.as_tables(gate.log_probabilities(gate.inputs(data)))
        bound = (q[q > 0] * (joint[q > 0] - np.log(q[q > 0]))).sum()
        log_likelihood = scipy.special.logsumexp(joint, axis=1).sum()
        return Decomposition(float(bound), float(log_likelihood - bound))
