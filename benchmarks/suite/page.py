"""The suite's tables and its picture of accuracy against time."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.peers.environment import ROOT
from pipeline.report.markdown import markdown
from ssol.files import atomic_path, write_text

PAGE = ROOT / "docs" / "suite.md"
LABELS = {
    "ssol": "ssol",
    "ssol-0": "ssol, effort 0",
    "ssol-0-100": "ssol, effort 0, 100 paths",
    "chronos-2": "Chronos-2, run here",
    "autoets": "AutoETS",
    "ssol-toy": "ssol, toy budget",
}
_PUBLISHED = Path(__file__).with_name("chronos-2.csv")


def relative_scores(results: Path, tasks: list[str]) -> pd.DataFrame:
    """By model and task, over Chronos-2's published scores, or where there are none, over those of its run here."""
    paths = {(model, task): results / model / f"{task}.json" for model in LABELS for task in tasks}
    rows = [
        {"model": key[0], "task": key[1], **json.loads(one.read_text())} for key, one in paths.items() if one.exists()
    ]
    names = ["model", "task", "mase", "wql", "pooled_wql", "coverage", "fit_seconds", "forecast_seconds", "hardware"]
    found, published = pd.DataFrame(rows, columns=names), pd.read_csv(_PUBLISHED, index_col="task")
    found["wql"] = found["pooled_wql"].where(found["task"].isin(published.index[published["pooled"]]), found["wql"])
    unit = published.combine_first(found[found["model"] == "chronos-2"].set_index("task"))
    for score in ("mase", "wql"):
        found[score] /= found["task"].map(unit[score])
    return found.assign(seconds=found["fit_seconds"] + found["forecast_seconds"])


def summary(found: pd.DataFrame) -> pd.DataFrame:
    """Over the tasks that every model has, so that none gains by failing a hard one."""

    def geometric_mean(values: pd.Series) -> float:
        return float(np.exp(np.log(values).mean()))

    shared = found[found.groupby("task")["model"].transform("size") == found["model"].nunique()]
    return shared.groupby("model", sort=False).agg(
        tasks=("task", "size"),
        mase=("mase", geometric_mean),
        wql=("wql", geometric_mean),
        worst_mase=("mase", "max"),
        worst_wql=("wql", "max"),
        coverage=("coverage", "median"),
        median_fit=("fit_seconds", "median"),
        longest_fit=("fit_seconds", "max"),
        seconds=("seconds", "sum"),
    )


def _draw(models: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, score in zip(figure.subplots(1, 2, sharey=True), ("mase", "wql"), strict=True):
        axes.axhline(1, color="#999999", linewidth=1)
        for (model, row), marker in zip(models.iterrows(), "os^Dvx", strict=False):
            axes.plot(row["seconds"], row[score], marker, markersize=9, label=LABELS[model])
        axes.set(xscale="log", title=f"{score.upper()} over Chronos-2's", xlabel="Processor seconds, with the fits")
        axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:,g}"), minor_formatter=NullFormatter())
        axes.margins(0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=110, metadata={"Software": None})


def write_page(results: Path, tasks: list[str], page: Path) -> None:
    found = relative_scores(results, tasks)
    if found.empty:
        return
    models, picture = summary(found), page.parent / "images" / "suite.png"
    picture.parent.mkdir(parents=True, exist_ok=True)
    _draw(models, picture)
    formats = ("{:.0f}", "{:.3f}", "{:.3f}", "{:.2f}", "{:.2f}", "{:.2f}", "{:.1f}", "{:.1f}", "{:,.1f}")
    overall = [[LABELS[model], *map(str.format, formats, row)] for model, row in models.iterrows()]
    heads = "Model,Tasks,MASE,WQL,Worst MASE,Worst WQL,In the 80% band,Median fit (s),Longest fit (s),All (s)"
    cells = {
        (one.task, one.model): f"{one.mase:.2f} / {one.wql:.2f} / {one.seconds:.1f} s" for one in found.itertuples()
    }
    entered = found["model"].unique()
    by_task = [[task, *(cells.get((task, model), "not run") for model in entered)] for task in tasks]
    machines = found.groupby("model", sort=False)["hardware"].agg(lambda names: " and ".join(sorted(set(names))))
    parts = (
        "# Scores on the suite",
        "`python -m benchmarks.suite` writes this page, and [accuracy.md](accuracy.md) has the method.\n"
        "Scores are over Chronos-2's, so lower is better.\n"
        "MASE and WQL are geometric means over the tasks that every model finished, and coverage is the median.",
        "![MASE and WQL against processor time](images/suite.png)",
        markdown(heads.split(","), overall),
        markdown(["Model", "Timed on"], [[LABELS[model], machine] for model, machine in machines.items()]),
        "Each task's MASE / WQL / processor time:",
        markdown(["Task", *(LABELS[model] for model in entered)], by_task),
    )
    write_text(page, "\n\n".join(parts) + "\n")
