"""The imputer: quantiles about a corrected interpolation, and blocks that draw the gaps' scores jointly."""

from typing import Any, ClassVar

from ssol.config import Settings
from ssol.methods.imputer.interpolation import GapConditioner
from ssol.methods.imputer.related import RelatedConditioner
from ssol.methods.marginals import MarginalsTrainer
from ssol.methods.method import Method
from ssol.nets.network import ConditionedNetwork
from ssol.nets.windows import Layout


class ImputerNetwork(ConditionedNetwork):
    parts: tuple[str, ...] = ("related", "gaps", "block")
    conditioner_kind: type[GapConditioner] = RelatedConditioner

    def __init__(self, layout: Layout, settings: Settings, seed: int = 0) -> None:
        super().__init__(layout, settings, seed, lambda: self.conditioner_kind(layout, settings))
        self._add_score_blocks(self.conditioner_kind.context, seed, gaps=True)


class Imputer(Method):
    network_kind: ClassVar[Any] = ImputerNetwork
    trainer_kind = MarginalsTrainer
