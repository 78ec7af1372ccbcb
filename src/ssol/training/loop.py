"""The one training loop: AdamW, an EMA of the weights, early stopping, and checkpoints that resume exactly."""

import hashlib
import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ssol.config import LoopSettings
from ssol.errors import TrainingError
from ssol.files import atomic_path

_CHECKS = 20
_LEAST_STEPS_BETWEEN_CHECKS = 10
_WARMUP_SHARE = 0.03
_LONGEST_GRADIENT = 1.0

Loss = Callable[[torch.Generator, float], Tensor]
"""The loss of one batch, drawn with the generator, at this share of the way through training."""


@dataclass(frozen=True)
class Check:
    """One point of a loss curve."""

    step: int
    training_loss: float
    validation_loss: float | None
    seconds: float


@dataclass(frozen=True)
class Run:
    """What every step of one fit shares."""

    seed: int = 0
    checkpoints: Path | None = None
    """A folder that belongs to one set of data and settings."""
    watch: Callable[[str, int, int], None] | None = None
    """Called with the loop's name, the steps done and their total; last with the two equal."""
    curves: dict[str, list[Check]] = field(default_factory=dict)

    def generator(self, device: torch.device, *purpose: object) -> torch.Generator:
        return torch.Generator(device).manual_seed(derive_seed(self.seed, *purpose))


def best_step(curve: list[Check]) -> int:
    """The step of the least validation loss, or 0 if there was no check."""
    return min(curve, key=lambda check: check.validation_loss or math.inf).step if curve else 0


def derive_seed(*parts: object) -> int:
    """An independent seed for each purpose, the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest(), "big")


def train(
    name: str,
    module: nn.Module,
    loss: Loss,
    validate: Callable[[], Tensor] | None,
    settings: LoopSettings,
    run: Run,
    averaged: nn.Module | None = None,
) -> None:
    """Train `module`, and leave in it the EMA weights that validated best, or the last ones without validation.

    `averaged` is a copy of `module` that holds the EMA meanwhile, for a loss that needs it.
    """
    state = _State(module, settings, averaged)
    path = None if run.checkpoints is None else run.checkpoints / f"{name}.safetensors"
    if not state.resume(path) and validate is not None:
        state.best_loss = state.validate(validate)
    between = max(_LEAST_STEPS_BETWEEN_CHECKS, math.ceil(settings.steps / _CHECKS))
    while state.step < settings.steps and state.checks_since_best < settings.patience:
        started, count = time.perf_counter(), min(between, settings.steps - state.step)
        total = torch.zeros((), device=state.device)
        for _ in range(count):
            # A generator for each step, so that a resumed run draws what an unbroken one would.
            total += state.descend(loss(run.generator(state.device, name, state.step), state.step / settings.steps))
            if run.watch is not None and state.step < settings.steps:
                run.watch(name, state.step, settings.steps)
        mean, validation_loss = float(total) / count, None if validate is None else state.validate(validate)
        if not math.isfinite(mean + (validation_loss or 0)):
            raise TrainingError(
                f"The {name}'s loss stopped being finite by step {state.step}; "
                "lower its learning rate or remove extreme values from the data."
            )
        seconds = time.perf_counter() - started + (state.curve[-1].seconds if state.curve else 0)
        state.record(Check(state.step, mean, validation_loss, seconds))
        if path is not None:
            state.save(path)
    _assign(state.weights, state.best)
    run.curves[name] = state.curve
    if run.watch is not None:
        run.watch(name, settings.steps, settings.steps)


@torch.no_grad()
def _assign(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def _copies(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


def _weights(module: nn.Module) -> list[Tensor]:
    return [weight for weight in module.parameters() if weight.numel()]


class _State:
    def __init__(self, module: nn.Module, settings: LoopSettings, averaged: nn.Module | None) -> None:
        self.settings, self.weights = settings, _weights(module)
        self.device = self.weights[0].device
        self.average = _copies(self.weights) if averaged is None else _weights(averaged)
        self.best = _copies(self.weights)
        # An average is short at first, so that it soon forgets the starting weights, unless the loss leans on them.
        self.forgetting = 9 if averaged is None else 0
        self.optimiser = torch.optim.AdamW(self.weights, weight_decay=settings.weight_decay, fused=True)
        self.step, self.checks_since_best, self.best_loss = 0, 0, math.inf
        self.curve: list[Check] = []

    def descend(self, loss: Tensor) -> Tensor:
        progress = (self.step + 1) / (self.settings.steps + 1)
        rate = self.settings.learning_rate * min(progress / _WARMUP_SHARE, 1, 2 * (1 - progress))
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights, _LONGEST_GRADIENT, foreach=True)
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.step += 1
        decay = min(self.settings.ema, self.step / (self.step + self.forgetting))
        with torch.no_grad():
            torch._foreach_lerp_(self.average, self.weights, 1 - decay)
        return loss.detach()

    @torch.no_grad()
    def validate(self, validate: Callable[[], Tensor]) -> float:
        current = _copies(self.weights)
        _assign(self.weights, self.average)
        loss = float(validate())
        _assign(self.weights, current)
        return loss

    def record(self, check: Check) -> None:
        self.curve.append(check)
        self.checks_since_best += 1
        if check.validation_loss is None or check.validation_loss < self.best_loss:
            self.best, self.checks_since_best = _copies(self.average), 0
            self.best_loss = math.inf if check.validation_loss is None else check.validation_loss

    def _groups(self) -> dict[str, list[Tensor]]:
        return {"weights": self.weights, "average": self.average, "best": self.best}

    def save(self, path: Path) -> None:
        tensors = {f"{group}.{n}": tensor for group, items in self._groups().items() for n, tensor in enumerate(items)}
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{number}.{name}": tensor for name, tensor in moments.items()}
        header = {"checks_since_best": self.checks_since_best, "best_loss": self.best_loss}
        save_checkpoint(path, {**header, "curve": [asdict(check) for check in self.curve]}, tensors)

    def resume(self, path: Path | None) -> bool:
        stored = None if path is None else load_checkpoint(path)
        if stored is None:
            return False
        header, tensors = stored
        for group, items in self._groups().items():
            _assign(items, [tensors[f"{group}.{number}"] for number in range(len(items))])
        moments: dict[int, dict[str, Tensor]] = {}
        for key in (key for key in tensors if key.startswith("optimiser.")):
            _, place, name = key.split(".")
            # The fused step walks memory in order, so a moment must be laid out as its weight is.
            moment = tensors[key] if name == "step" else torch.empty_like(self.weights[int(place)]).copy_(tensors[key])
            moments.setdefault(int(place), {})[name] = moment
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.curve = [Check(**check) for check in header["curve"]]
        self.step, self.checks_since_best = self.curve[-1].step, header["checks_since_best"]
        self.best_loss = header["best_loss"]
        return True


def save_checkpoint(path: Path, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_path(path) as temporary:
        safetensors.torch.save_file(stored, temporary, {"header": json.dumps(header)})


def load_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
    """None if there is nothing to resume from. Starting afresh gives the same result, so damage is no error."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return json.loads(file.metadata()["header"]), {name: file.get_tensor(name) for name in file.offset_keys()}
    except (OSError, safetensors.SafetensorError):
        return None
