"""Gaussian mixtures, with scikit-learn's interface."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import CovarianceType, InitMethod
from ..bayes.dirichlet import Concentration
from ..bayes.normal import Normal
from ..data import Dataset, read_frames
from ..data.checks import Seed, check_array
from ..emissions import Gaussian, WithNoise
from ..emissions.base import Emission
from ..emissions.noise import without_noise
from ..estimator.attributes import (
    FLOOR,
    N_FEATURES,
    Attribute,
    attribute_names,
    compact_covariances,
    emitted,
)
from ..estimator.base import ABSENT
from ..estimator.columns import column_indices
from ..estimator.naming import Frozen
from ..parameters import matrices
from ..parameters.covariances import read_form
from .base import WEIGHTS, BaseMixture
from .forms import fit_forms
from .noise import has_noise, of_classes
from .precisions import PRECISIONS, PRECISIONS_CHOLESKY

NOISE = (
    Attribute(
        "noise_weight_",
        lambda model: model.emission.noise_weights[0] if has_noise(model) else ABSENT,
        "noise_weights",
    ),
    Attribute(
        "noise_bounds_",
        lambda model: model.emission.bounds.copy() if has_noise(model) else ABSENT,
        "bounds",
    ),
)


class GaussianMixture(BaseMixture):
    """A mixture of Gaussians, with the interface of scikit-learn's class of the same name.

    In shapes, K is the number of components and D the number of columns of the data.

    Parameters
    ----------
    n_components : int
        The number of components, K. `fastem.select` can choose it.
    covariance_type : str
        "full" gives each component its own covariance matrix, "tied" one matrix for all, "diag"
        its own variance for each column, and "spherical" a single variance. mclust's 14 names,
        such as "VEV", also work. Their three letters say whether the components' volumes, shapes
        and orientations are Equal, Varying or the Identity.
    uniform_noise : bool
        Whether to add a class for outliers, which is uniform over the bounding box of the
        training data. `predict` labels its rows -1.
    truncation : tuple (lower, upper), optional
        For data in which rows outside these limits were never recorded. Each limit is a number,
        an array of shape (D,) or None. The fitted parameters describe the population before
        truncation, while scores and samples describe the recorded rows.
    tol : float, optional
        Stop when an iteration changes the mean log-likelihood per row (plus any log-prior) by
        less than this. 0 runs all `max_iter` iterations. By default, the fit stops when it
        estimates that all further iterations together would gain a negligible amount.
    reg_covar : float, optional
        A constant to add to every variance. By default nothing is added, and variances are kept
        above a small minimum that is computed from the scale of each column.
    max_iter : int
        The maximum number of EM iterations.
    n_init : int
        How many times to repeat the whole fit, keeping the best result. The default
        initialisation already compares several starting points, so 1 is usually enough.
    init_params : {"auto", "split", "kmeans", "k-means++", "random", "random_from_data"}
        How to initialise. "auto" tries several starting points, and improves each by splitting
        and removing components. "split" starts with one component and splits until there are K.
        The others make one starting point, as in scikit-learn. None depends on the columns' units.
    weights_init : array-like of shape (K,), optional
        The initial weights of the components.
    means_init : array-like of shape (K, D), optional
        The initial means. The components then keep this order.
    precisions_init : array-like, optional
        The initial inverse covariances, in the shape of `precisions_`.
    prior : fastem.bayes.NormalInverseWishart or fastem.bayes.NormalGamma, optional
        A prior on each component's mean and covariance. The fit then finds the maximum a
        posteriori (MAP) estimate.
    weights_prior : float, array-like of shape (K,) or fastem.bayes.Dirichlet
        The concentration of a Dirichlet prior on the weights. The default, 1, has no effect.
    warm_start : bool
        Whether `fit` continues from the current parameters, if the model has any.
    frozen : str, list or dict, optional
        The parameters that keep their initial values during a fit: any of "weights", "means",
        "covariances" and "components" (means and covariances). To freeze only some components,
        give a dict such as ``{"means": [0, 2]}``.
    label_groups : array-like of shape (K,), optional
        For fits with `labels` in which a class has several components: the class of each
        component, such as ``[0, 0, 1]``.
    top_n : int, optional
        Assign each row to only this many of its most probable components. This approximation
        speeds up mixtures with very many components.
    accelerate : bool
        Whether to extrapolate from recent iterations, so that fewer are needed. False runs
        plain EM.
    random_state : int, Generator or RandomState, optional
        Seeds all random choices. Pass an int to get the same result each time.
    n_threads : int, optional
        The number of threads. By default, all available cores are used. The result is the same
        for any number.
    progress : bool, optional
        Whether long fits show a progress bar. By default they do on a terminal or in a notebook.
    verbose : int
        If not 0, print the objective (the quantity that the fit maximises) during the fit.
    verbose_interval : int
        The number of iterations between the lines that `verbose` prints.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        The weight of each component. They sum to 1, not counting any uniform noise.
    means_ : ndarray of shape (K, D)
        The mean of each component.
    covariances_ : ndarray
        The shape is (K, D, D) for "full", (D, D) for "tied", (K, D) for "diag" and (K,) for
        "spherical", and the same for their mclust names VVV, EEE, VVI and VII. mclust's other
        types have (K, D) if the name ends in I, and otherwise (K, D, D).
    precisions_, precisions_cholesky_ : ndarray
        The inverse covariances and their Cholesky factors, in the shape of `covariances_`.
    noise_weight_ : float
        With `uniform_noise`, the fraction of the rows that are noise.
    noise_bounds_ : ndarray of shape (2, D)
        With `uniform_noise`, the lower and the upper limits of the noise.
    variance_floor_ : ndarray of shape (D,)
        The smallest variance that the fit allowed in each column.
    history_ : ndarray of shape (n_iter_,)
        The total log-likelihood, plus any log-prior, at the start of each iteration.
    n_iter_ : int
        The number of iterations, not counting those of the initialisation.
    converged_ : bool
        Whether the fit converged.
    collapsed_ : bool
        Whether the fit is degenerate, because a variance shrank to its allowed minimum.
    n_starts_ : int
        The number of independent starting points that were tried.
    n_agreeing_starts_ : int
        How many of the starting points led to the final optimum. If only one of many did, a better
        optimum may exist: try a larger `n_init`.
    statistics_ : Statistics
        The sufficient statistics from which the final parameters were computed.

    References
    ----------
    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
    Journal of the Royal Statistical Society, Series B.

    Celeux and Govaert (1995). Gaussian parsimonious clustering models. Pattern Recognition.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal(10, 1, (100, 2))])
    >>> model = fastem.GaussianMixture(2, random_state=0).fit(X)
    >>> model.weights_.round(2)
    array([0.75, 0.25])
    >>> model.predict([[0, 0], [9, 11]])
    array([0, 1])
    """

    _attributes = (
        WEIGHTS,
        emitted("means_", "means"),
        Attribute("covariances_", compact_covariances, "covariances"),
        *NOISE,
        FLOOR,
        N_FEATURES,
    )
    precisions_, precisions_cholesky_ = PRECISIONS, PRECISIONS_CHOLESKY
    covariance_type: CovarianceType
    uniform_noise: bool = False
    reg_covar: float | None
    means_init: ArrayLike | None
    precisions_init: ArrayLike | None
    prior: Normal | None
    means_: np.ndarray
    covariances_: np.ndarray
    variance_floor_: np.ndarray
    noise_weight_: float
    noise_bounds_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: CovarianceType = "full",
        uniform_noise: bool = False,
        truncation: tuple[Any, Any] | None = None,
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: InitMethod = "auto",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        prior: Normal | None = None,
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
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: CovarianceType = "full",
        **settings: Any,
    ) -> Self:
        """Build a mixture from known parameters, without fitting.

        Parameters
        ----------
        weights : array-like of shape (K,)
            The weight of each component. They must sum to 1.
        means : array-like of shape (K, D)
            The mean of each component.
        covariances : array-like
            In the shape that `covariances_` has for this `covariance_type`.
        covariance_type
            As for `GaussianMixture`.
        **settings
            Other arguments of the constructor.

        Returns
        -------
        GaussianMixture
            Ready to predict, score and sample. Its `fit` starts from these parameters.
        """
        settings = {"covariance_type": covariance_type, "warm_start": True, **settings}
        mixture = cls(np.shape(weights)[0], **settings)
        return mixture._given(weights_=weights, means_=means, covariances_=covariances)

    @property
    def _parameter_names(self) -> list[str]:
        unused = () if self.uniform_noise else [row.name for row in NOISE]
        return [name for name in super()._parameter_names if name not in unused]

    def __getstate__(self) -> dict[str, Any]:
        # Checkpoints identify a UBM by a hash of this state. Settings that were added after 0.1.0
        # are left out while they have their defaults, so that older checkpoints still match.
        state, later = super().__getstate__(), {"uniform_noise": False, "truncation": None}
        return {n: value for n, value in state.items() if n not in later or value is not later[n]}

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.uniform_noise, bool | np.bool_):
            raise ValueError(f"uniform_noise must be True or False, not {self.uniform_noise!r}.")

    def _fit_together(self, grid: Sequence[dict[str, Any]], data: Dataset) -> list[Self] | None:
        return fit_forms(self, grid, data) if type(self) is GaussianMixture else None

    def _gaussian(self, **parameters: Any) -> Gaussian:
        return Gaussian(
            self.covariance_type, reg_covar=self.reg_covar, prior=self.prior, **parameters
        )

    def _starting_emission(self, data: Dataset) -> Emission:
        given = self._gaussian(means=self.means_init, covariances=self.precisions_init)
        names = {"means": "means_init", "covariances": "precisions_init"}
        given = given.checked(self.n_components, data.n_features, names)
        if self.precisions_init is not None:
            given = given.replace(covariances=matrices.invert(given.covariances))
        return WithNoise(given) if self.uniform_noise else given

    def _read_emission(self) -> Emission:
        gaussian = self._gaussian(means=self.means_, covariances=self.covariances_)
        gaussian = gaussian.checked(self.n_components, None, attribute_names(self._attributes))
        # The check above would accept K different matrices even where they must be tied.
        check_array("covariances_", self.covariances_, gaussian.form.shape(*gaussian.means.shape))
        gaussian = gaussian.with_floor(vars(self).get("variance_floor_"))
        if not self.uniform_noise:
            return gaussian
        noisy = WithNoise(gaussian, noise_weights=self.noise_weight_, bounds=self.noise_bounds_)
        return noisy.checked(self.n_components, None, attribute_names(self._attributes))

    # Mixtures over some of the columns.

    def marginal(self, columns: Any) -> Self:
        """Return the marginal distribution of some columns.

        Parameters
        ----------
        columns : int, str or list of these
            The columns to keep, by index or by name.

        Returns
        -------
        GaussianMixture
            A model of these columns, in the order given.
        """
        model: Any = self._model()
        kept = self._column_indices(columns)
        gaussian = without_noise(model.emission)
        covariances = gaussian.covariances[:, kept]
        covariances = covariances if covariances.ndim == 2 else covariances[:, :, kept]
        return self._over(kept, model.weights, gaussian.means[:, kept], covariances)

    def condition(self, values: Mapping[Any, float]) -> Self:
        """Return the conditional distribution of the other columns, given the values of some.

        Parameters
        ----------
        values : dict
            Maps the index or name of each known column to its value.

        Returns
        -------
        GaussianMixture
            A model of the remaining columns.

        See Also
        --------
        impute : The conditional mean for many rows at once (Gaussian mixture regression).
        """
        model: Any = self._model()
        if not isinstance(values, Mapping):
            raise ValueError("values must be a dict from a column's index or name to its value.")
        gaussian, noise_weight = without_noise(model.emission), None
        means, covariances = gaussian.means, gaussian.covariances
        given = self._column_indices(list(values))
        kept = np.setdiff1d(np.arange(means.shape[1]), given)
        if not len(kept):
            raise ValueError("values has every column, so none is left to model. Leave one out.")
        row = np.full(means.shape[1], np.nan)
        row[given] = check_array("values", list(values.values()), (len(given),))
        weights = model.posteriors(read_frames(row[None]))[0]
        if has_noise(model):
            noise_weight = of_classes(model, read_frames(row[None]))[0, -1]
            weights = model.replace(emission=gaussian).posteriors(read_frames(row[None]))[0]
        if covariances.ndim == 2:
            return self._over(kept, weights, means[:, kept], covariances[:, kept], noise_weight)
        precisions = matrices.invert(covariances)[:, kept]
        covariances = matrices.invert(precisions[:, :, kept])
        pull = precisions[:, :, given] @ (row[given] - means[:, given])[:, :, None]
        means = means[:, kept] - (covariances @ pull)[:, :, 0]
        return self._over(kept, weights, means, covariances, noise_weight)

    def _column_indices(self, columns: Any) -> np.ndarray:
        names = list(vars(self).get("feature_names_in_", ()))
        return column_indices(columns, names or range(self._model().n_features or 0))

    def _over(
        self,
        columns: np.ndarray,
        weights: np.ndarray,
        means: np.ndarray,
        covariances: np.ndarray,
        noise_weight: float | None = None,
    ) -> Self:
        """Return the mixture that has these parameters, for some of this one's columns."""
        of_columns = "variance_floor_", "feature_names_in_", "noise_bounds_"
        kept = {n: own[..., columns] for n in of_columns if (own := vars(self).get(n)) is not None}
        if self.uniform_noise:
            kept["noise_weight_"] = self.noise_weight_ if noise_weight is None else noise_weight
        name, form = self.covariance_type, read_form(self.covariance_type)
        if form.relaxed is not form and not form.is_shared:  # fewer columns need not have the form
            name = "diag" if form.is_diagonal else "full"
        # The prior and the truncation refer to all the columns, so they are dropped.
        blank = self._blank(
            prior=None, truncation=None, label_groups=self.label_groups, covariance_type=name
        )
        return blank._given(
            weights_=weights,
            means_=means,
            covariances_=read_form(name).compact(covariances),
            **kept,
        )
