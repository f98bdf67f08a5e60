"""Random models, and data drawn from them."""

import numpy as np
import reference

import fastem
from fastem import emissions

FAMILIES = [
    *reference.COVARIANCE_TYPES,
    *(f"t-{form}" for form in reference.COVARIANCE_TYPES),
    *("poisson", "bernoulli", "categorical", "multinomial", "gamma", "product"),
]


def random_emission(family, K, D, rng, spread=1.0):
    """One of FAMILIES with random parameters. `spread` sets how far apart the means lie."""
    match family:
        case "poisson":
            return emissions.Poisson(rates=rng.uniform(2, 6, (K, D)))
        case "bernoulli":
            return emissions.Bernoulli(probabilities=rng.uniform(0.2, 0.8, (K, D)))
        case "categorical":
            return emissions.Categorical(probabilities=rng.dirichlet(np.full(5, 4), (K, D)))
        case "multinomial":
            return emissions.Multinomial(12, probabilities=rng.dirichlet(np.full(D, 4), K))
        case "gamma":
            return emissions.Gamma(
                shapes=rng.uniform(2, 5, (K, D)), rates=rng.uniform(1, 2, (K, D))
            )
        case "product":
            kinds = ["poisson", "full", "categorical", "t-diag", "gamma"]
            columns = np.array_split(rng.permutation(D), min(D, len(kinds)))
            parts = zip(kinds, columns, strict=False)
            return emissions.Product([(random_emission(f, K, len(c), rng), c) for f, c in parts])
    form = family.removeprefix("t-")
    roots = rng.standard_normal((K, D, D + 2))
    scatter = 0.5 * roots @ roots.mT / (D + 2) + 0.5 * np.eye(D)
    parameters = {
        "means": spread * rng.standard_normal((K, D)) / np.sqrt(D),
        "covariances": reference.constrained(scatter, np.ones(K), form),
    }
    if family == form:
        return emissions.Gaussian(form, **parameters)
    return emissions.StudentT(form, dofs=rng.uniform(3, 9, K), **parameters)


def random_problem(family, N, K, D, spread=1.0, gaps=0.0, seed=0):
    """Weights, an emission, N rows from their mixture, and each row's component."""
    rng = np.random.default_rng(seed)
    weights, emission = rng.dirichlet(np.full(K, 20)), random_emission(family, K, D, rng, spread)
    components = rng.choice(K, N, p=weights)
    X = reference.draw(emission, components, rng)
    is_missing = rng.random((N, 1 if family == "multinomial" else D)) < gaps
    return weights, emission, np.where(is_missing, np.nan, X), components


def gaussian_mixture(weights, emission, **settings):
    """The GaussianMixture with these parameters."""
    return fastem.GaussianMixture.from_parameters(
        weights, emission.means, emission.covariances, emission.covariance_type, **settings
    )


def blobs(centres, size=200, seed=0):
    """`size` rows of unit spread around each centre, and the index of each row's centre."""
    labels = np.repeat(np.arange(len(centres)), size)
    X = np.reshape(centres, (len(centres), -1))[labels]
    return X + np.random.default_rng(seed).standard_normal(X.shape), labels


def state(model):
    """A model's attributes, in a form that `==` compares bit for bit."""
    if isinstance(model, np.ndarray):
        return model.shape, model.tolist() if model.dtype == object else model.tobytes()
    if isinstance(model, list | tuple):
        return [state(item) for item in model]
    if isinstance(model, dict):
        return {name: state(value) for name, value in model.items() if name != "_cache"}
    return state(vars(model)) if hasattr(model, "__dict__") else model
