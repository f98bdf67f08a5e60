"""The forms of covariance.

Emissions hold one covariance for each component: (K, D) variances if the form is diagonal, and
otherwise (K, D, D) matrices. The *compact* shapes, which users see, are scikit-learn's.

mclust names a form by three letters, which say whether the volumes, the shapes and the orientations
of the components are Equal, Varying or the Identity. Four of its 14 are scikit-learn's.
"""

import copy
import functools
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import kernels
from ..data.checks import check_array, check_choice, check_shape
from .constraints import Chart, Limits, Mask, Positive, Real, Symmetric
from .decomposed import DecomposedChart
from .matrices import WORST_CONDITION, diagonal

Shape = tuple[int | None, ...]


class CovarianceForm(Real):
    """What the covariances of K components have in common.

    Attributes
    ----------
    letters : str
        mclust's name for it.
    group_size : int or None
        How many consecutive components may share anything; None for all.
    """

    letters: str
    is_diagonal = False
    group_size: int | None = None

    def within(self, group_size: int | None) -> Self:
        """Return the same form, for components in groups of this size."""
        form = copy.copy(self)
        form.group_size = group_size
        return form

    def contains(self, other: "CovarianceForm", is_single: bool = False) -> bool:
        """Return whether all covariances of another form, perhaps just one, are of this form."""
        theirs = other.letters.replace("V", "E") if is_single else other.letters
        pairs = zip(self.letters, theirs, strict=True)
        return all("IEV".index(mine) >= "IEV".index(own) for mine, own in pairs)

    @property
    def relaxed(self) -> "CovarianceForm":
        """The form whose `estimate` the M-step takes, before it applies the floor."""
        return self

    @property
    def unstretched(self) -> "CovarianceForm":
        """The same form with varying volumes, since an equal volume can hide a collapse."""
        if not self.letters.startswith("EV"):
            return self
        return read_form("V" + self.letters[1:], self.group_size)

    def shape(self, K: int, D: int | None) -> Shape:
        """Return the compact shape."""
        return (K, D) if self.is_diagonal else (K, D, D)

    def compact(self, covariances: np.ndarray) -> np.ndarray:
        """Return a copy in the compact shape."""
        return covariances.copy()

    def repeated(self, compact: np.ndarray, K: int, D: int | None) -> np.ndarray:
        """Undo `compact`."""
        return compact

    def expand(self, name: str, value: ArrayLike, K: int, D: int | None) -> np.ndarray:
        """Check covariances or precisions, compact or not, and return one for each component."""
        array, shape, each = (
            check_array(name, value),
            self.shape(K, D),
            CovarianceForm.shape(self, K, D),
        )
        is_compact = array.ndim != len(each)
        check_shape(name, array, shape if is_compact else each)
        if not self.is_diagonal:
            check_shape(name, array, (*array.shape[:-1], array.shape[-2]))
        self.check(name, array)
        if not self.is_diagonal:
            array = 0.5 * np.add(array, array.mT, order="C")
        return self.repeated(array, K, D) if is_compact else array

    def n_tied(self, K: int) -> int:
        """Return how many consecutive components have the same covariance."""
        return 1

    def n_pooled(self, D: int) -> int:
        """Return how many columns have the same variance."""
        return 1

    def over_components(self, values: np.ndarray) -> np.ndarray:
        """Give each component the total over those that have the same covariance."""
        return values

    def pooled(self, scatter: np.ndarray) -> np.ndarray:
        """Average the scatter over columns that share a variance, and sum it over components."""
        return scatter

    def estimate(self, scatter: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the likeliest covariances, given each component's scatter and count."""
        counts = np.maximum(self.over_components(counts), 1e-300)
        return self.pooled(scatter) / counts.reshape(-1, *[1] * (scatter.ndim - 1))

    def largest(self, variances: np.ndarray) -> np.ndarray:
        """Give each of (K, D) variances the largest among those that must be the same."""
        return variances

    def frozen(self, components: np.ndarray) -> np.ndarray:
        """Return which covariances can be kept, (K,), if those of these components are to be."""
        return self.over_components(~components) == 0


class Full(CovarianceForm, Symmetric):
    """A matrix for each component."""

    letters = "VVV"


class Tied(Full):
    """One matrix for all components, or for each group of them."""

    letters = "EEE"

    @property
    def is_shared(self) -> bool:  # type: ignore[override]
        return self.group_size is None

    def shape(self, K: int, D: int | None) -> Shape:
        return (D, D) if self.group_size is None else (K // self.group_size, D, D)

    def compact(self, covariances: np.ndarray) -> np.ndarray:
        return covariances[0 if self.group_size is None else slice(0, None, self.group_size)].copy()

    def repeated(self, compact: np.ndarray, K: int, D: int | None) -> np.ndarray:
        return compact.reshape(-1, *compact.shape[-2:]).repeat(self.n_tied(K), axis=0)

    def n_tied(self, K: int) -> int:
        return min(K, self.group_size or K)

    def over_components(self, values: np.ndarray) -> np.ndarray:
        size = self.n_tied(len(values))
        return np.repeat(values.reshape(-1, size, *values.shape[1:]).sum(axis=1), size, axis=0)

    def pooled(self, scatter: np.ndarray) -> np.ndarray:
        return self.over_components(scatter)

    def largest(self, variances: np.ndarray) -> np.ndarray:
        size = self.n_tied(len(variances))
        return variances.reshape(-1, size, variances.shape[1]).max(axis=1).repeat(size, axis=0)

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        is_first = np.arange(len(value)) % self.n_tied(len(value)) == 0
        return super().independent(value, is_free) & is_first[:, None, None]

    def from_free(self, free: np.ndarray) -> np.ndarray:
        K = len(free)
        return self.repeated(super().from_free(free[:: self.n_tied(K)]), K, None)


class Diagonal(CovarianceForm, Positive):
    """A variance for each component and column."""

    letters = "VVI"
    is_diagonal = True


class Spherical(Diagonal):
    """One variance for each component."""

    letters = "VII"

    def shape(self, K: int, D: int | None) -> Shape:
        return (K,)

    def compact(self, covariances: np.ndarray) -> np.ndarray:
        return covariances[:, 0].copy()

    def repeated(self, compact: np.ndarray, K: int, D: int | None) -> np.ndarray:
        return compact[:, None].repeat(D or 1, axis=1)

    def n_pooled(self, D: int) -> int:
        return D

    def pooled(self, scatter: np.ndarray) -> np.ndarray:
        K, D = scatter.shape
        return self.repeated(scatter.sum(axis=1) / D, K, D)

    def largest(self, variances: np.ndarray) -> np.ndarray:
        return np.broadcast_to(variances.max(axis=1, keepdims=True), variances.shape)

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        chosen = np.zeros(value.shape, bool)
        chosen[:, 0] = True
        return chosen if is_free is None else chosen & is_free

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return self.repeated(np.exp(free[:, 0]), *free.shape)


class Decomposed(CovarianceForm):
    """Covariances that share a volume, a shape or an orientation (Celeux and Govaert, 1995).

    The form's constraints and the variance floor interact, so `constrained` applies both at once.
    """

    def __init__(self, letters: str) -> None:
        self.letters, self.is_diagonal = letters, letters[2] == "I"
        self.is_shared = "V" not in letters
        self.is_curved = not self.is_shared
        self.is_affine = letters[1] == letters[2] != "I"  # it survives any linear map of the rows

    @property
    def relaxed(self) -> CovarianceForm:
        return FORMS["diag" if self.is_diagonal else "full"]

    def check(self, name: str, value: np.ndarray) -> None:
        self.relaxed.check(name, value)

    def limits(self, value: np.ndarray) -> Limits:
        return self.relaxed.limits(value)

    def n_sharing(self, K: int) -> int:
        """Return how many consecutive components have something in common."""
        return min(K, self.group_size or K)

    def n_pooled(self, D: int) -> int:
        return D if self.letters[1] == "I" else 1

    def _letters_of_groups(self, n_groups: int) -> bytes:
        return self.letters.encode() * n_groups

    def constrained(
        self, own: np.ndarray, counts: np.ndarray, floors: np.ndarray, present: np.ndarray
    ) -> np.ndarray:
        """Return the likeliest covariances that have this form and respect the floors.

        Parameters
        ----------
        own : ndarray of shape (K, D) or (K, D, D)
            What each component's rows would give it alone.
        counts : ndarray of shape (K,)
        floors : ndarray of shape (K, D)
            Along each of its axes, a component is at least as wide as these variances are.
        present : ndarray, shaped as `own`
            Where the steps that have no closed form begin.
        """
        K = len(own)
        arrays = own.reshape(K, -1), counts, floors, present.reshape(K, -1)
        letters = self._letters_of_groups(K // self.n_sharing(K))
        found = kernels().constrain_covariances(letters, *map(np.ascontiguousarray, arrays))
        return found.reshape(own.shape)

    def estimate(self, scatter: np.ndarray, counts: np.ndarray) -> np.ndarray:
        own = self.relaxed.estimate(scatter, counts)
        return self.constrained(own, counts, WORST_CONDITION**2 * abs(diagonal(own)) + 1e-290, own)

    def frozen(self, components: np.ndarray) -> np.ndarray:
        return FORMS["tied"].within(self.group_size).frozen(components)

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        first, others = _own_entries(self.letters, value.shape[1])
        chosen = np.empty(value.shape, bool)
        chosen[...], chosen[:: self.n_sharing(len(value))] = others, first
        return chosen if is_free is None else chosen & is_free

    def chart(self, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None) -> Chart:
        return DecomposedChart(self, reference, is_free)


@functools.lru_cache(maxsize=64)
def _own_entries(letters: str, D: int) -> np.ndarray:
    """Return the places of a `DecomposedChart` that a group's first has, and that the rest have."""
    has = {"I": (False, False), "E": (True, False), "V": (True, True)}
    volume, shape, orientation = (np.array(has[letter]) for letter in letters)
    chosen = np.zeros((2, D), bool)
    if orientation.any():
        chosen = np.tri(D, k=-1, dtype=bool) & orientation[:, None, None]
    diagonal(chosen)[...] = shape[:, None]
    diagonal(chosen)[:, 0] = volume
    return chosen


class Mixed(Decomposed):
    """A form for each group of matrices, as the codes of its letters, (n_groups, 3).

    It has the coordinates of free matrices, from which `constrained` leads back to the forms.
    """

    def __init__(self, codes: np.ndarray, group_size: int | None) -> None:
        self.codes, self.group_size = codes, group_size

    @property
    def unstretched(self) -> CovarianceForm:
        codes = self.codes.copy()
        codes[codes[:, 1] == ord("V"), 0] = ord("V")
        return Mixed(codes, self.group_size)

    def _letters_of_groups(self, n_groups: int) -> bytes:
        return self.codes.tobytes()

    def chart(self, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None) -> Chart:
        return self.relaxed.chart(reference, is_free, scale)


PLAIN_FORMS = {"full": Full(), "tied": Tied(), "diag": Diagonal(), "spherical": Spherical()}
ALL_FORMS = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
FORMS: dict[str, CovarianceForm] = {
    **PLAIN_FORMS,
    **{letters: Decomposed(letters) for letters in ALL_FORMS},
    **{form.letters: form for form in PLAIN_FORMS.values()},
}


def read_form(covariance_type: str, group_size: int | None = None) -> CovarianceForm:
    """Return the form that a setting names, for components in groups of this size."""
    try:
        form = FORMS[covariance_type]
    except (KeyError, TypeError):
        if isinstance(covariance_type, str) and covariance_type == "all":
            raise ValueError(
                'A model has one covariance_type. To choose among "all", use fastem.select(model, '
                'X, covariance_type="all").'
            ) from None
        form = FORMS[check_choice("covariance_type", covariance_type, FORMS)]
    return form if group_size is None else _within(form, group_size)


@functools.lru_cache(maxsize=256)
def _within(form: CovarianceForm, group_size: int) -> CovarianceForm:
    return form.within(group_size)
