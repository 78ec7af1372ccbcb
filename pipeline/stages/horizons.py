"""The paper's Table 8: `default` at another horizon."""

from pipeline.stage import run_stage
from pipeline.stages.evaluate import score_run
from pipeline.stages.train import train_forecaster


def horizon(data: str, steps: str) -> None:
    run = f"horizons/default-{steps}"
    score_run(data, run, train_forecaster(data, "default", int(steps), run))


if __name__ == "__main__":
    run_stage(horizon)
