"""`python -m benchmarks.chart`: draw docs/speed.png from the performance page's first table."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    first = (DOCS / "performance.md").read_text("utf-8").split("\n## ")[1]
    names, ratios = zip(*re.findall(r"^\| (\S+) \|.*?\| ([\d.]+)× \|", first, re.M), strict=True)
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh(names, [float(ratio) - 1 for ratio in ratios], left=1)
    ax.bar_label(bars, [f"{ratio}×" for ratio in ratios], padding=3)
    ax.set(
        xscale="log", xlabel="the fastest peer's time over jaxcv's, on two CPU cores", xmargin=0.15
    )
    ax.set_xticks([1, 2, 5, 10, 20], ["1×", "2×", "5×", "10×", "20×"])
    ax.invert_yaxis()
    figure.savefig(DOCS / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
