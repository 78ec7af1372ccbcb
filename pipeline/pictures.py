"""Pictures of results, for the results page and for MLflow. Each is drawn from the JSON alone."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from pipeline.results import Result
from ssol.files import atomic_path

OURS, TRUTH, PAPER, GREY = "#0072b2", "#222222", "#d55e00", "#888888"


def save(figure: Figure, path: Path) -> Path:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=90, metadata={"Software": None})
    return path


def grid(rows: int, columns: int, width: float = 3.2, height: float = 2.8, **shared: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared)
    for one in axes.flat:
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def column(records: Sequence[Mapping[str, Any]], name: str) -> np.ndarray:
    return np.array([record[name] for record in records], dtype=float)


def cases_of(result: Result, check: str) -> list[dict[str, Any]]:
    return [{"value": case["value"], **case["scores"]} for case in result["cases"] if case["check"] == check]


def reliability(results: Mapping[str, Mapping[str, Result]]) -> Figure:
    """A panel for each outer name, with a line for each inner one."""
    figure, axes = grid(1, len(results), height=3.3, sharey=True)
    labels, drawn = list(dict.fromkeys(label for lines in results.values() for label in lines)), {}
    for one, (title, lines) in zip(axes[0], results.items(), strict=True):
        one.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        for label, result in lines.items():
            points = (column(result["reliability"], name) for name in ("level", "observed"))
            drawn[label] = one.plot(*points, color=f"C{labels.index(label)}")[0]
        one.set(xlabel="Quantile level", xlim=(0, 1), ylim=(0, 1))
        one.set_title(title, parse_math=False)
    axes[0, 0].set_ylabel("Share of true values below it")
    axes[0, 0].legend(drawn.values(), drawn.keys(), frameon=False, fontsize="small")
    return figure


def fan(result: Result) -> Figure:
    figure, axes = grid(len(result["example"]), 1, width=9, height=1.9, sharex=True)
    for one, channel in zip(axes[:, 0], result["example"], strict=True):
        truth, (low, median, high) = np.array(channel["truth"], float), np.array(channel["bands"], float)
        steps = np.arange(len(truth)) - len(truth) + len(median) + 1
        one.fill_between(steps[-len(median) :], low, high, color=OURS, alpha=0.22, linewidth=0, label="90% band")
        one.plot(steps, truth, color=TRUTH, linewidth=0.9, label="Truth")
        one.plot(steps[-len(median) :], median, color=OURS, label="Median")
        one.set_ylabel(channel["channel"], parse_math=False)
    axes[-1, 0].set_xlabel("Steps ahead (values in standard deviations of the training rows)")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    return figure


def mask_label(case: Mapping[str, Any]) -> str:
    """A chain with runs of r hides r / (r + 1) at most."""
    most = case["run"] / (case["run"] + 1)
    return f"{case['ratio']:.0%}" if case["ratio"] <= most + 1e-9 else f"“{case['ratio']:.0%}”"


def fills(result: Result) -> Figure:
    """Like the paper's Figure 5: a row for each channel, and a column for each mask that hides what it says."""
    cases = [case for case in result["cases"] if "“" not in mask_label(case)] or result["cases"]
    figure, axes = grid(len(cases[0]["example"]), len(cases), width=2.4, height=1.25, sharex=True, sharey="row")
    for panels, case in zip(axes.T, cases, strict=True):
        panels[0].set_title(f"{mask_label(case)} hidden")
        for one, channel in zip(panels, case["example"], strict=True):
            truth, hidden = np.array(channel["truth"], float), np.array(channel["hidden"], int)
            low, median, high = bands = np.tile(truth, (3, 1))
            bands[:, hidden] = np.array(channel["bands"], float)
            one.fill_between(range(len(truth)), low, high, color=OURS, alpha=0.25, linewidth=0, label="90% band")
            one.plot(median, color=OURS, linewidth=1, label="Median")
            one.plot(truth, color=TRUTH, linewidth=0.6, label="Truth")
            one.plot(hidden, truth[hidden], ".", color=PAPER, markersize=3, label="Hidden value")
    for one, channel in zip(axes[:, 0], cases[0]["example"], strict=True):
        one.set_ylabel(channel["channel"][:12], parse_math=False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def error_by_ratio(results: Sequence[Result], published: Mapping[str, Mapping[str, Mapping[float, float]]]) -> Figure:
    """Like the paper's Figure 3. `published` has MSE × 1000 by data set, model and nominal ratio."""
    figure, axes = grid(1, len(results), height=3.6)
    ours = {"mse": ("ssol", OURS, "-"), "one_path_mse": ("ssol, one path", OURS, ":")}
    for one, result in zip(axes[0], results, strict=True):
        cases = [case for case in result["cases"] if "“" not in mask_label(case)] or result["cases"]
        for name, (label, colour, style) in (ours | {"linear_mse": ("Linear interpolation", GREY, "-")}).items():
            errors = [1000 * case["scores"][name] for case in cases]
            one.plot(100 * column(cases, "hidden"), errors, style, marker=".", color=colour, label=label)
        for (model, by_ratio), colour in zip(
            published.get(result["data"], {}).items(), (PAPER, "#e69f00"), strict=False
        ):
            true = {100 * ratio: error for ratio, error in by_ratio.items() if ratio <= 0.75}
            one.plot(list(true), list(true.values()), "--", marker="x", color=colour, label=f"{model}, as published")
        one.set(xlabel="Cells hidden (%)", ylim=(0, None))
        one.set_title(result["data"], parse_math=False)
    axes[0, 0].set_ylabel("MSE × 1000")
    columns = min(5, 1 + len(results)) if len(results) > 1 else 1
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _checks_row(panels: Sequence[Axes], result: Result) -> None:
    samples, levels, composed = cases_of(result, "samples"), cases_of(result, "sigma_max"), result["composition"]
    for points, spectrum, colour in zip(result["embedding"], result["spectra"], (TRUTH, OURS), strict=True):
        panels[0].plot(points["x"], points["y"], ".", color=colour, alpha=0.5, markersize=4, label=points["paths"])
        frequencies = np.arange(1, len(spectrum["power"]) + 1) / result["horizon"]
        panels[1].loglog(frequencies, spectrum["power"], color=colour, linewidth=1, label=spectrum["paths"])
    for name, label, colour in (("mse", "MSE", OURS), ("mae", "MAE", PAPER)):
        panels[2].semilogx(column(samples, "value"), column(samples, name), ".-", color=colour, label=label)
    for name, label, colour in (("ncrps", "nCRPS", OURS), ("coverage", "Coverage", PAPER)):
        panels[3].semilogx(column(levels, "value"), column(levels, name), ".-", color=colour, label=label)
    loss = "anchored" if result["recipe"] == "default" else "printed"
    for stage, colour in ((1, GREY), (2, OURS)):
        errors = column(composed, f"{loss}_stage_{stage}")
        panels[4].loglog(column(composed, "tau"), errors, ".-", color=colour, label=f"after stage {stage}")
    panels[0].set(title="t-SNE of paths", xticks=[], yticks=[])
    panels[0].set_ylabel(f"{result['data']}, {result['recipe']}", parse_math=False)
    panels[1].set(title="Power spectrum", xlabel="Cycles a step")
    panels[2].set(title="Error of the median", xlabel="Paths")
    panels[3].set(title="Starting from less noise", xlabel="σ_max")
    panels[4].set(title=f"Composition error, {loss}", xlabel="τ")
    for one in panels:
        one.xaxis.set_minor_formatter(NullFormatter())
        one.legend(frameon=False, fontsize="small")


def checks(results: Sequence[Result]) -> Figure:
    """Like the paper's Figure 4, with a row for each model."""
    figure, axes = grid(len(results), 5, width=2.9, height=2.6)
    for panels, result in zip(axes, results, strict=True):
        _checks_row(panels, result)
    return figure


def pictures_of(result: Result) -> Iterator[tuple[str, Figure]]:
    if "reliability" in result:
        yield "reliability", reliability({result["data"]: {result["variant"]: result}})
    if "example" in result:
        yield "forecast", fan(result)
    if result["study"] == "imputation":
        yield "fills", fills(result)
        yield "error", error_by_ratio([result], {})
    if result["study"] == "checks":
        yield "checks", checks([result])
