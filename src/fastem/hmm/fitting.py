"""The methods that estimate an HMM's parameters and their standard errors."""

from typing import Any, Self, Unpack

from numpy.typing import ArrayLike

from ..aliases import Data, DataOrSource, ErrorMethod
from ..data import Dataset
from ..data.channels import Channels
from ..data.checks import (
    Seed,
)
from ..em.loop import Callback
from ..em.statistics import Statistics
from ..estimator.fit import fit
from ..estimator.gates import GatedEstimator
from ..estimator.naming import Names, adapt
from ..estimator.online import partial_fit
from ..inference.hmm import HMMModel
from ..storage.files import FilePath
from ..uncertainty.errors import StandardErrors
from ..uncertainty.methods import Request, standard_errors


class HMMFitting(GatedEstimator[HMMModel]):
    """The part of `BaseHMM` that learns from data."""

    def _read_data(self, X: Any, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        return self._coded(_named_after(X, self._stream(X, lengths, **channels)))

    def fit(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
        **channels: Unpack[Channels],
    ) -> Self:
        """Estimate the parameters. If the fit fails or is interrupted, the model is unchanged.

        Parameters
        ----------
        X : array-like of shape (n, D), a list of these, or a source
            The sequences, with a row for each time step (frame): concatenated, with `lengths`, or
            as a list. A 1-D array is one sequence of numbers. NaN marks a missing value. Data that
            do not fit in memory can come from a source with whole sequences in each batch: a list
            of .npy files, a `fastem.Source` or a Dask bag.
        lengths : array-like of shape (n_sequences,), optional
            The number of frames in each sequence, if `X` holds several one after another.
        sample_weight : array-like of shape (n_sequences,), optional
            How many times each sequence counts.
        labels : array-like of shape (n,), optional
            The state of each frame if it is known, and otherwise -1. With `label_groups`, give
            the frame's class instead.
        callback, checkpoint
            As for `GaussianMixture.fit`.
        covariates : data frame or array-like of shape (n, C), or a list of these, optional
            Explanatory variables. `start_covariates`, `transition_covariates` and a `Regression`
            emission name the columns that they use.
        groups : array-like of shape (n,) or str, optional
            An alternative to `lengths`: the ID of each row's sequence, or the name of the column
            or index level of `X` that holds it. The rows of different sequences may be mixed, and
            `sample_weight` may have a value for each row. A pandas groupby as `X` does the same.
        errors : array-like of shape (n, D) or (n, D, D), or a list of these, optional
            Known Gaussian measurement errors: a standard deviation for each value, or a
            covariance matrix for each frame.
        bounds, weight_kind
            As for `GaussianMixture.fit`.

        Returns
        -------
        self
            The fitted model.
        """
        data = self._read_data(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        return fit(self, data, callback, checkpoint)._warn_if_unused(channels, data)

    def partial_fit(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        step: float | None = None,
        **channels: Unpack[Channels],
    ) -> Self:
        """Update the model with one more batch of whole sequences, by online EM.

        If the model is not fitted yet, it is initialised from this batch.

        Parameters
        ----------
        X : array-like of shape (n, D), or a list of these
            The sequences: concatenated, with `lengths`, or as a list. A 1-D array is one sequence
            of numbers. NaN marks a missing value.
        lengths, sample_weight, labels
            As for `fit`.
        step
            As for `GaussianMixture.partial_fit`.
        **channels
            As for `fit`.

        Returns
        -------
        self
            The updated model.

        References
        ----------
        Cappé and Moulines (2009). On-line expectation-maximization algorithm for latent data
        models. Journal of the Royal Statistical Society, Series B.
        """
        data = self._read(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        return partial_fit(
            self, data if self.__sklearn_is_fitted__() else _named_after(X, data), step
        )

    def accumulate(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> Statistics:
        """Do one E-step, and return the sufficient statistics. The model is unchanged.

        Parameters
        ----------
        X, lengths, sample_weight, labels, **channels
            As for `fit`.

        Returns
        -------
        Statistics
            Has the total `log_likelihood`; the number of frames (`weight`); each state's expected
            `counts`, `starts` and `ends`, of shape (K,); the expected `transitions`, of shape
            (K, K); and the sums for the `emission`. Add the statistics of several batches with
            ``+``, and pass the sum to `update`.
        """
        return self._accumulate(
            self._stream(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        )

    def adapt(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        relevance: float = 16.0,
        *,
        parameters: Names = None,
        sample_weight: ArrayLike | None = None,
        n_iter: int = 1,
        **channels: Unpack[Channels],
    ) -> Self:
        """Adapt a copy of the model to new data, by MAP estimation with this model as the prior.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        relevance : float
            The strength of the prior, as a number of frames for each state or component. One that
            gets m of the new frames moves ``m / (m + relevance)`` of the way to their estimate.
        parameters : str or list of str, optional
            The parameters to adapt: "startprob", "transmat", "endprob" or any of the emission's.
            The default is the means or, if the emission has none, all of its parameters.
        sample_weight
            As for `fit`.
        n_iter : int
            The number of EM iterations.
        **channels
            As for `fit`.

        Returns
        -------
        estimator
            The adapted copy. This model is unchanged.

        References
        ----------
        Gauvain and Lee (1994). Maximum a posteriori estimation for multivariate Gaussian mixture
        observations of Markov chains. IEEE Transactions on Speech and Audio Processing.
        """
        data = self._stream(X, lengths, sample_weight=sample_weight, **channels)
        return adapt(self, data, relevance, parameters, n_iter)

    def standard_errors(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        method: ErrorMethod | None = None,
        clusters: ArrayLike | None = None,
        n_resamples: int = 499,
        random_state: Seed = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> StandardErrors:
        """Return the standard errors of the parameters. Pass the same data as to `fit`.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        method
            As for `GaussianMixture.standard_errors`.
        clusters : array-like of shape (n_sequences,) or (n,), optional
            For cluster-robust errors, the cluster of each sequence or frame, such as its school or
            household. Only different clusters are assumed to be independent.
        n_resamples, random_state
            As for `GaussianMixture.standard_errors`.
        sample_weight, labels, **channels
            As for `fit`.

        Returns
        -------
        StandardErrors
            Has the same attributes as the model, such as `transmat_` and `mean_stays_`, which
            hold their standard errors. Its `interval` method gives confidence intervals.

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
        >>> X = np.random.default_rng(0).normal(np.repeat([0, 10] * 5, 20))
        >>> model = fastem.GaussianHMM(2, random_state=0).fit(X)
        >>> model.standard_errors(X).means_.round(1)
        array([[0.1],
               [0.1]])
        """
        data = self._stream(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        return standard_errors(self, data, Request(method, clusters, n_resamples, random_state))


def _named_after(X: Any, data: Dataset) -> Dataset:
    """Name the only column of training data after the series that it came from.

    Series that are passed later need not match, since a name often just identifies a sequence.
    """
    name = getattr(X, "name", None) if hasattr(X, "to_frame") else None
    is_named = isinstance(name, str) and name and data.n_features == 1
    return data.replace(names=[name]) if is_named else data
