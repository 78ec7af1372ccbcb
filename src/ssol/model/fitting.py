"""From a table to a trained model: at once, step by step, or on its earlier rows for a backtest on the rest.

An unfinished fit on disk is the model as it began, and each training loop's latest state. Its folder is named by the
table and the user's arguments alone, so the same call finds it whatever the defaults become.
"""

import hashlib
import inspect
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from ssol.backtesting.origins import earlier_rows
from ssol.backtesting.planning import BacktestRequest, plan_backtest
from ssol.backtesting.result import Backtest
from ssol.backtesting.schedule import daily_rows
from ssol.backtesting.scoring import backtest_panel
from ssol.config import Settings, check_choice, check_effort, check_type, preset, whole_number, with_changes
from ssol.devices import choose_device
from ssol.errors import ModelError, SettingError, TrainingError
from ssol.files import PathLike, write_json
from ssol.inference.forecasts import Forecast
from ssol.inference.timing import Timing
from ssol.inference.trained import TrainingRecord, held_out_scores
from ssol.inference.weighing import weighed
from ssol.limits import check_horizon, check_path_cells, check_samples
from ssol.members.member import Member
from ssol.messages import log, printable, quoted, silence
from ssol.methods.choice import method_for, method_of
from ssol.methods.forecaster.method import Forecaster
from ssol.methods.method import Method, Start
from ssol.methods.stored.first import convert_checkpoints, released_name, released_starts
from ssol.model.model import Model, load, load_model, save_model
from ssol.panel.items import log_notes
from ssol.prepare.assumptions import assumptions
from ssol.prepare.column_bounds import column_limits
from ssol.prepare.planning import Request, steps_of
from ssol.results.result import DEFAULT_QUANTILES
from ssol.tables import ReadOptions, read_panel
from ssol.training.loop import Run
from ssol.training.trainer import STEPS

WARM_EFFORT = 0.2
_MOST_SHRINKING = 32
FORMAT_VERSION = 2
_FACTS, _START = "fit.json", "start"
_NOT_LEARNT = ("items", "grid", "notes", "warnings", "skipped", "_origin")
"""Of a panel: what its digest or its grid has, and what changes no fit."""


