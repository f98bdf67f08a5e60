"""Standard errors by the observed information, the sandwich or the bootstrap."""

from typing import Any, NamedTuple

import numpy as np

from .._core.blas import serial_blas
from ..data import Dataset
from ..data.checks import Seed, check_choice, check_integer, independent_generator
from ..data.memory import require_memory
from ..data.warnings import listing
from ..em.stopping import LOOSEST
from ..estimator.em import EMEstimator
from ..estimator.many import copied
from ..exceptions import ConvergenceWarning, DegenerateFitWarning, warn
from ..inference.model import LatentModel
from ..parameters import tree
from .axes import COARSE_STEP, Axes, find_axes
from .bootstrap import refits
from .errors import StandardErrors
from .information import Information, observed_information, score_products
from .spread import UNIDENTIFIED, Spread
from .surface import Surface
from .units import Units

METHODS = ("observed", "sandwich", "bootstrap")
MOST_PARAMETERS = 2000  # memory grows with their square, and the algebra with their cube
COPIES = 40  # memory use, in P x P matrices: the steps, their models and attributes


class Request(NamedTuple):
    """The arguments of `standard_errors`, other than the data."""

    method: str | None
    clusters: Any
    n_resamples: int
    random_state: Seed


@serial_blas  # idle BLAS threads would take the cores from the E-steps
def standard_errors(estimator: EMEstimator, raw: Dataset, request: Request) -> StandardErrors:
    """Return the errors of a fitted estimator's parameters, given its training data."""
    estimator = copied(estimator)  # so that a later fit or edit cannot change the result
    method = _checked_method(estimator, raw, request)
    model, data, restore = estimator._as_latent(raw)
    exact = _with_exact_likelihood(model, method)
    surface = Surface(exact, data)
    axes = find_axes(surface)
    information = observed_information(surface, axes)
    if exact is model:
        _warn_unless_at_maximum(information)
    units = Units.of(data.replace(dtype=np.float64), request.clusters)
    steps, spread = _spread(surface, axes, information, units if method == "sandwich" else None)
    models = [surface.at(step) for step in (0 * surface.origin, *axes.inward, *steps, *-steps)]
    if restore:
        models = list(map(estimator._labelling(), map(restore, models)))
    if method == "bootstrap":
        rng = independent_generator(estimator._generator(request.random_state))
        units = Units.of(raw, request.clusters)
        models += refits(estimator, model, units, request.n_resamples, rng)
    nearby = [estimator._with_model(_unwrapped(own, models[0])) for own in models]
    errors = StandardErrors(estimator, method, nearby, spread)
    if len(spread.doubts):
        _report_unidentified(errors)
    return errors


def _unwrapped(model: Any, estimate: Any) -> Any:
    """Return the model with each angle within pi of the estimate's, so that they compare."""
    kinds, centres, arrays = tree.kinds(estimate), estimate.arrays(), model.arrays()
    near = {name: kinds[name].near(own, centres[name]) for name, own in arrays.items()}
    changed = {name: own for name, own in near.items() if own is not arrays[name]}
    return model.with_arrays(changed) if changed else model


def _checked_method(estimator: EMEstimator, raw: Dataset, request: Request) -> str:
    """Check the request, and return its method. A survey's design needs the sandwich."""
    is_survey = raw.weight_kind == "sampling" or request.clusters is not None
    default = "sandwich" if is_survey else "observed"
    method = check_choice("method", default if request.method is None else request.method, METHODS)
    if method == "observed" and request.clusters is not None:
        raise ValueError('The observed information ignores clusters. Use method="sandwich".')
    check_integer("n_resamples", request.n_resamples, 2)
    if (size := estimator.n_parameters_) > MOST_PARAMETERS:
        raise ValueError(
            f"The model has {size:,} free parameters, but standard errors are for at most "
            f"{MOST_PARAMETERS:,}. Freeze those that are of no interest."
        )
    require_memory(8 * COPIES * size**2, f"The covariance of {size} parameters")
    raw.ask_about_weights()
    return method


def _with_exact_likelihood(model: LatentModel, method: str) -> LatentModel:
    """Return the model without any approximate E-step, which only a bootstrap can allow for."""
    if model.is_variational:
        raise ValueError(
            "A variational model has a posterior, which says how uncertain its parameters are. "
            "For standard errors, fit the model by maximum likelihood."
        )
    switches = {name: False for name in ("top_n", "best_path_only") if getattr(model, name, False)}
    if switches and method != "bootstrap":
        raise ValueError(
            "A fit with top_n or Viterbi training does not maximise the likelihood, so the "
            'information matrix does not give its standard errors. Use method="bootstrap".'
        )
    return model.replace(**switches) if switches else model


def _warn_unless_at_maximum(found: Information) -> None:
    # A large fit may stop LOOSEST per parameter below its maximum. Wrong data leave 1 or more.
    if found.gain > max(1, 4 * LOOSEST * len(found.shares)):
        warn(
            "Standard errors are valid only at a maximum, but the log-likelihood of these data "
            f"could still rise by about {found.gain:.3g}. Pass the same data, weights, labels and "
            "groups as you did to fit, and check that the fit converged.",
            ConvergenceWarning,
        )


def _spread(
    surface: Surface, axes: Axes, found: Information, units: Units | None
) -> tuple[np.ndarray, Spread]:
    """Return the delta method's steps and their `Spread`. With `units`, use the sandwich."""
    directions = np.vstack([found.mixes @ axes.free, axes.vague])
    shares = np.append(np.maximum(found.shares, found.least), np.ones(len(axes.vague)))
    is_identified = np.append(found.shares > found.least, np.zeros(len(axes.vague), bool))
    loadings, doubts = (np.diag(shares**-0.5)[rows] for rows in (is_identified, ~is_identified))
    if units is not None:
        products = score_products(surface, directions[is_identified], _enough(units, surface.model))
        values, vectors = np.linalg.eigh(products)
        loadings = (vectors * np.sqrt(np.maximum(values, 0))).T @ loadings**2
    # Long enough for a quantity that is found by iteration, such as a rotated loading.
    sizes = np.minimum(0.1, COARSE_STEP / np.linalg.norm(directions / axes.units, axis=1))
    spread = Spread(len(axes.inward), loadings / 2 / sizes, doubts / 2 / sizes)
    return sizes[:, None] * directions, spread


def _enough(units: Units, model: LatentModel) -> Units:
    """Return the independent units for a sandwich, and warn if there are few."""
    units = units.in_stretches(model) if units.are_too_few_for(model) else units
    units.require_several("A sandwich")
    return units


def _report_unidentified(errors: StandardErrors) -> None:
    names = [row["parameter"] for row in errors.table() if row["status"] == UNIDENTIFIED]
    if names:
        warn(
            f"The information matrix is singular: the data do not identify {listing(names, 12)}. "
            "Other values fit equally well, so these have no standard errors. Try fewer "
            "components, or leave out a covariate that is collinear or separates the outcomes.",
            DegenerateFitWarning,
        )
