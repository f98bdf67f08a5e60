"""A few iterations of every kind of model. Every start is given, so no search has a part in it."""

import copy
import functools

import numpy as np
from released import ingredients as i
from released.answers import attributes
from released.ingredients import LENGTHS, K, X

import fastem
from fastem import HMM, PLDA, GaussianHMM, GaussianMixture, Mixture, emissions

CASES = {}
STEPS = {"max_iter": 4, "tol": 0, "accelerate": False}
PASSES = {"n_iter": 4, "tol": 0, "accelerate": False, "init_params": ""}
FAMILIES = i.families()
PRIORS = {name: prior for name, (prior, _) in i.priors().items()}
SEQUENCE_WEIGHTS = [1, 2.5, 0.5, 1, 3, 2]


def outcome(model):
    found = attributes(model)
    if "models_" in found:
        found["models_"] = [outcome(own) for own in model.models_]
    return found


def case(name, start, action):
    assert name not in CASES
    CASES[name] = lambda: outcome(action(copy.deepcopy(start)))


def fit(name, start, *data, **more):
    case(name, start, lambda model: model.fit(*data, **more))


def holding(model, **parameters):
    for name, value in parameters.items():
        setattr(model, name, value)
    return model


def gmm(form="full", **settings):
    parameters = i.WEIGHTS, 0.6 * i.MEANS, i.covariances(form), form
    return GaussianMixture.from_parameters(*parameters, **STEPS | {"warm_start": True} | settings)


def mixture(emission, **settings):
    return Mixture(emission, K, weights_init=i.WEIGHTS, **STEPS, **settings)


def chain(model, **parameters):
    return holding(model, **{"startprob_": i.WEIGHTS, "transmat_": i.TRANSMAT} | parameters)


def hmm(form="diag", parameters=(), **settings):
    model = GaussianHMM(K, form, **PASSES | settings)
    return chain(model, means_=0.6 * i.MEANS, covars_=i.covariances(form), **dict(parameters))


def gmmhmm(form, **settings):
    pairs, model = i.pairs(form), fastem.GMMHMM(K, 2, covariance_type=form, **PASSES, **settings)
    spread = pairs.covariances
    spread = np.array([spread] * K) if form == "tied" else spread.reshape(K, 2, *spread.shape[1:])
    means = pairs.means.reshape(K, 2, 2)
    return chain(model, weights_=i.nested(pairs).weights, means_=means, covars_=spread)


def with_gaps(rows, is_whole):
    is_gap = np.isnan(np.resize(i.GAPPY, (len(rows), 1) if is_whole else rows.shape))
    return np.where(is_gap, np.nan, rows)


# Every emission.

for name, (emission, rows) in FAMILIES.items():
    models = {"HMM": (chain(HMM(emission, K, **PASSES), emission_=emission), LENGTHS)}
    if not name.startswith("Autoregressive"):
        models["Mixture"] = mixture(emission), None
    for kind, (model, lengths) in models.items():
        fit(f"{kind}-{name}", model, rows, lengths)
    kind, (model, lengths) = models.popitem()
    if name != "user":
        fit(f"{kind}-{name}-gaps", model, with_gaps(rows, "Multinomial" in name), lengths)
    weights = SEQUENCE_WEIGHTS if lengths else i.ROW_WEIGHTS
    fit(f"{kind}-{name}-weights", model, rows, lengths, sample_weight=weights)

for name, (emission, rows) in {
    "FactorAnalyser-isotropic": (
        copy.deepcopy(FAMILIES["FactorAnalyser"][0]).set_params(noise="isotropic"),
        i.WIDE,
    ),
    "StudentT-reg_covar": (
        i.gaussian("full", emissions.StudentT, dofs=[4, 6, 5], reg_covar=1e-3),
        X,
    ),
}.items():
    fit(f"Mixture-{name}", mixture(emission), rows)
for family, frozen in [
    ("StudentT-full", "dofs"),
    ("Gamma", "shapes"),
    ("FactorAnalyser", "loadings"),
    ("LinearGaussian", "coefficients"),
    ("Product", "1.rates"),
]:
    emission, rows = FAMILIES[family]
    fit(f"Mixture-{family}-frozen", mixture(emission, frozen=frozen), rows)


# The settings that mixtures and HMMs share.