class Fitting:
    """One fit. It takes the arguments of `fit`, and checks them all before any training.

    `run` each of STEPS in turn, or `finish` them all. `model` is always whole.
    """

    def __init__(
        self,
        data: Any,
        *,
        horizon: Any = None,
        until: Any = None,
        gap: Any = None,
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
        member: Any = None,
        start_from: Model | PathLike | None = None,
        checkpoints: PathLike | None = None,
        quiet: bool = False,
        **reading: Any,
    ) -> None:
        check_type("checkpoints", checkpoints, str | os.PathLike | None, "a folder")
        check_type("start_from", start_from, Model | str | os.PathLike | None, "a model or its folder")
        defaults, on_device, self.quiet = preset(recipe, task), choose_device(device), quiet
        effort, seed, options = check_effort(effort), whole_number("seed", seed, 0), ReadOptions().merged(**reading)
        timing = Timing(horizon, gap, until)
        earlier = start_from if isinstance(start_from, Model | None) else load(start_from, device="cpu")
        self.panel = read_panel(data, options) if earlier is None else earlier.schema.read(data, **reading)
        if earlier is None and self.panel is not data:
            log_notes(self.panel)
        if task == "impute" and (gap, until) != (None, None):
            raise SettingError("Imputation looks at no future; leave out --gap and --until, or use the task forecast.")
        if earlier is not None and (earlier.schema.gap or gap is not None):
            timing = timing.of_model(earlier.schema)
        is_timed = timing.until is not None or (timing.gap is not None and timing.horizon is not None)
        horizon = timing.reach(self.panel) if is_timed else horizon
        request = Request(
            task, recipe, horizon, lookback, validation, holidays, bounds, season, settings, effort, seed, options
        )
        if earlier is None:
            method = method_for(with_changes(defaults, settings), task)(self.panel, request, on_device)
            begin = partial(method.begin, defaults)
        else:
            if settings or holidays not in (None, earlier.schema.encoder.holidays):
                raise SettingError(
                    "A warm start keeps the earlier model's settings and holidays; leave them out, or fit afresh."
                )
            method = method_of(earlier.network.parts)(self.panel, request, on_device)
            begin = partial(method.go_on, earlier.schema, earlier.network)
        if member is not None and not isinstance(method, Forecaster):
            raise SettingError("Only the default forecaster takes a member; leave it out, or the task or the recipe.")
        self._member = (earlier.schema.member if earlier else None) if member is None else Member.of(member)
        if self._member:
            self._member.forecaster(on_device)  # which refuses its weights before any training
        warm_effort, self._checkpoints = WARM_EFFORT * effort if earlier else None, None
        if checkpoints is None or not effort:
            start = begin()
        else:
            self._checkpoints = folder = Path(checkpoints) / folder_name(method, earlier)
            start = kept_start(folder, method, earlier is not None) or keep_start(folder, method, begin(), warm_effort)
        plan, network, self._trainer = start
        for item in self.panel.items:
            column_limits(plan.schema, item, item.known, len(item.values))  # which refuses a column that cannot bound
        record = TrainingRecord.of(self.panel, plan.ends, seed, on_device, earlier.record if earlier else None)
        self.model = Model(timing.kept_in(plan.schema, self.panel) if is_timed else plan.schema, network, record)
        self._ends = plan.ends
        self._settings, self._effort, self._shrinking = network.settings, warm_effort or 1.0, 1
        self.steps = () if self._trainer is None else self._trainer.steps
        """Those of STEPS that this model has on this table."""
        if earlier is None:
            log.info("%s", plan)
        if found := plan.schema.findings() + network.findings([plan.schema.channels[at] for at in plan.schema.order]):
            log.info("Found %s.", printable("; ".join(found)))
        if assumed := assumptions(plan.schema, self.panel):
            log.info("Assumed: %s. --bounds overrules this.", assumed)

    def run(self, step: str) -> Model:
        check_choice("step", step, STEPS)
        network, record, started = self.model.network, self.model.record, time.perf_counter()
        try:
            with _progress_bars(self.quiet) as watch, torch.enable_grad():
                if self._trainer is not None and step in self.steps:
                    self._trainer.run = Run(record.seed, self._checkpoints, watch, record.curves)
                    self._run_within_memory(step)
                    if step == self.steps[-1]:
                        record.held_out = held_out_scores(self._trainer, self.model.schema)
                        self._weigh_member()  # while the held-out rows are still unseen
                        if self._run_within_memory("refit"):
                            record.trained_until = record.seen_until
                elif not self.steps and step == STEPS[-1]:
                    self._weigh_member()
        finally:
            # The model keeps the settings of a full fit, so that warm starts do not shrink one after another.
            network.settings = self._settings
        record.seconds[step] = time.perf_counter() - started
        record.steps = [*(done for done in record.steps if done != step), step]
        return self.model

    def finish(self) -> Model:
        """Run every step, and then discard the checkpoints."""
        for step in STEPS:
            self.run(step)
        self.discard_checkpoints()
        return self.model

    def _weigh_member(self) -> None:
        if self._member:
            member = weighed(self._member, self.model.schema, self.model.network, self.panel, self._ends)
            self.model.schema = replace(self.model.schema, member=member)
            log.info("The member %s has a share of %.0f%%.", quoted(member.name), 100 * member.share)

    def _run_within_memory(self, step: str) -> Any:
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
            log.warning("The GPU ran out of memory; going on with half the batch.")

    def discard_checkpoints(self) -> None:
        if self._checkpoints is not None:
            shutil.rmtree(self._checkpoints, ignore_errors=True)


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
            log.info("Trained the %s.", name)

    try:
        yield None if quiet else watch
    finally:
        for bar in bars.values():
            bar.close()


