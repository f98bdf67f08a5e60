"""The priors of a variational model, whose hidden part and emission each hold a posterior."""

from typing import Any

from .model import Latent


def as_prior(model: Latent) -> Latent:
    """Return the model whose prior is this one's posterior."""
    parts: Any = model
    return _with_priors(model, parts.hidden.beliefs, parts.emission.posterior)


def with_priors_of(model: Latent, other: Any) -> Latent:
    """Return the same posterior, under the priors of another model."""
    return _with_priors(model, other.hidden.priors, other.emission.prior)


def _with_priors(model: Latent, own: object, emitted: object) -> Latent:
    hidden, emission = model.hidden.replace(priors=own), model.emission.replace(prior=emitted)
    return model.replace(hidden=hidden, emission=emission)
