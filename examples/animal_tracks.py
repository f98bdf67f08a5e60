"""Tell an animal's behaviours apart from hourly GPS positions, and relate them to the time of day.

    python examples/animal_tracks.py positions.csv

The table has the columns `time` (UTC), `x` and `y` (metres). The manual uses a water buffalo's
track from the package deepssf, and says how to get it. This writes animal_tracks.png.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastem
from fastem.emissions import Gamma, Product, VonMises

NAMES = np.array(["resting", "foraging", "travelling"])
TIME_ZONE = "Australia/Darwin"


def read_steps(path):
    """Return each hour's position, step length and turning angle. A missed fix gives NaN."""
    fixes = pd.read_csv(path, parse_dates=["time"])
    hours = fixes.time.dt.round("h").dt.tz_convert(TIME_ZONE)
    track = fixes[["x", "y"]].groupby(hours).first().asfreq("h")
    moves = (track.x + 1j * track.y).diff().shift(-1)
    moves = moves.where(moves != 0)  # a repeated position has no direction
    track["step"] = moves.abs()
    track["turn"] = np.angle(moves / moves.shift())
    return track


def daily_cycle(hours):
    """Return sines and cosines with periods of 24 and 12 hours."""
    angles = 2 * np.pi * np.asarray(hours) / 24
    return pd.DataFrame(
        {f"{wave.__name__}{k}": wave(k * angles) for k in (1, 2) for wave in (np.sin, np.cos)}
    )


def mean_steps(hmm):
    gamma = hmm.emission_[0]
    return (gamma.shapes / gamma.rates)[:, 0]


def draw(hmm, track, cycle, names, budget):
    figure, axes = plt.subplot_mosaic("ab;ac", figsize=(10, 5), layout="constrained")
    X = track[["step", "turn"]]
    week = track[["x", "y"]].iloc[: 24 * 7]
    x, y = (week - week.min()).to_numpy().T / 1000
    states = hmm.predict(X, covariates=cycle)[: len(week)]
    axes["a"].plot(x, y, color="0.8", linewidth=0.6, zorder=0)
    for state in mean_steps(hmm).argsort()[::-1]:  # resting goes on top
        axes["a"].plot(x[states == state], y[states == state], "o", color=f"C{state}", ms=4)
    axes["a"].set(title="The first week", xlabel="east (km)", ylabel="north (km)")
    axes["a"].set_aspect("equal")
    fastem.plot.density(hmm, X, columns="step", names=names, covariates=cycle, ax=axes["b"])
    axes["b"].set_xlabel("step (metres in an hour)")
    budget.plot(ax=axes["c"], legend=False, xticks=range(0, 24, 3), ylim=(0, 1))
    axes["c"].set(xlabel="local time at the start of the step (h)", ylabel="share of the time")
    figure.savefig("animal_tracks.png", dpi=85)


def main(path):
    track = read_steps(path)
    X, cycle = track[["step", "turn"]], daily_cycle(track.index.hour)
    print(f"{len(X)} hours, of which {X.step.isna().mean():.0%} have no step")

    emission = Product([(Gamma(), ["step"]), (VonMises(), ["turn"])])
    model = fastem.HMM(emission, 3, random_state=0)
    choice = fastem.select(model, X, covariates=cycle, transition_covariates=[[], list(cycle)])
    print(choice, end="\n\n")

    hmm = choice.best_estimator_
    names = NAMES[mean_steps(hmm).argsort().argsort()]
    errors = hmm.standard_errors(X, covariates=cycle, method="sandwich")
    steps = errors.derived(mean_steps, limits=(0, np.inf))
    probabilities = pd.DataFrame(hmm.predict_proba(X, covariates=cycle), columns=names)
    table = pd.DataFrame({"step": steps.value, **steps.interval()._asdict()}, names)
    table["turn"] = np.degrees(hmm.emission_[1].angles[:, 0])
    table["concentration"] = hmm.emission_[1].concentrations[:, 0]
    table["share"] = probabilities.mean()
    print(table.round(2))

    residuals = pd.Series(hmm.residuals(X, covariates=cycle)[:, 0])
    for lag in 1, 24:
        print(f"Autocorrelation of the steps' residuals at {lag} h: {residuals.autocorr(lag):.2f}")
    budget = probabilities.groupby(track.index.hour + track.index.minute / 60).mean()
    draw(hmm, track, cycle, names, budget)
    return table


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
