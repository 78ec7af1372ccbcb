"""Write every figure of the README and docs/ from the stored results: python -m benchmarks.pages"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import ssol
from benchmarks.figures import MEASURED, blocks_of, fill_blocks
from benchmarks.peers import page as peers
from benchmarks.peers.environment import ROOT
from benchmarks.peers.protocol import TABLES
from benchmarks.peers.running import RESULTS, Bench
from benchmarks.suite import page as suite
from benchmarks.suite.__main__ import HERE, SUITES
from benchmarks.suite.running import load_tasks
from pipeline.report.__main__ import report
from pipeline.report.markdown import markdown
from pipeline.report.page import NOT_RUN, joined, printed
from pipeline.results import read_result
from pipeline.stage import param

_README_ROWS = {
    "ssol": "ssol",
    "ssol-0": "ssol without training",
    "ssol-member": "ssol blended with Chronos-2",
    "chronos-2": "Chronos-2",
}
_HEADLINE_ORDER = ("forecast", "batch", "sales", "threads", "anomalies-time")
_HIDDEN = 0.5
_RECIPES, _SCORES = ("paper", "scored", "default"), ("mse", "mae", "ncrps")


class Block(NamedTuple):
    text: str
    machines: Iterable[str]


Blocks = Iterator[tuple[str, Block]]


def _read(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def stored_tables(folder: Path = MEASURED) -> Blocks:
    tables = {path.stem: _read(path) for path in sorted(folder.glob("*.json"))}
    for name, one in tables.items():
        release = f"\n\nThis table was measured with release {one['version']}." * (one["version"] != ssol.__version__)
        yield name, Block(markdown(one["header"], one["rows"]) + release, [one["hardware"]])
    leading = [one for name in dict.fromkeys((*_HEADLINE_ORDER, *tables)) if (one := tables.get(name))]
    lines = [line for one in leading for line in one["headline"].items()]
    text = markdown(["What is compared", "Measured"], lines) if lines else f"{NOT_RUN.capitalize()}."
    yield "speed", Block(text, [one["hardware"] for one in leading if one["headline"]])


def _suites() -> dict[str, list[Any]]:
    return {name: load_tasks(file) for name, file in SUITES.items()}


def _public_tasks() -> Blocks:
    suites = _suites()
    tasks = [task for own in suites.values() for task in own]
    found = suite.relative_scores(HERE / "results", tasks)
    found = found[found["model"].isin(suite.MAIN)]
    figures, machines = suite.summary(found).to_dict("index"), set(found["hardware"])
    timed = suite.summary(suite.relative_scores(HERE / "times" / "results", tasks)).to_dict("index")

    def cells(model: str) -> list[str]:
        scores = (form.format_map(figures[model]) for form in ("{mase:.3f}", "{wql:.3f}", "{coverage:.0%}"))
        return [*scores, timed.get(model, {}).get("time_share", NOT_RUN)] if model in figures else [NOT_RUN]

    rows = ([label, *cells(model)] for model, label in _README_ROWS.items())
    header = ["Model", "MASE", "WQL", "Coverage of the 80% interval", "Time to fit and forecast"]
    yield "headline", Block(markdown(header, rows), machines)
    worst = "On its worst task, `{worst_mase_task}`, ssol's MASE is {worst_mase:.2f}.".format_map(figures["ssol"])
    yield "suites", Block(f"{suite.by_suite(found, suites, suite.MAIN[:-1])}\n\n{worst}", machines)
    yield "planning", Block(suite.planning_table(found, baselines=False), machines)
    fits = (
        "Over [the public tasks](accuracy.md#public-tasks), the median fit takes {ssol[median_fit]:.1f} s and the "
        "longest {ssol[longest_fit]:.1f} s.\nWith `--effort 0` the median is {ssol-0[median_fit]:.1f} s."
    )
    yield "fits", Block(fits.format_map(figures), machines)


def _peers() -> Blocks:
    bench = Bench()
    machines = {result["hardware"] for table in TABLES for result in bench.current(table).values()}
    yield "peers", Block(peers.side_by_side(bench), machines)
    yield "ratios", Block(peers.ratios(bench), machines)


def _papers_data() -> Blocks:
    rows, machines, horizon = [], set(), param("horizon")
    for data in param("enabled.datasets"):
        paths = [Path("metrics/results", param("budget"), data, f"{recipe}-{horizon}.json") for recipe in _RECIPES]
        found = [read_result(path) if path.exists() else None for path in paths]
        cells = [" / ".join(f"{one['scores'][name]:.3f}" for name in _SCORES) if one else NOT_RUN for one in found]
        if any(found):
            rows.append([data, printed("forecasting", _SCORES, model="SSOL", data=data, horizon=horizon), *cells])
        machines |= {work["hardware"] for one in found if one for work in one["work"]}
    yield "paper", Block(markdown(["MSE / MAE / nCRPS", "Published", *map("`{}`".format, _RECIPES)], rows), machines)


def _imputation() -> Blocks:
    paths = (Path("metrics/results", param("budget"), data, "imputation.json") for data in param("enabled.imputation"))
    found, rows = [read_result(path) for path in paths if path.exists()], []
    for result in found:
        scores = next(case["scores"] for case in result["cases"] if case["ratio"] == _HIDDEN)
        theirs = printed("imputation", ("mse_x1000",), model="SSOL", data=result["data"], ratio=_HIDDEN)
        ours, linear = (f"{1000 * scores[name]:.2f}" for name in ("mse", "linear_mse"))
        rows.append([result["data"], theirs, linear, ours, f"{scores['coverage']:.2f}"])
    header = ["MSE × 1000", "Published", "Linear interpolation", "ssol", "Its coverage"]
    yield "imputation", Block(markdown(header, rows), {work["hardware"] for one in found for work in one["work"]})


def _diffusion() -> Blocks:
    found = _read(Path("metrics/diffusion.json"))
    change = {name: f"{ratio - 1:+.1%}" for name, ratio in found["over_the_linear_operator"].items()}
    text = "On {count} tasks it changed the CRPS of sums by {sum}, of peaks by {peak} and of totals by {total}."
    yield "diffusion", Block(text.format(count=len(found["tasks"]), **change), [found["hardware"]])


def _plain_name(machine: str) -> str:
    return re.sub(r"\(R\)| Processor| @ [^,]*", "", machine).replace(", ", " with ")


def texts_for(page: Path, blocks: Mapping[str, Block]) -> dict[str, str]:
    """The block `machines` names those of all the page's other blocks."""
    names = blocks_of(page)
    if unknown := set(names) - {*blocks, "machines"}:
        raise LookupError(f"Nothing is stored for the block {', '.join(sorted(unknown))} of {page}.")
    texts = {name: blocks[name].text for name in names if name != "machines"}
    if "machines" in names:
        machines = sorted({_plain_name(machine) for name in texts for machine in blocks[name].machines})
        texts["machines"] = f"Measured on {joined(machines)}."
    return texts


def write_manual(root: Path = ROOT) -> None:
    with chdir(ROOT):
        parts = stored_tables, _public_tasks, _peers, _papers_data, _imputation, _diffusion
        blocks = {name: block for part in parts for name, block in part()}
    pages = [root / "README.md", *(page for page in (root / "docs").glob("*.md") if page.name != peers.PAGE.name)]
    texts = {page: texts_for(page, blocks) for page in pages}
    if homeless := set(blocks).difference(*texts.values()):
        raise LookupError(f"No page has a block for {', '.join(sorted(homeless))}; add it to docs/measurements.md.")
    for page, its in texts.items():
        fill_blocks(page, its)


if __name__ == "__main__":
    write_manual()
    suite.write_page(HERE / "results", _suites(), suite.PAGE)
    peers.write_page(RESULTS)
    with chdir(ROOT):
        report()
