"""The suites' tables and the picture of accuracy against time."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import fev
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.peers.environment import ROOT
from benchmarks.suite.entrants import ENTRANTS, is_peer
from benchmarks.suite.planning import FIGURES
from pipeline.report.markdown import markdown
from ssol.files import atomic_path, write_text

PAGE = ROOT / "docs" / "suite.md"
_REFERENCE = Path(__file__).with_name("chronos-2.csv")
_COLUMNS = {
    "Tasks": "{tasks}",
    "MASE": "{mase:.3f}",
    "WQL": "{wql:.3f}",
    "Worst MASE": "{worst_mase:.2f}, {worst_mase_task}",
    "Worst WQL": "{worst_wql:.2f}, {worst_wql_task}",
    "Coverage at 80%": "{coverage:.2f}",
    "Median fit (s)": "{median_fit:.1f}",
    "Longest fit (s)": "{longest_fit:.1f}",
    "All (s)": "{seconds:,.1f}",
}
# Each row's models before and after the change.
_PARTS = {
    "Structure": ("ssol-0", "ssol-0-no-structure"),
    "Logarithms": ("ssol-0", "ssol-0-no-logs"),
    "Leading channels": ("ssol-0", "ssol-0-no-leaders"),
    "Trees, fine-tuning and calibration": ("ssol", "ssol-0"),
}
_WALKS = {"0": ("ssol-0", "ssol-0-walks"), "1": ("ssol", "ssol-walks")}
WITH_BASELINES = ("ssol", "ssol-toy")
"""The models whose values are also scored in the plain orders."""
_ORDERS = {"own": "Its own", "copula": "AR(1) copula", "shuffle": "Shuffle by the past"}
_ONLY_AS_CHANGES = {after for _, after in (*_PARTS.values(), *_WALKS.values())} - {"ssol-0"}
MAIN = ("ssol", "ssol-0", "ssol-member", "chronos-2")
"""The models that the manual shows."""


def result_path(results: Path, model: str, task: str) -> Path:
    return results / model / f"{task}.json"


def relative_scores(results: Path, tasks: list[fev.Task]) -> pd.DataFrame:
    """By model and task, over the scores of Chronos-2's run here, or where there is none, over its reference scores."""
    rows = []
    for model, entrant in ENTRANTS.items():
        for task in tasks if (results / model).exists() else ():
            path = result_path(results, model if entrant.differs_on(task) else entrant.plain, task.task_name)
            rows += [{"model": model, "task": task.task_name, **json.loads(path.read_text())}] if path.exists() else []
    names = ["model", "task", "mase", "wql", "pooled_wql", "coverage", "fit_seconds", "forecast_seconds", "hardware"]
    found, reference = (
        pd.DataFrame(rows, columns=[*names, "paths", "levels"]),
        pd.read_csv(_REFERENCE, index_col="task"),
    )
    found["wql"] = found["pooled_wql"].where(found["task"].isin(reference.index[reference["pooled"]]), found["wql"])
    unit = found[found["model"] == "chronos-2"].set_index("task")[["mase", "wql"]].combine_first(reference)
    for score in ("mase", "wql"):
        found[score] /= found["task"].map(unit[score])
        found[f"reference_{score}"] = found["task"].map(reference[score] / unit[score])
    return found.assign(seconds=found["fit_seconds"] + found["forecast_seconds"])


def summary(found: pd.DataFrame) -> pd.DataFrame:
    """Of the models that have every task which another has, so that none gains by failing a hard one."""
    by_model = {model: own.set_index("task") for model, own in found.groupby("model", sort=False)}
    whole = {model: own for model, own in by_model.items() if len(own) == found["task"].nunique()}
    peer = whole.get("chronos-2")

    def figures(own: pd.DataFrame) -> dict[str, Any]:
        row: dict[str, Any] = {"tasks": len(own), "coverage": own["coverage"].median(), "seconds": own["seconds"].sum()}
        for score in ("mase", "wql"):
            row |= {score: np.exp(np.log(own[score]).mean(skipna=False)), f"worst_{score}": own[score].max()}
            row[f"worst_{score}_task"] = own[score].fillna(0).idxmax()
        row |= {"median_fit": own["fit_seconds"].median(), "longest_fit": own["fit_seconds"].max()}
        if peer is None or not own["hardware"].equals(peer["hardware"]):
            return row | {"time_share": "not timed beside it"}
        return row | {"time_share": f"{row['seconds'] / peer['seconds'].sum():.3f}"}

    return pd.DataFrame.from_dict({model: figures(own) for model, own in whole.items()}, orient="index")