def fit(data: Any, horizon: Any = None, **options: Any) -> Model:
    """Train a model on a table: a path, a DataFrame or a Panel.

    horizon: steps to forecast, as a count or a duration (`192`, `"8d"`). Not for `task="impute"`.
    until: in place of a horizon, up to the end of this time, day or month (`"2024-12"`).
    gap: steps or a duration that forecasts leave out before the horizon. The model remembers it.
    lookback: rows of history that a forecast reads, or the imputation window. Chosen from the data if left out.
    validation: rows at the end that are kept for early stopping and calibration; about 15% if left out.
    task: `"forecast"` or `"impute"`.
    recipe: `"default"`; `"paper"` for the method as published; or `"scored"`, which adds a proper score to that.
    settings: changes to the recipe, such as `{"denoiser": {"basis": "fourier"}}`.
    effort: a factor on the training steps and the trees. With 0 nothing is trained: the table's structure and the
        shipped prior forecast. From 2 on, a forecaster also trains the table's own network.
    season: the cycles in steps, such as `[7, 364]`, where the calendar and the data should not decide.
    member: `"chronos-2"`, a folder of its weights, or a function of your own, to join the blend.
    seed, device: one seed gives one result on one machine's CPU; `"auto"` takes CUDA where it works.
    holidays: a country or a part of it, whose public holidays and the days round them are learnt.
    bounds: `"auto"` keeps to the kind of quantity in the data; else `None`, `(lower, upper)`, or those by channel.
    start_from: a model, or its folder, to go on from in a fraction of the time.
    checkpoints: a folder from which the same call resumes after a kill.
    quiet: no progress bars, and no held-out scores on standard error.

    Other keywords say how the table is read, as for `ssol.read`: `time`, `id`, `columns`, `known`, `static`, ...
    """
    return _finished(Fitting(data, horizon=horizon, **options))


def forecast(data: Any, horizon: Any = None, **options: Any) -> Forecast:
    """Fit a model on a table, and forecast what follows it. The keywords are those of `fit` and of `Model.forecast`."""
    for_fit, for_forecast = (set(inspect.signature(call).parameters) for call in (Fitting, Model.forecast))
    if options.get("task", "forecast") != "forecast":
        raise SettingError("ssol.forecast has no other task; fit a model for that with ssol.fit.")
    fitting = Fitting(data, horizon=horizon, **{key: options[key] for key in options.keys() - (for_forecast - for_fit)})
    drawing = {key: options[key] for key in options.keys() - (for_fit - for_forecast)} | {"horizon": horizon}
    check_samples(samples := drawing.get("samples", 100))
    check_path_cells(samples * fitting.model.horizon * len(fitting.model.channels))
    if fitting.steps:
        trial: dict[str, Any] = drawing | {"samples": 1}
        with silence():  # One path from the untrained model meets every refusal that the real forecast could.
            fitting.model.forecast(fitting.panel, **trial)
    return _finished(fitting).forecast(fitting.panel, **drawing)


def _finished(fitting: Fitting) -> Model:
    model = fitting.finish()
    if not fitting.quiet and model.held_out is not None:
        tqdm.write(str(model.held_out), file=sys.stderr)
    return model


def folder_name(method: Method, earlier: Model | None) -> str:
    panel = method.panel
    about = {name: part for name, part in vars(panel).items() if name not in _NOT_LEARNT}
    table = [panel.digest(), panel.grid.to_json(), about]
    asked = [asdict(method.request), method.device.type, table, earlier and earlier.schema.to_json()]
    digest = hashlib.sha256(json.dumps(_given(asked), default=str).encode())
    for tensor in () if earlier is None else earlier.network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _given(part: Any) -> Any:
    """Without the options that were left out, of which a later release may have more."""
    if isinstance(part, Mapping):
        return {str(name): _given(one) for name, one in part.items() if not isinstance(one, tuple | None) or one}
    return [_given(one) for one in part] if isinstance(part, list) else part


