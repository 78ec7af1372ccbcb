"""`make demo`: the pipeline on the embedded data, with the three ablations and the baselines."""

from pipeline.repro import dvc
from pipeline.results import read_result
from pipeline.stage import run_stage
from pipeline.track import link, run_name
from pipeline.workspace import ROOT, only, run_copy
from ssol.errors import SsolError
from ssol.ops.tracking import Store

DATA, RESULTS = "Greensboro", ".demo/metrics/results/demo"
STAGES = [
    "evaluate",
    "baselines",
    *(f"ablation@{DATA}-{name}" for name in ("complete", "fourier", "no-frequency-block")),
]
CHANGES = {
    "enabled": only([DATA], ablations=[DATA], recipes=["default"]),
    "budget": "demo",
    "budgets": {
        "demo": {
            "forecast": {"effort": 0.25},
            "ablation": {"effort": 0.15},
            "baseline": 0.3,
            "windows": {"headline": 200, "compared": 200},
        }
    },
    "horizon": 48,
    "ablation": {"horizon": 48, "seeds": [0]},
    "tracking": {"store": "..", "experiment": "demo"},
}
_COLUMNS = {"mse": "MSE", "mae": "MAE", "ncrps": "nCRPS", "coverage": "90% band covers"}


def demo() -> None:
    run_copy(ROOT / ".demo", CHANGES, STAGES)
    # Forced, since the store may have been removed since the last time.
    if dvc(["repro", "--single-item", "--force", "--quiet", "track"], ROOT / ".demo"):
        raise SsolError("The demo's runs did not reach MLflow; mend what it says above and run this again.")
    results = sorted(map(read_result, (ROOT / RESULTS).rglob("*.json")), key=lambda result: result["scores"]["ncrps"])
    print(f"\n{f'{DATA}, two days ahead':<44}" + "".join(f"{title:>{len(title) + 5}}" for title in _COLUMNS.values()))
    for result in results:
        scores = (f"{result['scores'][name]:>{len(title) + 5}.3f}" for name, title in _COLUMNS.items())
        print(f"{run_name(result).removesuffix(f' on {DATA}'):<44}" + "".join(scores))
    print(f"\nThe results are in {RESULTS}/. To compare the runs, start `.venv/bin/mlflow ui` and open")
    print(f"    {link(Store(ROOT), 'demo')}")


if __name__ == "__main__":
    run_stage(demo)
