"""`make demo`: the pipeline on the embedded data, with the three ablations and the baselines."""

import os
import shutil
import sys

from pipeline.repro import dvc
from pipeline.results import read_result
from pipeline.stage import run_stage
from pipeline.workspace import ROOT, lay_out
from ssol.errors import SsolError
from ssol.ops.runtime.server import prefect_server

DATA, RESULTS = "Greensboro", "metrics/results/demo"
STAGES = ["evaluate", "baselines", "evaluate_ablation"]
_STUDIES = ("not_forecast", "imputation", "horizons", "checks", "paper_ablations", "references")
CHANGES = {
    "enabled": {"datasets": [DATA], "ablations": [DATA], **{study: [] for study in _STUDIES}},
    "budget": "demo",
    "budgets": {
        "demo": {
            "effort": {"forecast": 0.25, "ablation": 0.2, "baseline": 0.3},
            "paper_steps": {"forecast": 100},
            "windows": {"default": 200, "paper": 200, "compared": 200},
        }
    },
    "horizon": 48,
    "ablation": {"horizon": 48, "seeds": {DATA: [0]}},
    "tracking": {"store": "..", "experiment": "demo"},
}
_COLUMNS = {"mse": "MSE", "mae": "MAE", "ncrps": "nCRPS", "coverage": "90% band covers"}


def demo() -> None:
    folder = ROOT / ".demo"
    lay_out(folder, CHANGES)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")
    print("Starting Prefect, which takes half a minute the first time.", file=sys.stderr)
    with prefect_server():
        failed = dvc(["repro", *STAGES], folder)
    # Forced, since the store may have been removed since the last time.
    if failed or dvc(["repro", "--single-item", "--force", "--quiet", "track"], folder):
        raise SsolError("A stage of the demo failed; mend what it says above and run it again, which resumes.")
    shutil.rmtree(ROOT / RESULTS, ignore_errors=True)
    shutil.copytree(folder / RESULTS, ROOT / RESULTS)
    results = sorted(map(read_result, (ROOT / RESULTS).rglob("*.json")), key=lambda result: result["scores"]["ncrps"])
    print(f"\n{f'{DATA}, two days ahead':<44}" + "".join(f"{title:>{len(title) + 5}}" for title in _COLUMNS.values()))
    for result in results:
        scores = (f"{result['scores'][name]:>{len(title) + 5}.3f}" for name, title in _COLUMNS.items())
        print(f"{result['run']:<44}" + "".join(scores))
    print(f"\nThe results are in {RESULTS}/. To compare the runs, start this and open the experiment 'demo':")
    print("    .venv/bin/mlflow ui")


if __name__ == "__main__":
    run_stage(demo)