def _summary_table(found: pd.DataFrame, entered: list[str]) -> str:
    figures = summary(found).to_dict("index")

    def cells(model: str) -> list[str]:
        if model in figures:
            return [form.format_map(figures[model]) for form in _COLUMNS.values()]
        done = int((found["model"] == model).sum())
        return [str(done), "incomplete" if done else "not run", *[""] * (len(_COLUMNS) - 2)]

    return markdown(["Model", *_COLUMNS], [[ENTRANTS[model].label, *cells(model)] for model in entered])


def by_suite(found: pd.DataFrame, suites: Mapping[str, list[fev.Task]], models: Sequence[str]) -> str:
    """With a row for Chronos-2's reference scores, which show how far its run here is from what is published."""
    reference = found.drop_duplicates("task").dropna(subset="reference_mase")
    reference = reference.assign(model="reference", mase=reference["reference_mase"], wql=reference["reference_wql"])
    labels = {model: ENTRANTS[model].label for model in models} | {"reference": "Chronos-2, reference scores"}
    found = pd.concat([found, reference])
    columns = [summary(found[found["task"].isin([task.task_name for task in own])]) for own in suites.values()]

    def cell(column: pd.DataFrame, model: str) -> str:
        return "{mase:.3f} / {wql:.3f}".format_map(column.loc[model]) if model in column.index else "not run"

    header = ["MASE / WQL", *(f"{len(own)} {name} tasks" for name, own in suites.items())]
    return markdown(header, [[label, *(cell(one, model) for one in columns)] for model, label in labels.items()])


def _changes_table(found: pd.DataFrame, pairs: Mapping[str, tuple[str, str]], first: str, largest: str) -> str:
    """How the second model of each pair scores over the first, on the tasks that both have."""
    scores = {model: own.set_index("task")[["mase", "wql"]] for model, own in found.groupby("model")}

    def percent(logs: pd.DataFrame) -> str:
        return " / ".join(f"{one:+.1%}" for one in np.expm1(logs.mean(skipna=False)))

    def cells(before: str, after: str) -> list[str]:
        tasks = scores[before].index.intersection(scores[after].index) if {before, after} <= scores.keys() else []
        if not len(tasks):
            return ["0", "not run", "", "", ""]
        logs = np.log(scores[after].loc[tasks] / scores[before].loc[tasks])
        changed, most = logs[(logs != 0).any(axis=1)], logs["mase"].fillna(0).idxmax()
        if changed.empty:
            return [str(len(logs)), percent(logs), "0", "", ""]
        worst = f"{percent(logs.loc[[most]])}, {most}"
        return [str(len(logs)), percent(logs), str(len(changed)), percent(changed), worst]

    header = [first, "Tasks", "MASE / WQL", "Tasks that change", "MASE / WQL on those", largest]
    return markdown(header, [[name, *cells(*pair)] for name, pair in pairs.items()])


