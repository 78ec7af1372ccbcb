"""The imputer: quantiles about a corrected interpolation, and blocks that draw the gaps' scores jointly."""

from dataclasses import replace
from typing import Any, ClassVar

from ssol.config import Settings
from ssol.methods.imputer.interpolation import GapConditioner
from ssol.methods.imputer.related import RelatedConditioner
from ssol.methods.marginals import MarginalsTrainer
from ssol.methods.method import Method, Start
from ssol.nets.network import ConditionedNetwork, Network
from ssol.nets.windows import Layout
from ssol.prepare.planning import Plan


class ImputerNetwork(ConditionedNetwork):
    parts: tuple[str, ...] = ("related", "gaps", "block")
    conditioner_kind: type[GapConditioner] = RelatedConditioner

    def __init__(self, layout: Layout, settings: Settings, seed: int = 0) -> None:
        super().__init__(layout, settings, seed, lambda: self.conditioner_kind(layout, settings))
        self._add_score_blocks(self.conditioner_kind.context, seed, gaps=True)


class Imputer(Method):
    network_kind: ClassVar[Any] = ImputerNetwork
    trainer_kind = MarginalsTrainer

    def _started(self, plan: Plan, network: Network, warm: bool) -> Start:
        return super()._started(
            plan if warm else replace(plan, schema=self._structured(plan, network.settings)[0]), network, warm
        )
