"""The default forecaster and imputer of 0.2.0 and 0.3.0, which know no structure. Their fits go on as they began."""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ssol.config import Settings
from ssol.methods.forecaster.blend import Blend
from ssol.methods.forecaster.method import Forecaster
from ssol.methods.forecaster.network import ForecasterNetwork
from ssol.methods.forecaster.schema import PriorLayout
from ssol.methods.forecaster.trainer import ForecasterTrainer
from ssol.methods.imputer.method import Imputer
from ssol.methods.stored.tuning import TunedPrior, Tuning
from ssol.prepare.calendar import calendar_width
from ssol.prepare.planning import Plan
from ssol.prepare.schema import Schema
from ssol.training.loop import best_step


class TunedNetwork(ForecasterNetwork):
    own_parts = ("prior",)

    def _marginals(self, layout: PriorLayout, settings: Settings) -> Blend:
        return Blend(layout, settings, TunedPrior(layout, settings.prior.width))


class TunedTrainer(ForecasterTrainer):
    @cached_property
    def _tuning(self) -> Tuning:
        return Tuning(cast(TunedPrior, self.blend.prior), self.training, self.validation)

    def _learn_prior(self) -> None:
        self._tuning.settings, self._tuning.run = self.network.settings.prior, self.run
        self._tuning.tune()

    def _refit_prior(self) -> None:
        if steps := best_step(self.run.curves.get("prior", [])):
            self._tuning.settings, self._tuning.run = self.network.settings.prior, self.run
            self._tuning.refit(steps)


class TunedForecaster(Forecaster):
    network_kind = TunedNetwork
    trainer_kind = TunedTrainer

    def _plan(self, settings: Settings) -> Plan:
        plan = super()._plan(settings)
        schema, longest = plan.schema, int(np.argmax(plan.described))
        encoder = schema.encoder.telling_days_apart(self.panel.items[longest].timestamps[: plan.ends[longest]])
        widths: Any = {"known": encoder.width + calendar_width(schema.calendar), "drivers": encoder.width}
        return replace(plan, schema=replace(schema, encoder=encoder, layout=replace(schema.layout, **widths)))

    def _table_pays(self, wanted_lookback: int) -> bool:
        return True

    def _learnt(self, plan: Plan, network: Any) -> Plan:
        return plan


class PlainImputer(Imputer):
    def _structured(self, plan: Plan, settings: Settings) -> list[Schema]:
        return [plan.schema]
