"""The paper's Table 8: `default` at another horizon."""

from pipeline.evaluate import score_run
from pipeline.stage import run_stage
from pipeline.train import train_forecaster


def horizon(data: str, steps: str) -> None:
    run = f"horizons/default-{steps}"
    score_run(data, run, train_forecaster(data, "default", int(steps), run))


if __name__ == "__main__":
    run_stage(horizon)