def planning_table(found: pd.DataFrame, baselines: bool = True) -> str:
    """Over Chronos-2's under the copula, for the models that have every task which it has."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for one in found.dropna(subset="paths").itertuples():
        for order, figures in one.paths.items():
            # An entrant that takes over some of ssol's results takes none of its baselines.
            if order == "own" or is_peer(one.model) or (baselines and one.model in WITH_BASELINES):
                rows.setdefault((one.model, order), {})[one.task] = figures
    columns = [*FIGURES, *(f"{name}_coverage" for name in FIGURES)]
    scores = {key: pd.DataFrame.from_dict(own, orient="index", columns=columns) for key, own in rows.items()}
    if (rival := scores.get(("chronos-2", "copula"))) is None:
        return "Not run."

    def cells(own: pd.DataFrame) -> list[str]:
        if not rival.index.isin(own.index).all():
            return ["incomplete", *[""] * (len(columns) - 1)]
        own = own.loc[rival.index]
        means = [f"{np.exp(np.log(own[name] / rival[name]).mean()):.3f}" for name in FIGURES]
        return [cell.replace("nan", "") for cell in (*means, *(f"{own[name].mean():.2f}" for name in columns[3:]))]

    header = ["Model", "Dependence", "CRPS: sum", "Peak", "Total", "Coverage: sum", "Peak", "Total"]
    table = markdown(
        header, [[ENTRANTS[model].label, _ORDERS[order], *cells(own)] for (model, order), own in scores.items()]
    )
    levels = found[found["model"].map(is_peer)].groupby("model", sort=False)["levels"].min().dropna()
    made = " ".join(f"“{ENTRANTS[model].label}” gave {count:.0f} quantiles." for model, count in levels.items())
    return f"{table}\n\nSums and peaks are of {len(rival)} tasks, and totals of {rival['total'].count()}. {made}"


def _draw(models: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for axes, score in zip(figure.subplots(1, 2, sharey=True), ("mase", "wql"), strict=True):
        axes.axhline(1, color="#999999", linewidth=1)
        for (model, row), marker in zip(models.iterrows(), "os^DvP<x*", strict=False):
            axes.plot(row["seconds"], row[score], marker, markersize=9, label=ENTRANTS[model].label)
        axes.set(xscale="log", title=f"{score.upper()} over Chronos-2's", xlabel="Processor seconds, with the fits")
        axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:,g}"), minor_formatter=NullFormatter())
        axes.margins(0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=110, metadata={"Software": None})


def _each_task(found: pd.DataFrame, tasks: list[fev.Task], models: list[str]) -> str:
    cells = {(one.task, one.model): f"{one.mase:.2f} / {one.wql:.2f}" for one in found.itertuples()}
    rows = [[task.task_name, *(cells.get((task.task_name, one), "not run") for one in models)] for task in tasks]
    return markdown(["Task", *(ENTRANTS[model].label for model in models)], rows)


def write_page(results: Path, suites: Mapping[str, list[fev.Task]], page: Path) -> None:
    tasks = [task for own in suites.values() for task in own]
    every = relative_scores(results, tasks)
    found = every[~every["model"].isin(_ONLY_AS_CHANGES)]
    if found.empty:
        return
    entered, picture = list(found["model"].unique()), page.parent / "images" / "suite.png"
    picture.parent.mkdir(parents=True, exist_ok=True)
    _draw(summary(found), picture)
    # Chronos-2 is the unit, and the models with more columns differ on few tasks.
    by_task = [model for model in entered if model != "chronos-2" and not ENTRANTS[model].extras] or entered
    parts = (
        "# Appendix: the public tasks",
        "`python -m benchmarks.suite` writes this page, and [Accuracy](accuracy.md#public-tasks) has the method.\n"
        "Errors are divided by those of Chronos-2's run here, or without one by its reference scores, so lower is\n"
        "better. MASE and WQL are geometric means over the tasks, and coverage is the median. Times are processor\n"
        f"time on {' and '.join(sorted(set(found['hardware'])))}, from separate runs, so they compare only roughly.\n"
        "A model that lacks a task has no figures.",
        "![MASE and WQL against processor time](images/suite.png)",
        _summary_table(found, entered),
        by_suite(found, suites, entered),
        "## Sums, peaks and totals\n\n"
        "The CRPS is divided by that of Chronos-2 under the copula. Coverage is that of the 90% interval, as a mean\n"
        "over the tasks. ssol's own values are also scored in two plain orders, which shows what its dependence adds.\n"
        "The shuffle is Schaake's: it takes the ranks of the newest 200 stretches that began whole seasons before the\n"
        "origin, at the same times for all items.",
        planning_table(found),
        "## What each part adds\n\n"
        "The change in the error when a part is left out, as a geometric mean over the tasks. The first three are\n"
        "left out at effort 0. The last row is effort 0 against effort 1.",
        _changes_table(every, _PARTS, "Left out", "Largest gain from it"),
        "## What useless covariates cost\n\n"
        "The change in the error when six unrelated random walks join the known covariates.",
        _changes_table(every, _WALKS, "Effort", "Largest cost"),
        "## Each task\n\nEach cell is MASE / WQL.",
        _each_task(found, tasks, by_task),
    )
    write_text(page, "\n\n".join(parts) + "\n")
