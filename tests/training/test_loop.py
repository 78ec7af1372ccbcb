from itertools import pairwise
from pathlib import Path

import pytest
import torch

from ssol.config import LoopSettings, preset
from ssol.errors import TrainingError
from ssol.methods.stored.first import convert_checkpoints
from ssol.nets.network import seeded_weights
from ssol.training.loop import Run, train

SETTINGS = LoopSettings(steps=200, learning_rate=0.05, patience=20)
RELEASED = Path(__file__).parent / "fixtures" / "checkpoint-1"


class Killed(Exception):
    pass


def fit_line(run, settings=SETTINGS, validate=None, slope=3.0):
    line = torch.nn.Linear(1, 1)
    torch.nn.init.zeros_(line.weight), torch.nn.init.zeros_(line.bias)

    def loss(generator, progress):
        x = torch.randn(16, 1, generator=generator)
        return (line(x) - slope * x + 1).square().mean()

    train("line", line, loss, validate and (lambda: validate(line)), settings, run)
    return line.weight.item(), line.bias.item()


def kill_at(step):
    def watch(name, done, total):
        if done == step:
            raise Killed

    return watch


def first_step(folder):
    steps = []
    return fit_line(Run(0, folder, lambda name, done, total: steps.append(done))), steps[0]


def test_it_finds_the_line_and_one_seed_gives_one_result():
    assert fit_line(Run(0)) == pytest.approx((3, -1), abs=0.05)
    assert fit_line(Run(0)) == fit_line(Run(0)) != fit_line(Run(1))


def test_a_killed_run_resumes_to_exactly_the_unbroken_result(tmp_path):
    with pytest.raises(Killed):
        fit_line(Run(0, tmp_path, kill_at(75)))
    assert first_step(tmp_path) == (fit_line(Run(0)), 71)


def test_a_released_checkpoint_resumes(tmp_path):
    convert_checkpoints(RELEASED, tmp_path / "kept")
    line, step = first_step(tmp_path / "kept")
    assert step == 71 and line == pytest.approx((3, -1), abs=0.05)


def test_a_damaged_checkpoint_starts_afresh(tmp_path):
    (tmp_path / "line.npz").write_bytes((RELEASED / "line.npz").read_bytes()[:500])
    convert_checkpoints(tmp_path, tmp_path)
    assert first_step(tmp_path) == (fit_line(Run(0)), 1)
    (tmp_path / "line.safetensors").write_bytes((tmp_path / "line.safetensors").read_bytes()[:-5])
    assert first_step(tmp_path) == (fit_line(Run(0)), 1)


def test_the_location_for_gaps_outlasts_a_plateau():
    # Its validation losses on Weather, in units of 0.0001. The first is before training.
    plateau = [3746, 3555, 3565, 3561, 3571, 3572, 3561, 3538, 3536, 3554, 3541]
    measured = iter([*plateau, 3528, 3509, 3494, 3479, 3470, 3477, 3475, 3470, 3462, 3458])
    run, patience = Run(0), preset("default", "impute").location.patience
    fit_line(run, SETTINGS.changed({"patience": patience}), lambda line: torch.tensor(next(measured) / 1e4))
    assert run.curves["line"][-1].step == SETTINGS.steps


def test_early_stopping_keeps_the_weights_that_validated_best():
    run = Run(0)
    weight, _ = fit_line(run, SETTINGS.changed({"patience": 2}), lambda line: (line.weight - 1).abs().sum())
    assert run.curves["line"][-1].step < 100
    assert abs(weight - 1) == pytest.approx(min(check.validation_loss for check in run.curves["line"]))


def test_a_loss_that_is_not_finite_stops_with_its_cause():
    with pytest.raises(TrainingError, match="line's loss stopped being finite by step 10"):
        fit_line(Run(0), slope=float("inf"))


def test_a_loss_may_lean_on_the_running_average_which_is_a_plain_ema():
    with seeded_weights(0):
        line, averaged, seen = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1).requires_grad_(False), []
    averaged.load_state_dict(line.state_dict())

    def loss(generator, progress):
        seen.append((line.weight.item(), averaged.weight.item()))
        return (line.weight - 3).square().sum() + line.bias.square().sum()

    train("line", line, loss, None, SETTINGS.changed({"steps": 30, "ema": 0.9}), Run(), averaged)
    for (_, before), (weight, after) in pairwise(seen):
        assert after == pytest.approx(0.9 * before + 0.1 * weight, abs=1e-6)
    assert seen[-1][0] - seen[0][0] > 0.5 and line.weight.item() == averaged.weight.item()
