"""The end of every scoring stage."""

from collections.abc import Mapping
from typing import Any

from pipeline.parts import Parts
from pipeline.results import HEADLINE, Result, write_compact
from pipeline.stage import param, results_folder
from pipeline.track import log_results


def publish(parts: Parts, run: str, content: Result, scoring: Mapping[str, Any]) -> None:
    """Write a result and log it. `scoring` is a meter's reading, to follow the `work` in `content`."""
    work = [*content.get("work", []), {**scoring, "data_sha256": parts.sha256}]
    head = {"data": parts.name, "run": run, "budget": param("budget"), "hardware": work[0]["hardware"]}
    small = {key: value for key, value in content.items() if not isinstance(value, list)}
    path = results_folder() / parts.name / f"{run}.json"
    write_compact(path, {**head, **small, **content, "work": work})
    shown = {name: score for name, score in content["scores"].items() if name in HEADLINE}
    print(f"{path}: " + ", ".join(f"{name} {score:.4g}" for name, score in (shown or content["scores"]).items()))
    log_results([path], required=False)
