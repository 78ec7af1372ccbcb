"""The forecaster on tensors: the blend's quantiles, noise with each series' own dependence, and the blocks."""

from collections.abc import Sequence

from torch import Tensor

from ssol.config import Settings
from ssol.methods.forecaster.blend import Blend
from ssol.methods.forecaster.colouring import DOUBTS, RESPONSES, colour
from ssol.methods.forecaster.corrected import CorrectedPrior
from ssol.methods.forecaster.schema import PriorLayout
from ssol.methods.forecaster.ties import ChannelTies, ItemTies
from ssol.nets.network import ConditionedNetwork, Sampler
from ssol.nets.windows import Conditioning


class ForecasterNetwork(ConditionedNetwork):
    """Noise is coloured before it enters the blocks. Silent blocks pass it on, and so can be left out."""

    layout: PriorLayout
    conditioner: Blend
    own_parts: tuple[str, ...] = ("prior", "trees")

    def __init__(self, layout: PriorLayout, settings: Settings, seed: int = 0, has_blocks: bool = True) -> None:
        super().__init__(layout, settings, seed, lambda: self._marginals(layout, settings))
        self.parts = (*self.own_parts, *["table"] * bool(layout.table_lookback), *["block"] * has_blocks)
        self.has_blocks, self.noise_rows = has_blocks, self.length + DOUBTS
        if has_blocks:
            self._add_score_blocks(self.conditioner.context, seed)
        self.channel_ties = ChannelTies(layout.channels)
        self.serve(layout)

    def _marginals(self, layout: PriorLayout, settings: Settings) -> Blend:
        return Blend(layout, settings, CorrectedPrior(layout, settings.prior.width))

    def serve(self, layout: PriorLayout) -> None:
        """The items' ties are then to be measured."""
        self.layout, self.items_move_together = layout, bool(layout.items)
        self.item_ties = ItemTies(layout.items) if layout.items else None

    def findings(self, channels: Sequence[str]) -> list[str]:
        return self.conditioner.prior.findings(channels)

    def shared_among(self, noise: Tensor, items: Sequence[int], seeds: Sequence[tuple[int, int]]) -> Tensor:
        return noise if self.item_ties is None else self.item_ties(noise, items, seeds)

    def coloured(self, conditioning: Conditioning, noise: Tensor) -> Tensor:
        return colour(self.channel_ties(noise), conditioning.context[..., :RESPONSES], self.layout.periods)

    def _draw(self, conditioning: Conditioning, noise: Tensor, samples: int, sampler: Sampler) -> Tensor:
        return super()._draw(conditioning, noise, samples, sampler if self.has_blocks else Sampler("copula"))