for form in i.FORMS:
    fit(f"GaussianMixture-{form}", gmm(form), X)
    fit(f"GaussianMixture-{form}-gaps", gmm(form), i.GAPPY, sample_weight=i.ROW_WEIGHTS)
    fit(f"GaussianMixture-{form}-reg_covar", gmm(form, reg_covar=1e-3), X)
    fit(f"GaussianMixture-{form}-top_n", gmm(form, top_n=2), X)
    fit(f"GaussianMixture-{form}-frozen-means", gmm(form, frozen="means"), X)
    prior = {"diag": "NormalGamma", "spherical": "NormalGamma-spherical"}.get(form)
    prior = PRIORS[prior or "NormalInverseWishart"]
    fit(f"GaussianMixture-{form}-prior", gmm(form, prior=prior, weights_prior=[2, 3, 4]), X)
    fit(f"GaussianHMM-{form}", hmm(form), X, LENGTHS)
    fit(f"GaussianHMM-{form}-gaps", hmm(form), i.GAPPY, LENGTHS, sample_weight=SEQUENCE_WEIGHTS)
    beliefs = {"means_prior": 0.5, "means_weight": 2, "covars_weight": 6}
    beliefs["covars_prior"] = i.covariances(form)
    fit(f"GaussianHMM-{form}-prior", hmm(form, **beliefs), X, LENGTHS)
    fit(f"GMMHMM-{form}", gmmhmm(form), X, LENGTHS)
fit("GMMHMM-prior", gmmhmm("diag", weights_prior=3.0, means_weight=2.0), X, LENGTHS)
fit("GMMHMM-params", gmmhmm("tied", params="tmc"), X, LENGTHS)
inits = {"weights_init": i.WEIGHTS, "means_init": i.MEANS, "precisions_init": i.SCATTER}
fit("GaussianMixture-inits", GaussianMixture(K, **STEPS, **inits), X)

