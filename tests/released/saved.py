"""Every kind of file: how the release wrote it, and what it is asked."""

import contextlib
import copy
import io
import shutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from released import ingredients as i
from released.answers import TOLERANCE, attributes, named, plain
from released.ingredients import LENGTHS, K, X

import fastem
import fastem.cli
from fastem import HMM, PLDA, GaussianHMM, GaussianMixture, Mixture, emissions, speech

FEW = 6  # rows whose answers are kept
CASES = {}


@dataclass
class Case:
    """`write(folder)` makes the files, and `ask(folder, load)` returns their answers."""

    write: Callable
    ask: Callable
    tolerance: float = TOLERANCE


def one_file(name, make, ask, tolerance=TOLERANCE):
    CASES[name] = Case(
        lambda folder: make().save(folder / "saved.npz"),
        lambda folder, load: ask(load(folder / "saved.npz")),
        tolerance,
    )


# Estimators, each with the statistics of some data.


def inferences(model, data):
    rows, found = data[0][:FEW], {"model": plain(model), "score": model.score(*data)}
    if isinstance(model, PLDA):
        enrol = [data[0][3:6], data[0][1]]
        found |= {"llr": model.llr(enrol, rows), "log_marginal": model.log_marginal(rows)}
        return found | {"transform": abs(model.transform(rows)[:, model.psi_ > 1e-6])}
    if isinstance(model, fastem.TotalVariability):
        return found | {"transform": model.transform(rows, return_cov=True)}
    methods = named(model, ["predict", "predict_proba", "score_samples", "transform", "decode"])
    found |= {name: method(rows) for name, method in methods.items()}
    criteria = named(model, ["elbo"]) or named(model, ["bic"])
    return found | {name: method(*data) for name, method in criteria.items()}


def learnt(model):
    """The attributes, less the long record of the fit, which `inferences` has."""
    records = "history_", "lower_bounds_", "loglike_", "monitor_"
    found = {name: value for name, value in attributes(model).items() if name not in records}
    return found | {"latest objectives": getattr(model, "history_", [])[-2:]}


def estimator(name, blank, *data, train=None):
    def write(folder):
        model = copy.deepcopy(blank)
        model = train(model) if train else model.fit(*data)
        model.save(folder / "saved.npz")
        model.accumulate(*data).save(folder / "statistics.npz")

    def ask(folder, load):
        model, statistics = load(folder / "saved.npz"), load(folder / "statistics.npz")
        found = inferences(model, data) | {"statistics": statistics}
        found["update"] = learnt(load(folder / "saved.npz").update(statistics))
        if not isinstance(model, PLDA):  # whose speakers may not come twice
            both = statistics + model.accumulate(*data)
            found["old and new"] = load(folder / "saved.npz").update(both).score(*data)
        if hasattr(model, "partial_fit"):
            found["partial_fit"] = learnt(model.partial_fit(data[0][:80]))
        return found

    CASES[name] = Case(write, ask)


def in_batches(model):
    return model.partial_fit(X[:100]).partial_fit(X[100:170]).partial_fit(X[170:])


FEW_STEPS = {"max_iter": 4, "tol": 0, "random_state": 0}
FEW_PASSES = {"n_iter": 4, "tol": 0, "random_state": 0}
PRIORS = {name: prior for name, (prior, _) in i.priors().items()}

for form in i.FORMS:
    for kind, limits, more in [
        (GaussianMixture, FEW_STEPS, ()),
        (fastem.BayesianGaussianMixture, FEW_STEPS, ()),
        (GaussianHMM, FEW_PASSES, (LENGTHS,)),
        (fastem.VariationalGaussianHMM, FEW_PASSES, (LENGTHS,)),
    ]:
        estimator(f"{kind.__name__}-{form}", kind(K, covariance_type=form, **limits), X, *more)
    estimator(f"GMMHMM-{form}", fastem.GMMHMM(K, 2, covariance_type=form, **FEW_PASSES), X, LENGTHS)

for name, settings in {
    "prior": {"prior": PRIORS["NormalInverseWishart"], "weights_prior": [2, 3, 4]},
    "frozen": {"means_init": i.MEANS, "weights_init": i.WEIGHTS, "frozen": {"means": [0]}},
    "settings": {"reg_covar": 0.01, "top_n": 2, "label_groups": [0, 0, 1], "warm_start": True},
}.items():
    estimator(f"GaussianMixture-{name}", GaussianMixture(K, **FEW_STEPS, **settings), X)

