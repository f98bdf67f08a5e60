"""Find the calm and turbulent periods of the S&P 500, from monthly prices that matplotlib ships.

    python examples/market_regimes.py

It prints the tables of a report, and writes market_regimes.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.cbook import get_sample_data

import fastem

NAMES = np.array(["calm", "turbulent"])


def read_prices():
    """Return the index at the end of each month. The file's last month is incomplete."""
    path = get_sample_data("Stocks.csv", asfileobj=False)
    table = pd.read_csv(path, comment="#", index_col="Date", parse_dates=True)
    return table["^GSPC"].resample("ME").last().iloc[:-1].rename("S&P 500").rename_axis(None)


def regime_table(errors, order):
    """Return each regime's figures with their 95% intervals, in units that an investor uses."""
    quantities = {
        "return (% a year)": (lambda m: 12 * m.means_[order, 0], (-np.inf, np.inf)),
        "volatility (% a year)": (lambda m: np.sqrt(12 * m.covars_[order, 0, 0]), (0, np.inf)),
        "mean duration (months)": (lambda m: m.mean_stays_[order], (1, np.inf)),
        "share of the time (%)": (lambda m: 100 * m.long_run_shares_[order], (0, 100)),
    }
    rows = {}
    for name, (quantity, limits) in quantities.items():
        estimate = errors.derived(quantity, limits)
        cells = zip(estimate.value, *estimate.interval(0.95), strict=True)
        rows[name] = ["{:.1f} ({:.1f} to {:.1f})".format(*cell) for cell in cells]
    return pd.DataFrame(rows, NAMES).T


def draw(prices, returns, regimes, turbulence):
    figure, (top, middle, bottom) = plt.subplots(
        3, sharex=True, figsize=(9, 4.4), height_ratios=[4, 2, 1.6], layout="constrained"
    )
    fastem.plot.states(prices, regimes, ax=top)
    top.set(title="Two regimes in the S&P 500, found by a hidden Markov model", yscale="log")
    top.set_yticks([500, 1000, 2000, 4000], ["500", "1000", "2000", "4000"])
    top.minorticks_off()
    top.get_legend().set(loc="upper left", bbox_to_anchor=(0.05, 1))
    fastem.plot.states(returns.rename("return (%)"), regimes, ax=middle).get_legend().remove()
    bottom.fill_between(prices.index, turbulence, color="C1", alpha=0.7, linewidth=0)
    bottom.set(ylabel="P(turbulent)", ylim=(0, 1))
    figure.align_ylabels()
    figure.savefig("market_regimes.png", dpi=100)


def main():
    prices = read_prices()
    returns = 100 * np.log(prices).diff().dropna().rename("return")

    model = fastem.GaussianHMM(stationary=True, random_state=0)
    choice = fastem.select(model, returns, n_components=[1, 2, 3])
    print(choice, end="\n\n")

    hmm = choice.best_estimator_
    order = hmm.covars_.ravel().argsort()  # the calm state first
    print(regime_table(hmm.standard_errors(returns), order), end="\n\n")

    residuals = pd.Series(hmm.residuals(returns)[:, 0])
    for name, series in {"returns": returns, "residuals": residuals}.items():
        print(
            f"{name}: skewness {series.skew():.2f}, excess kurtosis {series.kurt():.2f}, "
            f"autocorrelation of squares {(series**2).autocorr():.2f}"
        )
    lower, upper = np.ravel(hmm.forecast(returns, n_steps=1).interval(0.9))
    print(f"90% interval for next month's return: {lower:.1f}% to {upper:.1f}%")

    regimes = pd.Series(NAMES[order.argsort()][hmm.predict(returns)], returns.index)
    draw(prices[returns.index], returns, regimes, hmm.predict_proba(returns)[:, order[1]])
    return regimes


if __name__ == "__main__":
    main()
