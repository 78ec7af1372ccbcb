"""The pretrained conditioner: the experts' advice on each series, weighed."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ssol.methods.forecaster.colouring import RESPONSES, Memory
from ssol.methods.forecaster.combiner import Combiner
from ssol.methods.forecaster.experts.advice import Advice
from ssol.methods.forecaster.experts.analysis import Histories
from ssol.methods.forecaster.schema import PriorLayout
from ssol.nets.layers import phase_features
from ssol.nets.windows import Conditioning, Windows

_CACHED_CELLS = 4096


class Prior(nn.Module):
    def __init__(self, layout: PriorLayout, width: int) -> None:
        super().__init__()
        self.combiner, self.memory = Combiner(width), Memory(width)
        self.layout, self.cycles = layout, tuple(map(int, layout.periods)) if layout.anchored else ()
        self.context = RESPONSES + 2 * len(self.cycles)

    def advice(self, windows: Windows, leads: np.ndarray, drivers: list[int]) -> Advice:
        """On every window's every channel, with these known features. A history may be shorter than the lookback."""
        assert windows.zero is not None and windows.grain is not None
        count, width, rows = windows.values.shape
        origin = rows - self.layout.horizon
        parts = (windows.values[..., :origin], windows.zero, windows.grain)
        values, zero, grain = (part.reshape(count * width, -1).cpu().numpy() for part in parts)
        known = windows.known.cpu().numpy()[..., drivers].mT.repeat(width, 0) if drivers else None
        clock = windows.clock[:, origin].cpu().numpy().repeat(width)
        return Advice.of(Histories(values, zero, grain, clock, self.layout.periods, known), leads).to(
            windows.values.device
        )

    def quantiles(self, advice: Advice, hint: Callable[[slice], Tensor | None] = lambda series: None) -> Tensor:
        """[knot, series, lead] in the advice's units."""
        count, leads = advice.effect.shape
        step = count if advice.effect.is_cuda else max(1, _CACHED_CELLS // leads)
        parts = (slice(first, first + step) for first in range(0, count, step))
        return torch.cat([self.combiner(Advice(*(one[..., at, :] for one in advice)), hint(at)) for at in parts], 1)

    def findings(self, channels: Sequence[str]) -> list[str]:
        return []

    def told(self, advice: Advice, windows: Windows) -> Conditioning:
        """How each series answers a shock, and the origin's place in each cycle."""
        shape = windows.values.shape[:2]
        timing = phase_features(windows.clock[:, -self.layout.horizon, None], self.cycles).expand(*shape, -1)
        return Conditioning(torch.cat((self.memory(advice.summary).unflatten(0, shape), timing), -1))
