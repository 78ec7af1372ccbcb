"""The three models of format 1, which did not name their parts. The setting `pretrained` off still fits the first."""

from torch import Tensor

from ssol.config import Settings
from ssol.methods.forecaster.table import ForecastConditioner
from ssol.methods.imputer.interpolation import GapConditioner
from ssol.methods.imputer.method import ImputerNetwork
from ssol.methods.marginals import MarginalsTrainer
from ssol.methods.method import Method
from ssol.methods.paper import Paper, PaperNetwork
from ssol.methods.stored.tuned import PlainImputer
from ssol.nets.block import Block, FrequencyAwareBlock
from ssol.nets.network import ConditionedNetwork
from ssol.nets.quantiles import knot_scores
from ssol.nets.windows import Conditioning, Layout, Windows


class TableNetwork(ConditionedNetwork):
    """The table's own network, with no prior beside it."""

    parts = ("table", "block")
    conditioner: ForecastConditioner

    def __init__(self, layout: Layout, settings: Settings, seed: int = 0) -> None:
        super().__init__(layout, settings, seed, lambda: ForecastConditioner(layout, settings))
        self._add_score_blocks(self.conditioner.context, seed)


class FirstImputerNetwork(ImputerNetwork):
    """It does not look at related series."""

    parts = ("gaps", "block")
    conditioner_kind = GapConditioner


class FirstPaperNetwork(PaperNetwork):
    """The default's block, on windows that are not scaled."""

    parts = ("block",)

    def _block(self) -> Block:
        return FrequencyAwareBlock(self.settings.denoiser, self.layout.channels, self.length, 1, gaps=False)

    def condition(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        seen = ~windows.values.isnan()
        knots = knot_scores(seen.device)[:, None, None].expand(len(seen), -1, seen.shape[1], self.layout.targets)
        return knots, Conditioning(seen.float().mean(-1, keepdim=True), seen, windows.values.nan_to_num(0.0))

    def _scaled(self, windows: Windows, truth: Tensor) -> Tensor:
        return truth.clamp(-1000, 1000)

    def unit(self, conditioning: Conditioning) -> float:
        return 1


class TableOnly(Method):
    network_kind = TableNetwork
    trainer_kind = MarginalsTrainer


class FirstImputer(PlainImputer):
    network_kind = FirstImputerNetwork


class FirstPaper(Paper):
    network_kind = FirstPaperNetwork


def first_method(settings: Settings, task: str) -> type[Method]:
    return FirstPaper if not settings.conditioned else TableOnly if task == "forecast" else FirstImputer