for name, settings in {
    "sparse": {"topology": i.ring()},
    "mask": {"topology": i.RING > 0},
    "left-to-right": {"topology": "left-to-right", "end_states": [-1]},
    "end-probabilities": {"end_probabilities": True},
    "stationary": {"stationary": True},
    "viterbi": {"training": "viterbi", "algorithm": "map"},
    "frozen": {"frozen": {"transmat": [0], "means": [1]}, "params": "tmc"},
    "priors": {
        **{"startprob_prior": 2.0, "transmat_prior": 1 + 5 * i.TRANSMAT},
        **{"means_prior": i.MEANS, "means_weight": 2, "covars_prior": 1, "covars_weight": 3},
    },
}.items():
    estimator(f"GaussianHMM-{name}", GaussianHMM(K, **FEW_PASSES, **settings), X, LENGTHS)

for kind, rows in [
    (fastem.CategoricalHMM, i.SYMBOL),
    (fastem.VariationalCategoricalHMM, i.SYMBOL),
    (fastem.MultinomialHMM, i.TALLIES),
    (fastem.PoissonHMM, i.COUNTS),
]:
    estimator(kind.__name__, kind(K, **FEW_PASSES), rows, LENGTHS)

for kind in GaussianMixture, fastem.BayesianGaussianMixture, GaussianHMM:
    estimator(f"{kind.__name__}-batches", kind(K, random_state=0), X, train=in_batches)
    estimator(f"{kind.__name__}-converged", kind(K, random_state=0), i.table(i.GAPPY))
estimator(
    "VariationalGaussianHMM-batches",
    fastem.VariationalGaussianHMM(K, random_state=0),
    X,
    train=in_batches,
)
estimator(
    "BayesianGaussianMixture-dirichlet",
    fastem.BayesianGaussianMixture(
        K, weight_concentration_prior_type="dirichlet_distribution", mean_prior=[0, 1], **FEW_STEPS
    ),
    X,
)
estimator("GaussianMixture-given", i.ubm(), X, train=lambda model: model)
estimator("GaussianMixture-adapted", i.ubm(), X, train=lambda model: model.adapt(X[:50] + 1))
BY_NAME = [(emissions.Gaussian(), ["height", "width"]), (emissions.Poisson(), ["visits", "calls"])]
estimator("Mixture-named", Mixture(emissions.Product(BY_NAME), K, **FEW_STEPS), i.table())

for name, (emission, rows) in i.families().items():
    if not name.startswith("Autoregressive"):
        estimator(f"Mixture-{name}", Mixture(emission, K, **FEW_STEPS), rows)
    if not name.endswith(("-diag", "-spherical", "-prior")):
        estimator(f"HMM-{name}", HMM(emission, K, **FEW_PASSES), rows, LENGTHS)
    one_file(
        f"emission-{name}",
        lambda emission=emission: emission,
        lambda emission, rows=rows: {
            "emission": emission,
            "score": HMM.from_parameters(i.WEIGHTS, i.TRANSMAT, emission).score(rows, LENGTHS),
        },
    )
one_file(
    "emission-Product-range",
    lambda: emissions.Product(
        [(i.gaussian(), [0, 3]), (emissions.Poisson(rates=i.RATES), range(1, 3))]
    ),
    lambda emission: Mixture.from_parameters(i.WEIGHTS, emission).score(i.MIXED),
)
one_file(
    "emission-fitted",
    lambda: Mixture(emissions.StudentT(), K, **FEW_STEPS).fit(i.HEAVY).emission_,
    lambda emission: [emission, Mixture.from_parameters(i.WEIGHTS, emission).score(i.HEAVY)],
)

for name, settings, rows in [
    ("", {}, i.FACTORS),
    ("-gaps", {}, i.GAPPY_FACTORS),
    ("-isotropic", {"noise": "isotropic"}, i.FACTORS),
    ("-varimax", {"rotation": "varimax"}, pd.DataFrame(i.FACTORS, columns=list("abcde"))),
]:
    estimator(f"FactorAnalysis{name}", fastem.FactorAnalysis(2, **FEW_STEPS, **settings), rows)

