"""Draw the README's chart from the table in docs/performance.md.

python -m benchmarks.chart
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| ([GH]\d) \| (.*?) \| (float\d\d) \|.*?\|.*?\| ([\d.]+)x", re.MULTILINE)


def main():
    rows = ROW.findall((DOCS / "performance.md").read_text("utf-8"))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastem", "font.size": 9})
    figure, axes = plt.subplots(1, 2, figsize=(10, 2.9), layout="constrained")
    titles = {"G": "Mixtures, against scikit-learn", "H": "HMMs, against hmmlearn"}
    for axis, (family, title) in zip(axes, titles.items(), strict=True):
        for offset, precision in (-0.2, "float32"), (0.2, "float64"):
            chosen = [row for row in rows if row[0][0] == family and row[2] == precision]
            places = [place + offset for place in range(len(chosen))]
            bars = axis.barh(places, [float(row[3]) for row in chosen], 0.38, label=precision)
            axis.bar_label(bars, fmt="%.0fx", padding=2, fontsize=8)
        axis.set_yticks(range(len(chosen)), [row[1] for row in chosen])
        axis.set(title=title, xscale="log", xlim=(1, 2000), xlabel="Times faster per EM iteration")
        axis.invert_yaxis()
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].legend(frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