def kept_start(folder: Path, method: Method, warm: bool) -> Start | None:
    """None if there is none. Beginning again gives the same result, so damage is no error."""
    with suppress(OSError, ValueError, KeyError, ModelError):
        facts = json.loads((folder / _FACTS).read_bytes())
        if facts["format_version"] == FORMAT_VERSION:
            schema, network, _ = load_model(folder / _START)
            kind = method_of(network.parts)
            return kind(method.panel, method.request, method.device).resume(schema, network, facts["held"], warm)
    return None


def keep_start(folder: Path, method: Method, start: Start, warm_effort: float | None) -> Start:
    """The start to go on from: this one, unless an earlier release began the fit with its own."""
    shutil.rmtree(folder, ignore_errors=True)
    old = None
    if any(folder.parent.glob("*/*.npz")):
        for candidate in [start] if warm_effort else released_starts(method):
            if (place := folder.with_name(released_name(candidate, method.request, warm_effort or 1.0))).is_dir():
                old, start = place, candidate
                break
    folder.mkdir(parents=True)
    record = TrainingRecord.of(method.panel, start.plan.ends, method.request.seed, method.device)
    save_model(folder / _START, start.plan.schema, start.network, record)
    if old is not None:
        convert_checkpoints(old, folder)
    write_json(folder / _FACTS, {"format_version": FORMAT_VERSION, "held": start.plan.held})
    if old is not None:
        shutil.rmtree(old)
    return start


def backtest(
    data: Any,
    horizon: Any = None,
    *,
    issued_at: Any = None,
    test: Any = None,
    origins: int | None = None,
    samples: int = 100,
    rival: Any = None,
    forecasts: PathLike | bool | None = None,
    quantiles: Any = DEFAULT_QUANTILES,
    sum_by: Any = None,
    **options: Any,
) -> Backtest:
    """Fit on the earlier rows of a table, then forecast from many origins in the rest, beside the baselines.

    test: rows at the end that are kept back, as a count or a duration; a fifth to a half of them if left out.

    Other keywords are those of `Model.backtest` and of `ssol.fit`. Print the result for its scores and its verdict.
    """
    seed, quiet = options.get("seed", 0), options.get("quiet", False)
    timing = Timing(horizon, options.get("gap"), options.get("until"))
    request = BacktestRequest(
        data, origins, samples, seed, quiet, rival, forecasts, quantiles, sum_by, timing, issued_at
    )
    if horizon is None:
        raise SettingError("A backtest needs a horizon; give a number of steps or a duration, such as 24 or 2d.")
    if options.get("start_from") is not None:
        raise SettingError("The model to start from may have seen the rows to be tested; use its own backtest method.")
    for_fitting = inspect.signature(Fitting).parameters
    reading = {name: value for name, value in options.items() if name not in for_fitting}
    panel = read_panel(data, ReadOptions().merged(**reading))
    if panel is not data:
        log_notes(panel)
    steps = timing.reach(panel)
    check_horizon(steps)
    check_path_cells(samples * steps * len(panel.channels))
    lookback, validation = (steps_of(panel, options.get(name), name) for name in ("lookback", "validation"))
    settings = with_changes(preset(options.get("recipe", "default")), options.get("settings"))
    least = method_for(settings).least_rows(steps, lookback, validation)
    held = None if test is None else panel.grid.steps(test, "test")
    earlier = earlier_rows(
        panel, steps, held, least, sum_by is not None, 1 if issued_at is None else daily_rows(panel.grid)
    )
    kept = sum(len(item.values) for item in panel.items) - sum(len(item.values) for item in earlier.items)
    log.info("Keeping the last %s rows back for the backtest, and fitting on the rest.", f"{kept:,}")
    fitting = Fitting(earlier, horizon=horizon, **options)
    plan = plan_backtest(fitting.model, panel, request, earlier)
    return backtest_panel(fitting.finish(), panel, request, plan)
