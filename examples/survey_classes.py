"""Find types of voter in the 1996 American National Election Study, which statsmodels ships.

    python examples/survey_classes.py

It prints the tables of a report, and writes survey_classes.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.datasets import anes96

import fastem
from fastem.emissions import Categorical

NAMES = np.array(["conservatives", "non-ideological", "liberals"])
COVARIATES = ["education", "income", "age"]


def read_survey():
    """Return the answers, with seven-point scales merged into three, and who gave them."""
    raw = anes96.load_pandas().data
    sides, parties = ["left", "centre", "right"], ["Democrat", "independent", "Republican"]
    answers = {
        "self": pd.cut(raw.selfLR, [0, 3, 4, 7], labels=sides),
        "Clinton": pd.cut(raw.ClinLR, [0, 3, 4, 7], labels=sides),
        "Dole": pd.cut(raw.DoleLR, [0, 3, 4, 7], labels=sides),
        "party": pd.cut(raw.PID, [-1, 1, 4, 6], labels=parties),
        "vote": raw.vote.map({0: "Clinton", 1: "Dole"}),
    }
    return pd.DataFrame(answers), raw.rename(columns={"educ": "education"})[COVARIATES]


def odds_ratios(errors, people, order):
    """Return the odds ratios against the first class, for one standard deviation more."""

    def ratios(model):
        slopes = model.weight_logit_.coefficients[order] * people.std().to_numpy()
        return np.exp(slopes[1:] - slopes[0])

    estimate = errors.derived(ratios, limits=(0, np.inf))
    cells = np.vectorize("{:.2f} ({:.2f} to {:.2f})".format)(estimate.value, *estimate.interval())
    return pd.DataFrame(cells, NAMES[1:], COVARIATES)


def main():
    answers, people = read_survey()
    model = fastem.Mixture(Categorical(), random_state=0)
    choice = fastem.select(model, answers, n_components=range(1, 6))
    print(choice, choice.best_estimator_.goodness_of_fit(answers), sep="\n", end="\n\n")

    model.set_params(**choice.best_params_, weight_covariates=COVARIATES)
    model.fit(answers, covariates=people)
    errors = model.standard_errors(answers, covariates=people)
    print(model.summary(errors=errors), end="\n\n")

    order = model.emission_.probabilities[:, 0, 0].argsort()  # by the chance of "self=left"
    names = NAMES[order.argsort()]
    shares = pd.Series(model.predict_proba(answers, covariates=people).mean(axis=0), names)
    print(shares.round(2).to_string(), odds_ratios(errors, people, order), sep="\n\n")

    figure, (left, right) = plt.subplots(
        1, 2, figsize=(11, 4), width_ratios=[3, 1], layout="constrained"
    )
    fastem.plot.profiles(model, errors=errors, names=names, ax=left).get_legend().remove()
    fastem.plot.probabilities(model, "education", names=names, ax=right)
    right.set(xlabel="education (1 to 7)", ylabel="probability of the class")
    figure.savefig("survey_classes.png", dpi=85)
    return shares


if __name__ == "__main__":
    main()
