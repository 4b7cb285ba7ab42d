"""Comparisons with peers: each as it comes, and all as a table and a chart."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

UNITS = {
    "ms": lambda cost: f"{1000 * cost:,.0f} ms",
    "s": lambda cost: f"{cost:.1f} s",
    "/s": lambda cost: f"{1 / cost:,.{int(cost > 0.01)}f}/s",
    "MB": lambda cost: f"{cost:,.0f} MB",
}
MET, MISSED = "#1b7f5c", "#c4622d"


@dataclass(frozen=True)
class Result:
    work: str
    peer: str
    costs: list[tuple[float, ...]]  # Trine's and the peer's in each round: seconds an item, or MB
    unit: str = "ms"
    target: float | None = None

    @property
    def ratios(self) -> list[float]:
        return sorted(theirs / ours for ours, theirs in self.costs)

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    def as_row(self) -> str:
        sides = zip(*self.costs, strict=True)
        ours, theirs = (UNITS[self.unit](statistics.median(side)) for side in sides)
        spread = f" ({_short(self.ratios[0])}–{_short(self.ratios[-1])})" * (len(self.costs) > 1)
        target = f"{self.target:g}×" if self.target else ""
        cells = self.work, ours, f"{self.peer}: {theirs}", f"{_short(self.ratio)}×{spread}", target
        return f"| {' | '.join(cells)} |"


_with_targets: list[Result] = []


def _short(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 0}f}"


def report(result: Result) -> None:
    print(result.as_row(), flush=True)
    if result.target:
        _with_targets.append(result)


def summarise(chart: Path) -> None:
    """Print the table of every result that has a target, and draw it."""
    print("\n| Work | Trine | Peer | Ratio | Target |\n|---|---|---|---|---|")
    print(*(each.as_row() for each in _with_targets), sep="\n")
    results = _with_targets[::-1]
    figure = Figure(figsize=(9, 0.9 + 0.3 * len(results)), layout="constrained")
    axes, places = figure.subplots(), range(len(results))
    colours = [MET if each.ratio >= each.target else MISSED for each in results]
    axes.barh(places, [each.ratio - 1 for each in results], 0.6, left=1, color=colours)
    axes.scatter([each.target for each in results], places, 150, "black", "|", label="target")
    for place, each in enumerate(results):
        axes.text(1.1 * max(each.ratio, each.target), place, f"{_short(each.ratio)}×", va="center")
    axes.set_yticks(places, [each.work for each in results])
    axes.set(xscale="log", xlabel="times better than the peer", xmargin=0.1, ymargin=0.01)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(chart, dpi=110)
