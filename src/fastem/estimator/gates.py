"""The settings and attributes by which weights, starts and transitions depend on covariates."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ..data import Dataset, read_frames
from ..data.groups import Grouping, require_same_rows
from ..data.inexact import limits_anything
from ..data.memory import require_draws
from ..em.statistics import Statistics
from ..emissions.design import Design, check_terms, covariates_alone, designs_in
from ..exceptions import DegenerateFitWarning, warn
from ..hidden.gated import dense_probabilities, gated
from ..hidden.logit import Logit
from ..inference.model import Latent, LatentModel
from ..summary import Listing
from .attributes import Attribute
from .base import ABSENT
from .symbols import SymbolEstimator


class GateNames(NamedTuple):
    """The setting that chooses a parameter's covariates, and the attribute that has its logit."""

    setting: str
    attribute: str
    title: str


GATES = {
    "weights": GateNames("weight_covariates", "weight_logit_", "log-odds of component"),
    "startprob": GateNames("start_covariates", "start_logit_", "log-odds of starting in"),
    "transmat": GateNames("transition_covariates", "transition_logit_", "log-odds of moving"),
}
SHOWN = {f"{parameter}_": names.attribute for parameter, names in GATES.items()}


def names_any(terms: Any) -> bool:
    """Return whether a setting asks for covariates, which None and an empty list do not."""
    return terms is not None and not (isinstance(terms, list | tuple) and not terms)


def logit_attribute(parameter: str, letter: str = "") -> Attribute:
    """Return the row, in an estimator's table, for a parameter's logit."""

    def get(model: LatentModel) -> object:
        gates = model.point.gates
        return copy.deepcopy(gates[parameter]) if parameter in gates else ABSENT

    return Attribute(GATES[parameter].attribute, get, parameter, letter)


class GatedEstimator(SymbolEstimator[Latent]):
    """An estimator whose weights, start or transitions may be *gated*: a logit on covariates.

    Their attribute, such as `transmat_`, then only shows their values at the covariates' means.
    """

    @abstractmethod
    def _read(self, *data: Any, **channels: Any) -> Dataset:
        """Check `X`, and an HMM's `lengths`, for a method that needs them in memory."""

    @abstractmethod
    def _stream(self, *data: Any, **channels: Any) -> Dataset:
        """Do as `_read`, for a method that can also take a source."""

    @property
    def _gated(self) -> dict[str, GateNames]:
        """The parameters for which the settings name covariates."""
        return {p: own for p, own in GATES.items() if names_any(vars(self).get(own.setting))}

    @property
    def _parameter_names(self) -> list[str]:
        gated = self._gated
        unused = [f"{p}_" if p in gated else own.attribute for p, own in GATES.items()]
        return [name for name in super()._parameter_names if name not in unused]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SHOWN and SHOWN[name] in vars(self):  # the logit would overrule the new value
            self._publish({SHOWN[name]: ABSENT, "statistics_": ABSENT})
        super().__setattr__(name, value)

    def _shown(self, model: Any) -> dict[str, object]:
        shown: dict[str, Any] = super()._shown(model)
        for parameter in model.point.gates:
            if isinstance(shown[f"{parameter}_"], np.ndarray):  # an edit would have no effect
                shown[f"{parameter}_"].flags.writeable = False
        return shown

    def _given_logits(self, attributes: Mapping[str, Any]) -> dict[str, Logit]:
        """Return checked copies of the logits among these attributes, by parameter."""
        found = {}
        for parameter, (_, name, _) in self._gated.items():
            if (logit := attributes.get(name)) is None:
                continue
            shape = (self.n_components,) * (2 if parameter == "transmat" else 1)
            if not isinstance(logit, Logit) or np.shape(logit.intercepts) != shape:
                raise ValueError(f"{name} must be a fastem.Logit of shape {shape}, not {logit!r}.")
            found[parameter] = Logit(
                logit.intercepts, logit.coefficients, logit.design, logit.allowed
            )
        return found

    def _designs(self, data: Dataset) -> dict[str, Design]:
        """Return the design of each gate for these training data."""
        named = ((p, own.setting, vars(self)[own.setting]) for p, own in self._gated.items())
        return {p: Design.of(check_terms(setting, terms), data) for p, setting, terms in named}

    def _starting_logits(
        self, attributes: Mapping[str, Any], designs: Mapping[str, Design]
    ) -> dict[str, Logit]:
        """Return the given logits that a fit can start from, as they have the right covariates."""
        found = {}
        for parameter, logit in self._given_logits(attributes).items():
            design, asked = designs[parameter], vars(self)[GATES[parameter].setting]
            if logit.design.terms in (design.terms, check_terms("covariates", asked)):
                is_alike = logit.design.levels == design.levels
                found[parameter] = logit.replace(design=design) if is_alike else logit
        return found

    def _warn_if_unused(self, channels: Mapping[str, Any], data: Dataset) -> Self:
        if not data.has_missing and limits_anything(channels.get("bounds")):
            warn(
                "The bounds have no effect, as X has no NaN. Put NaN wherever a value is "
                "censored, that is, known only to lie between the bounds.",
                UserWarning,
            )
        if channels.get("covariates") is not None and not designs_in(self._model()):
            warn(
                "The covariates have no effect, as no part of the model names any. Name them in "
                "a Regression, a Mixture's weight_covariates, or an HMM's start_covariates or "
                "transition_covariates.",
                UserWarning,
            )
        return self

    def _report(self, model: Latent, statistics: Statistics, data: Any) -> bool:
        for finding in model.point.findings(statistics, data.nat) if data else ():
            warn(finding, DegenerateFitWarning)
        return super()._report(model, statistics, data)

    def _gate_tables(self) -> list[Listing]:
        gates = self._model().point.gates
        return [gate.listing(GATES[parameter].title) for parameter, gate in gates.items()]


