"""Draw the README's chart from the table of whole fits in docs/performance.md.

python -m benchmarks.chart
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (?:J1|R\d) \| (.*?) \| (.*?) \|.*\| ([\d.]+)x to ([\d.]+)x", re.MULTILINE)


def main():
    data, models, lows, highs = zip(
        *ROW.findall((DOCS / "performance.md").read_text("utf-8")), strict=True
    )
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastem", "font.size": 9})
    figure, axis = plt.subplots(figsize=(8, 0.6 + 0.4 * len(data)), layout="constrained")
    names = [f"{rows}\n{model}" for rows, model in zip(data, models, strict=True)]
    bars = axis.barh(names, [float(high) for high in highs], color="#a6c8e4")
    axis.barh(names, [float(low) for low in lows], color="#1f6aa5")
    axis.bar_label(bars, [f"{a}x to {b}x" for a, b in zip(lows, highs, strict=True)], padding=3)
    axis.set(title="Whole default fits, from the slowest to the fastest of three seeds")
    axis.set_xlabel("Times faster than scikit-learn or hmmlearn")
    axis.margins(x=0.2)
    axis.invert_yaxis()
    axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