for name, settings in {
    "": {},
    "-prior": {"n_components": 2, "prior": 5.0},
    "-channels": {"n_components": 2, "n_channels": 2},
    "-preprocessing": {"lda": 3, "whiten": True, "normalize_length": True},
    "-kaldi": {"center": True, "scoring_norm": "kaldi"},
}.items():
    estimator(f"PLDA{name}", PLDA(max_iter=4, tol=0, **settings), i.VECTORS, i.SPEAKERS)

for form in "diag", "full":
    blank = fastem.TotalVariability(i.ubm(form), 2, update_covariances=form == "full", **FEW_STEPS)
    estimator(f"TotalVariability-{form}", blank, i.UTTERANCES)


# Statistics that have rules of their own.


def refuses(action, words):
    try:
        action()
    except ValueError as error:
        return words in str(error)
    return False


def write_speakers(folder):
    model = PLDA(max_iter=4, tol=0).fit(i.VECTORS, i.NAMED_SPEAKERS)
    model.save(folder / "saved.npz")
    model.accumulate(i.VECTORS[:100], i.NAMED_SPEAKERS[:100]).save(folder / "statistics.npz")


def ask_speakers(folder, load):
    model, early = load(folder / "saved.npz"), load(folder / "statistics.npz")
    late, again = (model.accumulate(i.VECTORS[n:], i.NAMED_SPEAKERS[n:]) for n in (100, 99))
    return {
        "refuses a speaker twice": refuses(lambda: early + again, "speaker"),
        "update": learnt(model.update(early + late)),
        "refuses stale statistics": refuses(lambda: model.update(early), "other parameters"),
    }


CASES["Statistics-named-speakers"] = Case(write_speakers, ask_speakers)
one_file(
    "Statistics-stale",
    lambda: i.ubm().accumulate(X),
    lambda sums: {
        "refused": refuses(lambda: i.ubm().adapt(X).update(sums), "other parameters"),
        "scaled": learnt(i.ubm().adapt(X).update(0.5 * sums)),
    },
)
one_file(
    "Statistics-own",
    lambda: fastem.Statistics(total=1.5, inner=fastem.Statistics(squares=i.MEANS**2)),
    lambda sums: [(sums + sums).total, (0.5 * sums).inner.squares],
)
for form in "diag", "full":
    one_file(
        f"BaumWelchStatistics-{form}",
        lambda form=form: fastem.subspace.baum_welch(i.ubm(form), i.UTTERANCES[:4]),
        lambda sums, form=form: [
            sums,
            fastem.TotalVariability.from_parameters(i.ubm(form), i.VARIABILITY).transform(sums),
            fastem.TotalVariability.from_parameters(i.ubm(form), i.VARIABILITY).score(sums),
        ],
    )


# Priors.

for name, (prior, rows) in i.priors().items():

    def beliefs(prior, rows=rows):
        return [prior, prior.log_evidence(rows), prior.log_predictive(rows[:FEW]), prior.mode()]

    one_file(f"prior-{name}", lambda prior=prior: prior, beliefs)
    one_file(f"posterior-{name}", lambda prior=prior, rows=rows: prior.update(rows[:50]), beliefs)
    one_file(
        f"Statistics-{name}",
        lambda prior=prior, rows=rows: prior.accumulate(rows[:50]),
        lambda sums, prior=prior, rows=rows: prior.update(sums + prior.accumulate(rows[50:])),
    )


# Unfitted estimators.

for name, (blank, *data) in {
    "GaussianMixture": (GaussianMixture(K, covariance_type="tied", random_state=0), X),
    "Mixture": (Mixture(emissions.Product(BY_NAME), K, random_state=0), i.table()),
    "BayesianGaussianMixture": (fastem.BayesianGaussianMixture(random_state=0), X),
    "GaussianHMM": (GaussianHMM(K, topology=i.ring(), random_state=0), X),
    "HMM": (HMM(emissions.Poisson(prior=PRIORS["Gamma"]), K, random_state=0), i.COUNTS),
    "FactorAnalysis": (fastem.FactorAnalysis(2, noise="isotropic"), i.FACTORS),
    "PLDA": (PLDA(whiten=True), i.VECTORS, i.SPEAKERS),
    "TotalVariability": (fastem.TotalVariability(i.ubm(), 2, random_state=0), i.UTTERANCES),
    "GenerativeClassifier": (fastem.GenerativeClassifier(GaussianMixture()), X, i.STATES),
}.items():
    one_file(
        f"unfitted-{name}",
        lambda blank=blank: blank,
        lambda model, data=data: [plain(model), model.fit(*data).history_[-1]],
        1e-4,  # the optimum, by whatever way
    )
