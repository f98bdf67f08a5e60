"""Normal-Wishart distributions as attributes, in the shapes of scikit-learn and hmmlearn."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from ..bayes.normal import Normal, check_dof
from ..data import Dataset
from ..data.checks import check_array, check_broadcast
from ..emissions import Gaussian
from ..emissions.base import require_room
from ..estimator.attributes import Attribute
from ..parameters.constraints import POSITIVE
from ..parameters.covariances import read_form
from .default_prior import measure_scales


class NormalAttributes:
    """Converts between a `Normal` distribution and the four estimator attributes that hold it.

    Parameters
    ----------
    names : sequence of str
        The attributes for the mean, the mean's precision, the degrees of freedom and the scale.
    covariance_type : str
        The estimator's setting, which decides the attributes' shapes.
    n_components : int
        The number of components, K.
    is_single : bool
        Whether the attributes hold one distribution that all components share.
    """

    def __init__(
        self, names: Sequence[str], covariance_type: str, n_components: int, is_single: bool = False
    ) -> None:
        self.covariance_type, self.form = covariance_type, read_form(covariance_type)
        if self.form.relaxed is not self.form:
            raise ValueError(
                f"covariance_type={covariance_type!r} has no conjugate posterior. Use one of "
                '"full", "tied", "diag" and "spherical", or fit a GaussianMixture or GaussianHMM.'
            )
        self.names, self.n_components, self.is_single = names, n_components, is_single

    def _shapes(self, D: int | None) -> list[tuple[Any, ...]]:
        """Return the shapes of the mean, its precision, the degrees of freedom and the scale."""
        each = () if self.is_single else (self.n_components,)
        own = () if self.form.is_shared else each
        spread = self.form.shape(1, D)[0 if self.form.is_shared else 1 :]
        return [(*each, D), each, own, (*own, *spread)]

    def read(self, attributes: Mapping[str, Any], n_features: int | None = None) -> Normal:
        """Check the attributes, and return the distribution of each of K components."""
        K, form, names = self.n_components, self.form, self.names
        D = check_array(names[0], attributes[names[0]], self._shapes(n_features)[0]).shape[-1]
        mean, mean_precision, dof, scale = (
            check_array(name, attributes[name], shape)
            for name, shape in zip(names, self._shapes(D), strict=True)
        )
        POSITIVE.check(names[1], mean_precision)
        check_dof(names[2], dof, self.covariance_type, D)
        if self.is_single and not form.is_shared:
            scale = np.repeat(scale[None], K, axis=0)
        arrays = np.full((K, D), mean), np.full(K, mean_precision), np.full(K, dof)
        scale = form.expand(names[3], scale, K, D)
        return Normal.of_type(self.covariance_type, *arrays, scale, n_tied=form.n_tied(K))

    def write(self, *arrays: np.ndarray) -> dict[str, Any]:
        """Return the attributes for four arrays that have a value for each component."""
        mean, mean_precision, dof, scale = arrays
        scale = self.form.compact(scale)
        fields = zip(
            self.names, (mean, mean_precision, dof, scale), self._shapes(None), strict=True
        )
        return {name: (a[0] if a.ndim > len(shape) else a).copy() for name, a, shape in fields}

    def as_prior(self, given: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
        """Return the attributes of a prior, with defaults for those that are not given.

        Errors name the constructor's argument, which is the attribute without its final underscore.
        """
        D = data.n_features
        require_room(Gaussian(), self.n_components, *[D] * (1 if self.form.is_diagonal else 2))
        found: dict[str, Any] = {name: given.get(name) for name in self.names}
        mean, mean_precision, dof, scale = self.names
        shapes = dict(zip(self.names, self._shapes(D), strict=True))
        if found[dof] is None:  # the smallest integer that gives a proper distribution
            found[dof] = 1 if self.form.is_diagonal else D
        dofs = check_broadcast(dof[:-1], found[dof], shapes[dof])
        check_dof(dof[:-1], dofs, self.covariance_type, D)
        if any(value is None for value in found.values()):
            if found[mean] is not None:
                found[mean] = check_broadcast(mean[:-1], found[mean], shapes[mean])
            scales = measure_scales(data, self.covariance_type, found[mean])
            defaults = {mean: scales.mean, mean_precision: scales.mean_precision}
            defaults[scale] = np.multiply.outer(dofs, scales.covariance)
            found = defaults | {name: value for name, value in found.items() if value is not None}
        if np.ndim(found[scale]) < 2 and not self.form.is_diagonal:  # only the diagonal is given
            found[scale] = np.diag(check_broadcast(scale[:-1], found[scale], (D,)))
        return {name: check_broadcast(name[:-1], found[name], shapes[name]) for name in self.names}


def normal_rows(
    names: Sequence[str], get: Callable[[Any], Sequence[np.ndarray]], is_single: bool = False
) -> list[Attribute]:
    """Return an estimator's `Attribute` entries for the four arrays that `get` reads."""

    def value(name: str, model: Any) -> object:
        emission = model.emission
        normal = NormalAttributes(names, emission.covariance_type, model.n_components, is_single)
        return normal.write(*get(emission))[name]

    roles = zip(names, ("means", "means", "covariances", "covariances"), "mmcc", strict=True)
    return [
        Attribute(name, functools.partial(value, name), part, letter)
        for name, part, letter in roles
    ]


def derived(name: str, source: str, get: Callable[[Any], Any]) -> np.ndarray:
    """Return a read-only property that `get` computes from the model."""

    def refuse(estimator: object, value: object) -> None:
        raise ValueError(
            f"{name} is computed from {source}, and cannot be set. Set {source} instead."
        )

    doc = f"Computed from `{source}`; read-only."
    return cast(np.ndarray, property(lambda estimator: get(estimator._model()), refuse, doc=doc))
