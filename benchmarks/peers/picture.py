"""Accuracy against time, one panel a table."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.peers.protocol import TABLES
from benchmarks.peers.roster import ROSTER
from benchmarks.peers.running import Bench
from ssol.files import atomic_path

_STYLES = {
    "ssol": ("#0057b8", "o"),
    "ssol-96": ("#5fa8f0", "o"),
    "chronos-2": ("#d55e00", "D"),
    "nhits": ("#009e73", "s"),
    "nhits-512": ("#7fd1b9", "s"),
    "deepar": ("#a3489a", "^"),
    "seasonal-naive": ("#666666", "v"),
}


def _marker(model: str, has_paths: bool) -> dict[str, object]:
    colour, shape = _STYLES[model]
    face = colour if has_paths else "white"
    return {"color": colour, "marker": shape, "markerfacecolor": face, "markeredgewidth": 2, "markersize": 9, "ls": ""}


def draw(bench: Bench, path: Path) -> None:
    tables = {name: table for name, table in TABLES.items() if table.task == "forecast"}
    figure, legend = Figure(figsize=(11, 4.2), layout="constrained"), {}
    for axes, (name, table) in zip(figure.subplots(1, len(tables)), tables.items(), strict=True):
        results = bench.current(name)
        for model, result in results.items():
            style = _marker(model, result["has_paths"])
            axes.plot(1000 * result["single_seconds"], result["scores"]["ncrps"], **style)
            legend[model] = Line2D([], [], label=ROSTER[model].label, **style)
        size = f"{next(iter(results.values()))['channels']} channels" if results else "not run"
        axes.set(xscale="log", title=f"{table.label}, {size}", xlabel="Milliseconds for one forecast")
        axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:,g}"), minor_formatter=NullFormatter())
        axes.margins(0.1)
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("nCRPS")
    figure.suptitle("Lower left is better. Filled marks give joint paths, hollow marks quantiles only.", fontsize=11)
    handles = [legend[model] for model in ROSTER if model in legend]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=110, metadata={"Software": None})
