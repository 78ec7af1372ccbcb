"""The default forecaster and imputer of 0.2.0 and 0.3.0, which know no structure. Their fits go on as they began.

Their prior is fine-tuned on the table, and regresses on every known column.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from ssol.config import PriorSettings, Settings
from ssol.methods.forecaster.experts.cycles import place_in_cycle
from ssol.methods.forecaster.method import Forecaster
from ssol.methods.forecaster.network import Blend, ForecasterNetwork
from ssol.methods.forecaster.prior import LEADS, Prior, PriorExamples, censored_pinball, spread_counts
from ssol.methods.forecaster.schema import PriorLayout
from ssol.methods.forecaster.tails import within_reason
from ssol.methods.forecaster.trainer import ForecasterTrainer
from ssol.methods.forecaster.tuning import FARTHEST, SERIES_A_BATCH, Tuning
from ssol.methods.imputer import Imputer
from ssol.methods.method import Start
from ssol.nets.layers import phase_features, zero_linear
from ssol.nets.quantiles import TAILS, applied, thinned
from ssol.nets.windows import Conditioning, Windows
from ssol.prepare.known import calendar_width
from ssol.prepare.planning import Plan
from ssol.training.loop import best_step, train
from ssol.training.rows import ForecastWindows
from ssol.training.trainer import train_by_score

_READ_TOGETHER, _CACHED_CELLS = 128, 4096
_MEMORY_SHARE = 0.2
_CODE = 8
_SPEED = 8.0
_LEAST_PATHS, _SHARED_SURPRISE = 20, 0.02


class Hints(nn.Module):
    """What only one table can teach the combiner: its channels, its calendar and its known columns. Silent at first."""

    def __init__(self, layout: PriorLayout, width: int) -> None:
        super().__init__()
        self.periods = layout.periods if layout.anchored else ()
        self.channel = nn.Parameter(torch.zeros(layout.channels, _CODE))
        self.phases = nn.ParameterList(torch.zeros(int(period), _CODE) for period in self.periods)
        self.codes = nn.Linear(_CODE * (1 + len(self.periods)), width, bias=False)
        self.features = zero_linear(1 + layout.known + 2 * len(self.periods), width)

    def extras(self, windows: Windows, rows: Tensor, channels: Tensor) -> Tensor:
        """[feature, series, lead]: the places to look up, and then the numbers. `channels` is [window, channel]."""
        clock = windows.clock[:, rows]
        places = [place_in_cycle(clock.cpu().numpy(), period) % int(period) for period in self.periods]
        phases = [torch.from_numpy(place).to(clock.device) for place in places]
        waves = [phase_features(phase, (int(period),)) for phase, period in zip(phases, self.periods, strict=True)]
        numbers = torch.cat((torch.ones_like(clock)[..., None], windows.known[:, rows].asinh(), *waves), -1)
        by_row = torch.cat((*(phase[None] for phase in phases), numbers.permute(2, 0, 1)))
        by_row = by_row.repeat_interleave(channels.shape[1], 1)
        return torch.cat((channels.reshape(1, -1, 1).expand(1, -1, len(rows)), by_row))

    def forward(self, extras: Tensor) -> Tensor:
        tables, cells = (self.channel, *self.phases), extras.flatten(1)
        codes = torch.cat([embedding(places.long(), table) for places, table in zip(cells, tables, strict=False)], -1)
        hint = torch.addmm(applied(self.features, cells[len(tables) :]), self.codes.weight, codes.T, alpha=_SPEED)
        return (_SPEED * hint).view(-1, *extras.shape[1:])


class TunedPrior(Prior):
    tails: Tensor

    def __init__(self, layout: PriorLayout, width: int) -> None:
        super().__init__(layout, width)
        self.hints = Hints(layout, self.combiner.cell_width)
        self.register_buffer("tails", torch.ones(2))

    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        (count, width, rows), horizon, device = windows.values.shape, self.layout.horizon, windows.values.device
        advice = self.advice(windows, np.arange(horizon), list(range(self.layout.drivers)))
        channels = torch.arange(width, device=device).expand(count, -1)
        extras = self.hints.extras(windows, torch.arange(rows - horizon, rows, device=device), channels)
        parts = torch.arange(count * width, device=device).split(max(1, _CACHED_CELLS // horizon))
        knots = within_reason(
            torch.cat([self.combiner(advice.take(at), self.hints(extras[:, at])) for at in parts], 1), advice
        )
        knots = thinned(knots, self.tails) if self.tails.min() < 1 else knots
        knots = torch.addcmul(advice.centre, advice.unit, knots).unflatten(1, (count, width)).transpose(0, 1)
        return knots, self.told(advice, windows)


class HintedTuning(Tuning):
    prior: TunedPrior

    @torch.no_grad()
    def _batches(self, source: ForecastWindows, count: int, name: str) -> list[PriorExamples]:
        """Single channels of windows; the later in their item, the likelier."""
        layout, device = self.prior.layout, source.starts.device
        generator, batches = self.run.generator(device, "lessons", name), []  # The word seeds the draws, and so stays.
        count = max(SERIES_A_BATCH, min(count, len(source) * layout.channels * math.ceil(layout.horizon / LEADS)))
        chances = torch.exp(-2 * source.ages(source.starts).double()).cumsum(0)
        evenly = (torch.randperm(count, generator=generator, device=device) + 0.5) * (chances[-1] / count)
        for starts in source.starts[torch.searchsorted(chances, evenly)].split(_READ_TOGETHER):
            channels = torch.randint(layout.channels, starts.shape, generator=generator, device=device)
            leads = torch.randperm(layout.horizon, generator=generator, device=device)[:LEADS].sort().values
            windows, truth = source.at(starts, generator, channels)
            advice = self.prior.advice(windows, leads.cpu().numpy(), list(range(layout.drivers)))
            extras = self.prior.hints.extras(windows, layout.lookback + leads, channels[:, None])
            truth = spread_counts(truth[..., leads], windows.grain, generator).maximum(windows.floor)
            truth = truth.masked_fill(windows.values.isnan().all(-1, keepdim=True), torch.nan)
            truth, floor = (advice.in_units(part[:, 0]) for part in (truth, windows.floor))
            truth = truth.clamp(-FARTHEST, FARTHEST)
            whole = PriorExamples(advice, truth, floor, leads, layout.periods, extras)
            batches += [whole.take(part) for part in torch.arange(len(starts), device=device).split(SERIES_A_BATCH)]
        return batches

    def _knots(self, examples: PriorExamples) -> Tensor:
        assert examples.extras is not None
        return self.prior.combiner(examples.advice, self.prior.hints(examples.extras))

    def tune(self) -> None:
        """The combiner, and then the memory."""
        super().tune()
        self._choose_tails()
        self._tune_memory(replace(self.settings, steps=math.ceil(_MEMORY_SHARE * self._steps), learning_rate=2e-3))

    @torch.no_grad()
    def _choose_tails(self) -> None:
        """The prior allows for any accident. A gradient would take too long to tell it that this table has none."""
        batches, losses = self._training[:120] + self._held_out, self.prior.tails.new_zeros(2, len(TAILS))
        for batch in (PriorExamples.joined(batches[first : first + 8]) for first in range(0, len(batches), 8)):
            knots = self._knots(batch)
            yardstick = self._yardstick(knots, batch)
            for place, tail in enumerate(TAILS):
                for side, tails in enumerate(losses.new_tensor([(tail, 1), (1, tail)])):
                    loss = censored_pinball(thinned(knots, tails), batch.truth, batch.floor)
                    losses[side, place] += (loss / yardstick).sum()
        self.prior.tails.copy_(losses.new_tensor(TAILS)[losses.argmin(1)])

    def _tune_memory(self, settings: PriorSettings) -> None:
        def scored(batches: list[PriorExamples]) -> list[PriorExamples]:
            with torch.no_grad():
                return [examples._replace(truth=examples.normal_scores(self._knots(examples))) for examples in batches]

        def of(batches: list[PriorExamples]) -> Tensor:
            losses = [one.copula_loss(self.prior.memory(one.advice.summary), one.truth) for one in batches]
            return torch.stack(losses).mean()

        training, held_out = scored(self._training[:160]), scored(self._held_out[::4])
        memory = self.prior.memory
        train("memory", memory, lambda g, _: of(self._picked(training, g)), lambda: of(held_out), settings, self.run)

    def refit(self) -> None:
        super().refit()
        self._choose_tails()


class TunedNetwork(ForecasterNetwork):
    own_parts = ("prior",)

    def _marginals(self, layout: PriorLayout, settings: Settings) -> Blend:
        return Blend(layout, settings, TunedPrior(layout, settings.prior.width))


class TunedTrainer(ForecasterTrainer):
    @cached_property
    def _tuning(self) -> Tuning:
        prior = cast(TunedPrior, self.blend.prior)
        return HintedTuning(prior, (self.training, self.validation), nn.ModuleList((prior.combiner, prior.hints)))

    def _learn_prior(self) -> None:
        self._tuning.settings, self._tuning.run = self.network.settings.prior, self.run
        self._tuning.tune()

    def _refit_prior(self) -> None:
        if best_step(self.run.curves.get("prior", [])):
            self._tuning.settings, self._tuning.run = self.network.settings.prior, self.run
            self._tuning.refit()

    def _finish_operator(self) -> None:
        operator, section = self.network.operator, self.network.settings.operator
        train_by_score(operator, self._bank, self._held_out_bank, section, self._batch_size(section), self.run)


class TunedForecaster(Forecaster):
    network_kind = TunedNetwork
    trainer_kind = TunedTrainer
    correlated_rows = 0

    def _plan(self, settings: Settings) -> Plan:
        plan = super()._plan(settings)
        schema, longest = plan.schema, int(np.argmax(plan.described))
        encoder = schema.encoder.telling_days_apart(self.panel.items[longest].timestamps[: plan.ends[longest]])
        widths: Any = {"known": encoder.width + calendar_width(schema.calendar), "drivers": encoder.width}
        return replace(plan, schema=replace(schema, encoder=encoder, layout=replace(schema.layout, **widths)))

    def _table_pays(self, wanted_lookback: int) -> bool:
        return True

    def _has_blocks(self, plan: Plan) -> bool:
        layout = plan.schema.layout
        paths = plan.held * len(self.panel.items) * layout.channels / layout.horizon
        return super()._has_blocks(plan) or paths >= _LEAST_PATHS

    def _started(self, plan: Plan, network: Any, warm: bool) -> Start:
        start = super()._started(plan, network, warm)
        if start.trainer is not None and network.item_ties is not None:
            network.item_ties.share(_SHARED_SURPRISE)  # until calibration. A checkpoint's name depends on it.
        return start

    def _learnt(self, plan: Plan, network: Any) -> Plan:
        return plan


class PlainImputer(Imputer):
    def _learnt(self, plan: Plan, network: Any) -> Plan:
        return plan