for kind, build, lengths in [("GaussianMixture", gmm, None), ("GaussianHMM", hmm, LENGTHS)]:
    fit(f"{kind}-labels", build(), X, lengths, labels=i.LABELS)
    groups = np.where(i.LABELS < 0, -1, i.LABELS // 2)
    fit(f"{kind}-label_groups", build(label_groups=[0, 0, 1]), X, lengths, labels=groups)
    own = ["startprob", "transmat"] if lengths else ["weights"]
    for name in [*own, "covariances", "components"]:
        fit(f"{kind}-frozen-{name}", build(frozen=name), X, lengths)
        fit(f"{kind}-frozen-one-{name}", build(frozen={name: [1]}), X, lengths)


# Chains.

ENDS = {"endprob_": np.array([0.02, 0.05, 0.03])}
ONWARD = {"startprob_": np.eye(K)[0], "transmat_": i.ONWARD}
for name, model in {
    "priors": hmm(startprob_prior=2.0, transmat_prior=1 + 5 * i.TRANSMAT),
    "params": hmm(params="tm"),
    "min_covar": hmm(min_covar=1.2),
    "scaling": hmm(implementation="scaling"),
    "stationary": hmm(stationary=True),
    "stationary-prior": hmm(stationary=True, transmat_prior=2.0),
    "stationary-sparse": hmm("diag", {"transmat_": i.ring()}, topology=i.ring(), stationary=True),
    "end-probabilities": hmm("diag", ENDS, end_probabilities=True),
    "frozen-endprob": hmm("diag", ENDS, end_probabilities=True, frozen={"endprob": [0]}),
    "end-states": hmm(end_states=[0, -1]),
    "end-both": hmm("diag", ENDS, end_probabilities=True, end_states=[0, -1]),
    "left-to-right": hmm("diag", ONWARD, topology="left-to-right"),
    "left-to-right-end": hmm("diag", ONWARD, topology="left-to-right", end_states=[-1]),
    "zeros": hmm("diag", {"transmat_": i.RING, "startprob_": np.array([0.5, 0.5, 0])}),
    "mask": hmm("diag", {"transmat_": i.RING}, topology=i.RING > 0, transmat_prior=2.0),
    "sparse": hmm("diag", {"transmat_": i.ring()}, topology=i.ring()),
    "viterbi": hmm(training="viterbi"),
}.items():
    fit(f"GaussianHMM-{name}", model, X, LENGTHS)
fit("GaussianHMM-one-sequence", hmm(), X)

SHARES, RATES = FAMILIES["Multinomial"][0].probabilities, FAMILIES["Poisson"][0].rates


def categorical(**settings):
    return chain(fastem.CategoricalHMM(K, **PASSES, **settings), emissionprob_=SHARES)


fit("CategoricalHMM", categorical(), i.SYMBOL, LENGTHS)
fit("CategoricalHMM-prior", categorical(emissionprob_prior=2.0), i.SYMBOL, LENGTHS)
tallies = chain(fastem.MultinomialHMM(K, 10, **PASSES), emissionprob_=SHARES)
fit("MultinomialHMM", tallies, i.TALLIES, LENGTHS)
for name, settings in {"": {}, "-prior": {"lambdas_prior": 2.0, "lambdas_weight": 0.5}}.items():
    model = chain(fastem.PoissonHMM(K, **PASSES, **settings), lambdas_=RATES)
    fit(f"PoissonHMM{name}", model, i.COUNTS, LENGTHS)


# Variational Bayes, from a posterior that is worth ten rows for each component.

TEN = np.full(K, 10.0)


def bayesian_mixture(form, weights="dirichlet_process"):
    model = fastem.BayesianGaussianMixture(
        K, covariance_type=form, weight_concentration_prior_type=weights, warm_start=True, **STEPS
    )
    counts = 30 * i.WEIGHTS
    return holding(
        model,
        weight_concentration_prior_=1.0,
        weight_concentration_=(counts, 31 - counts.cumsum()) if "process" in weights else counts,
        mean_prior_=np.zeros(2),
        mean_precision_prior_=0.1,
        covariance_prior_={"diag": np.ones(2), "spherical": 1.0}.get(form, np.eye(2)),
        degrees_of_freedom_prior_=2.0,
        means_=0.6 * i.MEANS,
        covariances_=i.covariances(form),
        mean_precision_=TEN,
        degrees_of_freedom_=10.0 if form == "tied" else TEN,
        random_state=0,
    )


def believing(model, **tables):
    for stem, table in ({"startprob": i.WEIGHTS, "transmat": i.TRANSMAT} | tables).items():
        holding(model, **{f"{stem}_prior_": 1.0 * (table > 0), f"{stem}_posterior_": 10 * table})
    return model


def bayesian_hmm(form, **tables):
    dofs = 10.0 if form == "tied" else TEN
    return holding(
        believing(fastem.VariationalGaussianHMM(K, form, random_state=0, **PASSES), **tables),
        means_prior_=np.zeros((K, 2)),
        means_posterior_=0.6 * i.MEANS,
        beta_prior_=np.full(K, 0.1),
        beta_posterior_=TEN,
        dof_prior_=dofs / 5,
        dof_posterior_=dofs,
        scale_prior_=i.covariances(form),
        scale_posterior_=10 * i.covariances(form),
    )


for form in i.FORMS:
    fit(f"BayesianGaussianMixture-{form}", bayesian_mixture(form), X)
    model = bayesian_mixture(form, "dirichlet_distribution")
    fit(f"BayesianGaussianMixture-{form}-gaps", model, i.GAPPY, sample_weight=i.ROW_WEIGHTS)
    fit(f"VariationalGaussianHMM-{form}", bayesian_hmm(form), X, LENGTHS)
fit("BayesianGaussianMixture-labels", bayesian_mixture("full"), X, labels=i.LABELS)
fit("VariationalGaussianHMM-zeros", bayesian_hmm("full", transmat=i.RING), i.GAPPY, LENGTHS)
fit("VariationalGaussianHMM-params", bayesian_hmm("full").set_params(params="tc"), X, LENGTHS)
symbolic = believing(fastem.VariationalCategoricalHMM(K, **PASSES), emissionprob=SHARES)
fit("VariationalCategoricalHMM", symbolic, i.SYMBOL, LENGTHS)


# Adaptation, and online EM.


def adapt(name, start, parameters, *data, **more):
    case(name, start, lambda model: model.adapt(*data, relevance=20, parameters=parameters, **more))


def batches(model, rows=X, **more):
    for batch in np.split(rows, 3):
        model.partial_fit(batch, **more)
    return model


for name, (emission, rows) in FAMILIES.items():
    model = HMM.from_parameters(i.WEIGHTS, i.TRANSMAT, emission)
    for parameter in [None, *emission.parameters]:
        adapt(f"adapt-{name}-{parameter or 'default'}", model, parameter, rows, LENGTHS)
    case(f"partial_fit-{name}", model, functools.partial(batches, rows=rows))
for parameter in "weights", "means", "covariances":
    adapt(f"adapt-GaussianMixture-{parameter}", gmm(), parameter, X)
for parameter in "startprob", "transmat", "endprob":
    model = hmm("diag", ENDS, end_probabilities=True)
    adapt(f"adapt-GaussianHMM-{parameter}", model, parameter, X, LENGTHS)
ALL = ["weights", "means", "covariances"]
adapt("adapt-GaussianMixture-all", gmm(), ALL, i.GAPPY, sample_weight=i.ROW_WEIGHTS, n_iter=3)
adapt("adapt-GaussianMixture-frozen", gmm(frozen={"components": [0]}), ALL, X)
adapt("adapt-GMMHMM-all", gmmhmm("diag"), ALL, X, LENGTHS)
for kind, model in {
    "GaussianMixture": gmm(),
    "GaussianHMM": hmm(),
    "BayesianGaussianMixture": bayesian_mixture("full"),
    "VariationalGaussianHMM": bayesian_hmm("full"),
}.items():
    case(f"partial_fit-{kind}", model, batches)
    case(f"partial_fit-{kind}-after-fit", model, lambda model: batches(model.fit(X)))
case("partial_fit-step", gmm(), functools.partial(batches, step=0.3))
case("partial_fit-first", GaussianMixture(K, **inits), batches)


# Classifiers.

DUO = GaussianMixture.from_parameters(
    [0.4, 0.6], [[-1, 0], [1, 0.5]], np.full((2, 2), 3.0), "diag", warm_start=True, **STEPS
)
BY_TALKER = i.TALKERS % 2
SOME_TALKERS = np.where(np.arange(len(i.TALKERS)) % 3, BY_TALKER, -1)
SPELLINGS = np.split(i.SYMBOL, 12)
for name, (model, items, labels, some) in {
    "diag": (DUO, X, i.STATES, i.LABELS),
    "full": (gmm(), i.UTTERANCES, BY_TALKER, SOME_TALKERS),
    "GaussianHMM": (hmm(), i.UTTERANCES, BY_TALKER, SOME_TALKERS),
    "GMMHMM": (gmmhmm("diag"), i.UTTERANCES, BY_TALKER, SOME_TALKERS),
    "CategoricalHMM": (categorical(), SPELLINGS, np.arange(12) % 2, np.arange(12) % 3 - 1),
}.items():
    classifier = functools.partial(fastem.GenerativeClassifier, model, random_state=0, **STEPS)
    fit(f"classifier-{name}-ml", classifier(), items, labels)
    fit(f"classifier-{name}-mmi", classifier("mmi"), items, labels)
    fit(f"classifier-{name}-adapted-mmi", classifier("mmi", relevance=8, scale=0.5), items, labels)
    fit(f"classifier-{name}-semi-supervised", classifier(unlabelled=-1), items, some)
weighted = fastem.GenerativeClassifier(DUO, "mmi", priors=i.WEIGHTS, smoothing=5, **STEPS)
fit("classifier-weights", weighted, X, i.STATES, i.ROW_WEIGHTS)


# Subspace models.


def factors(**settings):
    parameters = np.full(5, 2.5), i.LOADINGS[:2], np.full(5, 2.0)
    return fastem.FactorAnalysis.from_parameters(*parameters, warm_start=True, **STEPS, **settings)


def plda(settings, model):
    # The first fit learns the preprocessing and the prior; all of its parameters are replaced.
    model.set_params(**settings).fit(i.VECTORS, i.SPEAKERS).set_params(warm_start=True)
    holding(model, mean_=np.zeros(5), speaker_loadings_=i.LOADINGS[:, : model.n_components])
    if model.n_channels:
        holding(model, channel_loadings_=i.CHANNELS, noise_variance_=np.full(5, 2.0))
    else:
        model.within_covariance_ = 2 * np.eye(5)
    return model.fit(i.VECTORS, i.SPEAKERS)


for suffix, is_on in {"": True, "-plain": False}.items():
    common = {"minimum_divergence": is_on}
    fit(f"FactorAnalysis{suffix}", factors(**common), i.FACTORS)
    fit(f"FactorAnalysis-gaps{suffix}", factors(**common), i.GAPPY_FACTORS)
    fit(f"FactorAnalysis-weights{suffix}", factors(**common), i.FACTORS, None, i.ROW_WEIGHTS)
    fit(f"FactorAnalysis-isotropic{suffix}", factors(noise="isotropic", **common), i.FACTORS)
    for form in "diag", "full":
        for name, is_updated in {"": False, "-covariances": True}.items():
            model = fastem.TotalVariability.from_parameters(
                i.ubm(form), i.VARIABILITY, update_covariances=is_updated, **STEPS, **common
            )
            model.set_params(warm_start=True)
            fit(f"TotalVariability-{form}{name}{suffix}", model, i.UTTERANCES)
    for name, settings in {
        "": {},
        "-prior": {"prior": 5.0},
        "-low-rank": {"n_components": 2, "prior": 5.0},
        "-channels": {"n_components": 2, "n_channels": 2},
        "-preprocessing": {"whiten": True, "normalize_length": True},
    }.items():
        case(f"PLDA{name}{suffix}", PLDA(**STEPS, **common), functools.partial(plda, settings))
given = PLDA.from_parameters(np.ones(5), np.eye(5) + 0.5, np.diag([1.0, 2, 3, 4, 5]))
CASES["PLDA-adapt"] = lambda: [
    (adapted := given.adapt(i.VECTORS)).mean_,
    adapted.between_covariance_,
    adapted.within_covariance_,
]
