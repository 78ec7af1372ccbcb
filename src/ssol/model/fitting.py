"""From a table to a trained model, at once or step by step."""

import logging
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from ssol.config import Settings, check_choice, check_effort, check_type, preset, whole_number, with_changes
from ssol.devices import choose_device
from ssol.errors import InputError, ModelError, SettingError, TrainingError
from ssol.files import PathLike
from ssol.inference.heldout import held_out_scores
from ssol.inference.record import Record
from ssol.messages import silence
from ssol.model.model import Model, load
from ssol.model.resuming import fingerprint, first_preset, released_preset, with_first_lookback
from ssol.nets.conditioners.blend import Blend
from ssol.nets.conditioners.located import LocatedConditioner
from ssol.nets.network import Network, first_parts
from ssol.nets.shipped import load_prior
from ssol.panel.items import log_notes
from ssol.prepare import planning
from ssol.prepare.scaling import fence
from ssol.prepare.ties import tie
from ssol.prepare.windows import prior_sources, window_sources
from ssol.tables import ReadOptions, read_panel
from ssol.training.loop import Run, derive_seed
from ssol.training.rows import WindowSource
from ssol.training.steps import STEPS, Trainer

WARM_EFFORT = 0.2
_MOST_SHRINKING = 32


class Fitting:
    """One fit. It takes the arguments of `fit`, and checks them all before any training.

    `run` each of STEPS in turn, or `adopt` a saved model's first steps and run the rest. `model` is always whole.
    """

    def __init__(
        self,
        data: Any,
        *,
        horizon: Any = None,
        lookback: Any = None,
        validation: Any = None,
        task: str = "forecast",
        recipe: str = "default",
        settings: Settings | Mapping[str, Any] | None = None,
        effort: float = 1.0,
        seed: int = 0,
        device: str = "auto",
        holidays: str | None = None,
        bounds: Any = "auto",
        season: Any = None,
        start_from: Model | PathLike | None = None,
        checkpoints: PathLike | None = None,
        quiet: bool = False,
        **reading: Any,
    ) -> None:
        self._seed, self._device, self.quiet = whole_number("seed", seed, 0), choose_device(device), quiet
        check_type("checkpoints", checkpoints, str | os.PathLike | None, "a folder")
        check_type("start_from", start_from, Model | str | os.PathLike | None, "a model or its folder")
        self._all_checkpoints = None if checkpoints is None else Path(checkpoints)
        defaults, self._trains = preset(recipe, task), bool(check_effort(effort))
        request = planning.Request(task, horizon, lookback, validation, holidays, bounds, season)
        if start_from is not None:
            earlier = start_from if isinstance(start_from, Model) else load(start_from, device="cpu")
            self.panel = earlier.schema.read(data, **reading)
            if settings or holidays not in (None, earlier.schema.encoder.holidays):
                raise SettingError(
                    "A warm start keeps the earlier model's settings and holidays; leave them out, or fit afresh."
                )
            plan = planning.plan_again(self.panel, request, earlier.schema, earlier.settings)
            self._begin(plan, earlier.network.copied(plan.schema.layout), warm_effort=WARM_EFFORT * effort)
            return
        options = ReadOptions().merged(**reading)
        self.panel = read_panel(data, options)
        if self.panel is not data:
            log_notes(self.panel)

        def begin(plan: planning.Plan, defaults: Settings, of_format_1: bool = False) -> bool:
            """True if a fit that began so has left checkpoints."""
            layout, full = plan.schema.layout, with_changes(plan.sized(defaults, self.panel), settings)
            full = replace(full, pretrained=layout.pretrained)
            scaled = full if layout.pretrained and not self._trains else full.scaled(effort)
            alone = ("prior",) if layout.pretrained and not plan.teaches_dependence(self.panel) else ()
            parts = first_parts(layout, full) if of_format_1 else alone
            network = Network(layout, scaled, derive_seed(self._seed, "weights"), parts)
            if isinstance(network.conditioner, Blend):
                load_prior(network.conditioner.prior)
            self._begin(plan, network)
            return self._checkpoints is not None and self._checkpoints.is_dir()

        plan = planning.plan(self.panel, request, options, with_changes(defaults, settings), self._trains)
        if begin(plan, defaults) or checkpoints is None or not any(Path(checkpoints).glob("*/*.npz")):
            return
        try:
            with silence():
                without_prior = replace(with_changes(defaults, settings), pretrained=False)
                released = planning.plan(self.panel, request, options, without_prior)
            first = with_first_lookback(released) if lookback is None else released
            earlier_fits = (released, released_preset(recipe, task)), (first, first_preset(recipe, task))
            resumes = any(begin(*fit, of_format_1=True) for fit in earlier_fits)
        except InputError:  # No earlier release could have begun it.
            resumes = False
        if resumes:
            logging.getLogger("ssol").warning(
                "An earlier release began this fit, so it goes on with that one's defaults and a lookback of %d; "
                "to use today's, give an empty folder for the checkpoints.",
                self.model.lookback,
            )
        else:
            begin(plan, defaults)

    def _begin(self, plan: planning.Plan, network: Network, warm_effort: float | None = None) -> None:
        pretrained, self._plan = plan.schema.layout.pretrained, plan
        record = Record.of(self.panel, plan.ends, self._seed, self._device)
        self.model = Model(plan.schema, network.to(self._device), record)
        self._settings, self._shrinking = network.settings, 1
        self._effort = 1.0 if warm_effort is None else warm_effort
        self._trainer: Trainer | None = None
        self._checkpoints: Path | None = None
        tie(network, plan.schema, self.panel, plan.described)
        if pretrained and not self._trains:
            return
        self._settings.scaled(self._effort)
        sources = (prior_sources if pretrained else window_sources)(plan, self.panel, self._device)
        if sources is None:
            return
        self._trainer = Trainer(network, *sources, Run(self._seed), warm=warm_effort is not None)
        if warm_effort is None and (table := self._trainer.table) and len(table[1]):
            _prepare(*table)
        folder = self._all_checkpoints
        self._checkpoints = folder and folder / fingerprint(self.model, sources[0].rows, self._effort, plan.held)

    def adopt(self, earlier: Model | PathLike) -> None:
        """Take over the steps that another fit of the same table has done. Settings of later steps may differ."""
        earlier = earlier if isinstance(earlier, Model) else load(earlier, device="cpu")
        if earlier.schema.to_json() != self.model.schema.to_json():
            raise ModelError("The earlier steps were trained on another table or window; train them again.")
        parts = ["conditioner"] if self._settings.conditioned else []
        parts += ["denoiser", "operator"] * ("denoiser" in earlier.record.steps and earlier.network.has_blocks)
        for part in parts:
            try:
                getattr(self.model.network, part).load_state_dict(getattr(earlier.network, part).state_dict())
            except (RuntimeError, AttributeError) as error:
                raise ModelError(f"The earlier {part} has other settings than this fit; train it again.") from error
        record = self.model.record
        record.steps, record.curves = list(earlier.record.steps), dict(earlier.record.curves)
        record.seconds = dict(earlier.record.seconds)

    def run(self, step: str) -> Model:
        check_choice("step", step, STEPS)
        network, record, started = self.model.network, self.model.record, time.perf_counter()
        try:
            with _progress_bars(self.quiet) as watch, torch.enable_grad():
                if self._trainer is not None:
                    self._trainer.run = Run(record.seed, self._checkpoints, watch, record.curves)
                    self._run_within_memory(step)
                if self._trainer is not None and step == "calibration":
                    record.held_out = held_out_scores(self._trainer, self.model.schema)
                    if network.layout.pretrained and self._settings.refit:
                        self._run_within_memory("refit")
                        record.trained_until = record.seen_until
        finally:
            # The model keeps the settings of a full fit, so that warm starts do not shrink one after another.
            network.settings = self._settings
        record.seconds[step] = time.perf_counter() - started
        record.steps = [*(done for done in record.steps if done != step), step]
        return self.model

    def _run_within_memory(self, step: str) -> None:
        """A step that exhausts the GPU goes on with half its batch, and so do the steps after it."""
        network = self.model.network
        while True:
            network.settings = self._settings.scaled(self._effort).with_smaller_batches(self._shrinking)
            try:
                return getattr(self._trainer, step)()
            except torch.OutOfMemoryError as error:
                if self._shrinking >= _MOST_SHRINKING:
                    raise TrainingError(
                        f"The {step} does not fit in the GPU's memory; use a shorter window, or --device cpu."
                    ) from error
            self._shrinking *= 2
            network.zero_grad()
            torch.cuda.empty_cache()
            logging.getLogger("ssol").warning("The GPU ran out of memory; going on with half the batch.")

    def discard_checkpoints(self) -> None:
        if self._checkpoints is not None:
            shutil.rmtree(self._checkpoints, ignore_errors=True)


