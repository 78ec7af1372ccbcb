"""The figures of docs/peers.md. Each part replaces what stands between its two comments there."""

from pathlib import Path

from benchmarks.figures import fill_blocks
from benchmarks.peers.environment import ROOT
from benchmarks.peers.picture import draw
from benchmarks.peers.protocol import TABLES
from benchmarks.peers.roster import ROSTER
from benchmarks.peers.running import Bench, Result
from pipeline.report.markdown import markdown

PAGE = ROOT / "docs" / "peers.md"
NOT_RUN = "not run"
_COVERAGES = ("coverage", "coverage_channel_sum", "coverage_time_sum")
_TIMES = ("single_seconds", "batched_seconds")
_NOMINAL = 0.9
_COVERAGE_SLACK = 0.05


def figure(value: float) -> str:
    """Two or three digits that mean something."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"


def _row(model: str, result: Result | None) -> list[str]:
    if result is None:
        return [ROSTER[model].label, NOT_RUN]
    scores = result["scores"]
    return [
        ROSTER[model].label,
        str(result.get("lookback", result["options"].get("lookback", ""))),
        *(f"{scores[name]:.3f}" for name in ("mse", "mae", "ncrps")),
        f"{scores['ncrps_sum']:.3f}" if result["has_paths"] else "no paths",
        " / ".join(f"{scores[name]:.2f}" for name in _COVERAGES if name in scores),
        figure(result["training_seconds"]) if "training_seconds" in result else "none",
        *(figure(1000 * result[name]) if name in result else "" for name in _TIMES),
        figure(result.get("gpu_peak_mib", max(result["peak_mib"], result.get("training_peak_mib", 0)))),
    ]


def scores_table(bench: Bench, table: str) -> str:
    header = ["Model", "Lookback", "MSE", "MAE", "nCRPS", "nCRPS-sum", "Coverage"]
    header += ["Training, s", "Single, ms", "Batched, ms", "Peak MiB"]
    results = bench.current(table)
    models = [model for model, contender in ROSTER.items() if contender.task == TABLES[table].task]
    text = markdown(header, (_row(model, results.get(model)) for model in models))
    if len({result["timed_together"] for result in results.values()}) > 1:
        text += "\n\nThese times come from separate runs, so they compare only roughly."
    off_zero = [f"{ROSTER[m].label} {r['scores']['coverage_off_bound']:.2f}" for m, r in results.items()]
    if TABLES[table].from_end and results:
        text += (
            f"\n\nThe nights are easy to cover. Of the values above zero, the intervals cover: {'; '.join(off_zero)}."
        )
    return text


def side_by_side(bench: Bench) -> str:
    """Each forecaster's nCRPS and coverage on each table."""
    tables = {table.label: bench.current(name) for name, table in TABLES.items() if table.task == "forecast"}

    def cell(result: Result | None) -> str:
        return "{ncrps:.3f} / {coverage:.2f}".format_map(result["scores"]) if result else NOT_RUN

    models = {model: contender for model, contender in ROSTER.items() if contender.task == "forecast"}
    rows = ([one.label, *(cell(results.get(model)) for results in tables.values())] for model, one in models.items())
    return markdown(["nCRPS / coverage", *tables], rows)


def ratios(bench: Bench) -> str:
    """Only times of one run are divided."""
    rows = []
    for table, ours in (("etth1", "ssol"), ("etth1-gaps", "ssol-impute")):
        results = bench.current(table)
        own = results.get(ours, {})
        for model, contender in ROSTER.items():
            if contender.is_peer and contender.task == TABLES[table].task:
                peer, cells = results.get(model, {}), [NOT_RUN]
                if own.get("timed_together", "ours") == peer.get("timed_together"):
                    cells = [figure(peer[name] / own[name]) for name in _TIMES if name in peer and name in own]
                rows.append([ROSTER[ours].label, contender.label, *cells])
    return markdown(["Model", "Against", "One window", "In a batch"], rows)


def losses_on(results: dict[str, Result], ours: str) -> list[str]:
    """Every measure on which another model does better, with the best of them."""
    own, found = results[ours], []
    others = {ROSTER[model].label: result for model, result in results.items() if not model.startswith("ssol")}
    for name, label in (("mse", "MSE"), ("mae", "MAE"), ("ncrps", "nCRPS"), ("ncrps_sum", "nCRPS-sum")):
        scored = [(result["scores"][name], model) for model, result in others.items() if name in result["scores"]]
        if scored and (best := min(scored))[0] < own["scores"][name]:
            found.append(f"{label} is {own['scores'][name] / best[0] - 1:.1%} above {best[1]}'s")
    alike = {model: result for model, result in others.items() if result["hardware"] == own["hardware"]}
    for name, label in (("single_seconds", "forecasts"), ("training_seconds", "trains")):
        faster = [model for model, result in alike.items() if result.get(name, own[name]) < own[name]]
        found += [f"{model} {label} faster" for model in faster]
    for name, label in zip(_COVERAGES, ("single values", "sums over channels", "sums over 24 steps"), strict=True):
        if abs(own["scores"][name] - _NOMINAL) > _COVERAGE_SLACK:
            found.append(f"the 90% interval of {label} is too {'wide' if own['scores'][name] > _NOMINAL else 'narrow'}")
    return found


def losses(bench: Bench) -> str:
    rows = []
    for name, table in TABLES.items():
        results = bench.current(name)
        for ours in ("ssol", "ssol-96") if table.task == "forecast" else ("ssol-impute",):
            found = "; ".join(losses_on(results, ours)) if ours in results else NOT_RUN
            rows.append([table.label, ROSTER[ours].label, found or "nothing"])
    return markdown(["Table", "Model", "Where it is behind"], rows)


def tuning(bench: Bench) -> str:
    rows = [
        [*map(str, tried["options"].values()), f"{tried['scores']['ncrps']:.3f}", f"{tried['scores']['mse']:.3f}"]
        for tried in (bench.stored("tuning", "nhits") or {}).get("candidates", [])
    ]
    return markdown(["Lookback", "Scaler", "Steps", "nCRPS", "MSE"], rows) if rows else f"Tuning: {NOT_RUN}."


def versions(bench: Bench) -> str:
    results = [(model, result) for table in TABLES for model, result in bench.current(table).items()]
    machines = sorted({result["hardware"] for _, result in results})
    packages = sorted({f"{ROSTER[model].package} {result['version']}" for model, result in results})
    return f"Measured on {' and '.join(machines)}, with {', '.join(packages)}." if results else "Not run."


def other_devices(results: Path) -> str:
    threads = sorted({int(folder.name.removeprefix("cpu-")) for folder in results.glob("cpu-*")} - {1})
    benches = {f"{count} threads": Bench("cpu", count, results) for count in threads}
    parts = []
    for label, bench in (benches | {"GPU": Bench("cuda", 1, results)}).items():
        tables = [f"{TABLES[name].label}:\n\n{scores_table(bench, name)}" for name in TABLES if bench.current(name)]
        parts += [f"### {label}", versions(bench), *tables]
    return "\n\n".join(parts)


def write_page(results: Path, page: Path = PAGE) -> None:
    bench = Bench(results=results)
    parts = {name: scores_table(bench, name) for name in TABLES}
    parts |= {part.__name__: part(bench) for part in (losses, tuning, versions)}
    parts["other-devices"] = other_devices(results)
    fill_blocks(page, parts)
    draw(bench, page.parent / "images" / "peers.png")