for name, blank in {
    "Verifier": speech.Verifier("ivector", rank=2, plda=PLDA(lda=2)),
    "NoiseContrastive": fastem.NoiseContrastive(noise=i.ubm(), penalty=0.1),
    "Generator": GaussianMixture(random_state=np.random.default_rng(1)),
    "RandomState": GaussianMixture(random_state=np.random.RandomState(1)),
}.items():
    one_file(f"unfitted-{name}", lambda blank=blank: blank, plain)


# Discriminative estimators.

WORDS = np.array(["low", "mid", "top"])[i.STATES]
PAIR = GaussianMixture(2, covariance_type="diag", **FEW_STEPS)
for name, (model, settings, items, labels) in {
    "ml": (PAIR, {}, i.table(X), WORDS),
    "mmi": (PAIR, {"criterion": "mmi"}, X, i.STATES),
    "adapted": (PAIR, {"relevance": 8, "adapt": ["means", "weights"]}, X, i.STATES),
    "semi-supervised": (PAIR, {}, X, i.LABELS),
    "sequences": (GaussianHMM(2, **FEW_PASSES), {"criterion": "mmi"}, i.UTTERANCES, i.TALKERS % 2),
}.items():
    blank = fastem.GenerativeClassifier(model, max_iter=3, tol=0, **settings)
    one_file(
        f"GenerativeClassifier-{name}",
        lambda blank=blank, items=items, labels=labels: blank.fit(items, labels),
        lambda model, items=items[:FEW]: {
            "model": model,
            "predict": model.predict(items),
            "predict_proba": model.predict_proba(items),
            "class_log_likelihoods": model.class_log_likelihoods(items),
        },
    )

for name, noise in {"": None, "-noise": i.ubm()}.items():
    one_file(
        f"NoiseContrastive{name}",
        lambda noise=noise: fastem.NoiseContrastive(i.half_square, noise=noise, random_state=0).fit(
            X
        ),
        lambda model: [
            plain(model),
            model.set_params(features=i.half_square).score_samples(X[:FEW]),
        ],
    )


# Speech.


def verifier(name, blank, items, speakers, is_calibrated=True, tolerance=TOLERANCE):
    def write(folder):
        model = copy.deepcopy(blank).fit(items, speakers)
        if is_calibrated:
            model.set_cohort(items[12:20], n_top=5)
            model.calibrate(items[0:18:3], items[1:18:3], np.eye(6))
        model.save(folder / "saved.npz")
        model.enrol(items[:2]).save(folder / "voice.npz")

    def ask(folder, load):
        model, voice = load(folder / "saved.npz"), load(folder / "voice.npz")
        return {"model": model, "score": model.score([voice, items[:2], items[3]], items[1:4])}

    CASES[f"Verifier-{name}"] = Case(write, ask, tolerance)


for method in "gmm-ubm", "ivector", "plda":
    items = [rows.mean(0) for rows in i.FEATURES] if method == "plda" else i.FEATURES
    blank = speech.Verifier(method, n_components=K, rank=2)
    verifier(method, blank, items, i.TALKERS)
    verifier(f"{method}-raw", blank, items, i.TALKERS, is_calibrated=False)
# Features of audio are computed in float32.
verifier(
    "audio", speech.Verifier(n_components=2, n_coefficients=4), i.RECORDINGS, None, False, 1e-3
)
one_file(
    "Calibration",
    lambda: speech.Calibration.from_scores(X[:, 0], i.STATES == 2),
    lambda calibration: [calibration, calibration(X[:FEW, 0])],
)


# Online filters.


def filtered(name, rows):
    live = HMM.from_parameters(i.WEIGHTS, i.TRANSMAT, i.families()[name][0]).online_filter()
    for row in rows:
        live.update(row)
    return live


def goes_on(live):
    before = named(live, ["n_frames", "log_likelihood", "probabilities"])
    return [before, live.update(X[20:23]), live.log_likelihood, live.forecast(2)]