def at_means(logits: Mapping[str, Logit]) -> dict[str, np.ndarray]:
    """Return the attributes that show these logits."""
    return {f"{parameter}_": logit.at_means for parameter, logit in logits.items()}


def with_gates(
    model: Latent, logits: Mapping[str, Logit], designs: Mapping[str, Design] = {}
) -> Latent:
    """Add these logits to a model. A design that has none gets one with zero coefficients."""
    gates = {
        parameter: logits.get(parameter)
        or Logit.constant(dense_probabilities(model.point, parameter), design)
        for parameter, design in designs.items()
    } or logits
    return model.replace(hidden=gated(model.point, gates)) if gates else model


def split_logits(**given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings and the attributes for parameters that are arrays or logits."""
    logits = {GATES[p]: value for p, value in given.items() if isinstance(value, Logit)}
    attributes = {f"{p}_": v.at_means if isinstance(v, Logit) else v for p, v in given.items()}
    attributes |= {names.attribute: logit for names, logit in logits.items()}
    return {names.setting: logit.design.terms for names, logit in logits.items()}, attributes


def rows_to_draw(
    n_rows: int | None, n_features: int | None, covariates: Any, groups: Any
) -> Dataset:
    """Return `n_rows` rows, or else one for each row of the covariates and groups, or else one."""
    if covariates is None and groups is None:
        return covariates_alone(None, require_draws(1 if n_rows is None else n_rows, n_features))
    if groups is None:
        rows = covariates_alone(covariates)
    else:
        require_same_rows(covariates, "groups", groups, "covariates")
        size = Grouping.of(groups).lengths.sum()
        rows = read_frames(np.zeros((size, 1)), covariates=covariates, groups=groups)
    if n_rows not in (None, require_draws(len(rows), n_features)):
        given = "covariates" if groups is None else "groups"
        raise ValueError(
            f"n_samples is {n_rows}, but the {given} have {len(rows)} rows. Leave n_samples out."
        )
    return rows


def draw_indices(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a column's index for each row of `weights`, (n, K), in proportion to that row."""
    bounds = weights.cumsum(axis=1)
    return (bounds <= rng.random((len(bounds), 1)) * bounds[:, -1:]).sum(axis=1)