def _prepare(conditioner: LocatedConditioner, source: WindowSource) -> None:
    rows, window = source.rows, source.layout.window
    edges = torch.zeros(rows.values.shape[1] + 1, device=source.starts.device)
    edges[source.starts] += 1
    edges[source.starts + window] -= 1
    values = rows.values.masked_fill(edges.cumsum(0)[:-1] < 0.5, torch.nan)
    conditioner.fence.copy_(torch.from_numpy(fence(values.T.cpu().numpy())).clamp(-1e30, 1e30)[..., None])
    conditioner.prepare(values, rows.clock, rows.floor[rows.item].T)


@contextmanager
def _progress_bars(quiet: bool) -> Iterator[Any]:
    """Bars on a terminal or in a notebook; elsewhere, one line for each finished loop."""
    bars: dict[str, Any] = {}

    def watch(name: str, done: int, total: int) -> None:
        if name not in bars:
            bars[name] = tqdm(desc=f"Training the {name}", total=total, initial=done, disable=None, leave=False)
        bars[name].update(done - bars[name].n)
        if done == total:
            bars[name].close()
            logging.getLogger("ssol").info("Trained the %s.", name)

    try:
        yield None if quiet else watch
    finally:
        for bar in bars.values():
            bar.close()


def fit(data: Any, horizon: Any = None, **options: Any) -> Model:
    """Train a model on a table: a path, a DataFrame or a Panel.

    horizon: steps to forecast, as a count or a duration (`192`, `"8d"`). Not for `task="impute"`.
    lookback: rows of history that a forecast reads, or the imputation window. Chosen from the data if left out.
    validation: rows at the end that are kept for early stopping and calibration; about 15% if left out.
    task: `"forecast"` or `"impute"`.
    recipe: `"default"`; `"paper"` for the method as published; or `"scored"`, which adds a proper score to that.
    settings: changes to the recipe, such as `{"denoiser": {"basis": "fourier"}}`.
    effort: a factor on the number of training steps. With 0 nothing is trained, and the shipped prior forecasts.
    season: the cycles in steps, such as `[7, 364]`, where the calendar and the data should not decide.
    seed, device: one seed gives one result on one machine's CPU; `"auto"` takes CUDA where it works.
    holidays: a country code whose public holidays become a known column.
    bounds: `"auto"` keeps data that was never negative so; else `None`, `(lower, upper)`, or those by channel.
    start_from: a model, or its folder, to go on from in a fraction of the time.
    checkpoints: a folder from which the same call resumes after a kill.
    quiet: no progress bars, and no held-out scores on standard error.

    Other keywords say how the table is read, as for `ssol.read`: `time`, `id`, `columns`, `known`, `missing`, ...
    """
    fitting = Fitting(data, horizon=horizon, **options)
    for step in STEPS:
        fitting.run(step)
    fitting.discard_checkpoints()
    if not fitting.quiet and fitting.model.held_out is not None:
        tqdm.write(str(fitting.model.held_out), file=sys.stderr)
    return fitting.model