one_file("OnlineFilter", lambda: filtered("Gaussian-full", X[:20]), goes_on)
one_file("OnlineFilter-new", lambda: filtered("Gaussian-full", []), goes_on)
one_file("OnlineFilter-autoregressive", lambda: filtered("Autoregressive-2", X[:20]), goes_on)


# What users and the command add to a model.


def annotated():
    model = GaussianMixture(K, **FEW_STEPS).fit(X)
    model.note, model.scaling_ = "batch 7", {"centre": i.MEANS[0], "range": (1, 2.5)}
    return model


one_file("added-attributes", annotated, lambda m: [m.note, m.scaling_, inferences(m, [X])])


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        assert not fastem.cli.main([str(argument) for argument in arguments])


def with_table(folder):
    trips = np.repeat(list("abcdef"), LENGTHS)
    i.table(X).assign(trip=trips).to_csv(folder / "trips.csv", index=False)
    return folder / "trips.csv"


def write_by_command(folder):
    data = with_table(folder)
    command("fit", "hmm", data, "-k", K, "--sequence", "trip", "-q", "-o", folder / "saved.npz")
    data.unlink()


def ask_by_command(folder, load):
    model, path, scores = load(folder / "saved.npz"), folder / "again.npz", folder / "scores.csv"
    model.save(path)
    found = {"model": inferences(model, [i.table(X), LENGTHS])}
    for own in folder / "saved.npz", path:  # the column of sequences is not named again
        command("score", own, with_table(folder), "--per", "sequence", "-o", scores)
        found[own.stem] = pd.read_csv(scores).to_dict("list")
    return found


CASES["command"] = Case(write_by_command, ask_by_command)


# Checkpoints.


def checkpoint(name, blank, *data, stop=8):
    def write(folder):
        path = folder / "checkpoint.npz"
        copy.deepcopy(blank).fit(*data, checkpoint=path, callback=lambda step: step.number == stop)

    def ask(folder, load):
        path, steps = shutil.copy(folder / "checkpoint.npz", folder / "going-on.npz"), []
        model = copy.deepcopy(blank).fit(*data, checkpoint=path, callback=steps.append)
        return {
            "first iteration": steps[0].number,
            "stored history": model.history_[:stop],
            "optimum": model.history_[-1],
            "converged": model.converged_,
        }

    CASES[f"checkpoint-{name}"] = Case(write, ask, 1e-6)


BLURRED = np.round(X + 0.7 * i.FACTORS[:, :2], 3)  # so that EM is slow enough to be accelerated
BLURRED_MIXED = np.column_stack([BLURRED[:, 0], i.COUNTS // 6, BLURRED[:, 1]])
ROUGH = {"init_params": "kmeans", "random_state": 0}
checkpoint("GaussianMixture", GaussianMixture(K, covariance_type="diag", **ROUGH), BLURRED)
checkpoint("HMM", HMM(i.gaussian("diag"), K, random_state=0), BLURRED, LENGTHS)
checkpoint("GaussianHMM", GaussianHMM(K, topology=i.ring(), random_state=0), BLURRED, LENGTHS)
checkpoint("Product", Mixture(i.product(emissions.Gaussian(), None), K, **ROUGH), BLURRED_MIXED)
checkpoint("BayesianGaussianMixture", fastem.BayesianGaussianMixture(K, **ROUGH), BLURRED)
checkpoint(
    "VariationalGaussianHMM",
    fastem.VariationalGaussianHMM(K, topology=i.RING > 0, random_state=0),
    BLURRED[:, 1:],
    LENGTHS,
    stop=9,
)
checkpoint(
    "VariationalCategoricalHMM",
    fastem.VariationalCategoricalHMM(K, topology=i.RING > 0, random_state=0),
    i.SYMBOL,
    LENGTHS,
    stop=10,
)
checkpoint("FactorAnalysis", fastem.FactorAnalysis(2), i.GAPPY_FACTORS)
checkpoint("PLDA", PLDA(2, 1), i.VECTORS, i.SPEAKERS)
checkpoint(
    "TotalVariability",
    fastem.TotalVariability(i.ubm(), 2, init_params="random", random_state=0),
    [rows[:3] for rows in i.UTTERANCES],
)
