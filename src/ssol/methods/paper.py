"""The recipes `paper` and `scored`: one block draws whole windows, each scaled by its own observed cells.

There is no conditioner, and windows are cut afresh at every step of training.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ssol.config import DenoiserSettings, LoopSettings, Settings
from ssol.diffusion import fair_crps, one_call
from ssol.methods.method import Method
from ssol.nets.block import Block, Residual, bands_of
from ssol.nets.layers import ChannelMixing, phase_features, zero_linear
from ssol.nets.network import Network, without_unknowns
from ssol.nets.quantiles import knot_scores
from ssol.nets.windows import Conditioning, Layout, Windows
from ssol.training.rows import Examples, WindowSource
from ssol.training.trainer import Bindable, Trainer, mean_over_drawn, train_printed_operator

_CONTEXT = 5
_VARIANCE_FLOOR = 0.05
"""In the table's units. Without it a still history would blow its future up."""
_FARTHEST = 12.0
"""Deviations beyond which a true value is not chased."""
_EMBEDDING = 64
_POOLED = 4
_DRAWS = 4
_VALIDATION_ROWS = 2000


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each series' mean and deviation [window, channel, 1]; the table's own where nothing is observed."""
    mean = values.nanmean(-1, keepdim=True)
    variance = (values - mean).square().nanmean(-1, keepdim=True) + _VARIANCE_FLOOR
    return mean.nan_to_num(0.0), variance.nan_to_num(1.0).sqrt()


class BandBlock(Block):
    """A dense stack would absorb any orthonormal basis. Three more paths do not, so the choice of basis can tell.

    A coefficient passes to its neighbours in its band. Its gain answers to the energy around it, as in block
    thresholding. And the stack reads those energies, which say when and in which band a window is restless.
    """

    paired: Tensor
    """[coefficient − 1]: 1 where a coefficient and the next share a band."""

    def __init__(self, settings: DenoiserSettings, channels: int, length: int, context: int) -> None:
        super().__init__(settings, channels, length, context, _EMBEDDING)
        width, band = settings.width, bands_of(self.basis_name, settings.wavelet_level, length)
        self.register_buffer("paired", (band.diff() == 0).float(), persistent=False)
        self.alpha = zero_linear(_EMBEDDING, length) if settings.frequency_aware else None
        self.enter = nn.Linear(length, width, bias=False)
        self.embed_mask = zero_linear(length, width)
        self.read_energy = zero_linear(-(-length // _POOLED), width)
        self.mixing = ChannelMixing(channels, settings.rank)
        self.mixing_gain = zero_linear(_EMBEDDING, self.mixing.rank)
        self.layers = nn.ModuleList(Residual(width, _EMBEDDING) for _ in range(settings.layers))
        self.leave = zero_linear(width, length)
        self.gain = zero_linear(_EMBEDDING, length)
        self.local_gains = zero_linear(_EMBEDDING, 3 * length)

    def _beside(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """Each coefficient's two neighbours, or zero at the ends of its band."""
        return pad(coefficients[..., :-1] * self.paired, (1, 0)), pad(coefficients[..., 1:] * self.paired, (0, 1))

    def transform(self, x: Tensor, level: Tensor, embedding: Tensor, conditioning: Conditioning) -> Tensor:
        coefficients = self.basis.analyse(x)
        before, after = self._beside(coefficients)
        with torch.no_grad():
            energy = coefficients.square().addcmul_(before, before, value=0.5).addcmul_(after, after, value=0.5)
            energy = energy.sqrt_().sub_(1).clamp_max_(3)
            pooled = pad(energy, (0, -x.shape[-1] % _POOLED)).unflatten(-1, (-1, _POOLED)).mean(-1)
        if self.alpha is not None:
            coefficients = coefficients * (1 + self.alpha(level))
        hidden = self.enter(coefficients) + self.read_energy(pooled)
        if conditioning.fixed is not None:
            hidden = hidden + self.embed_mask(conditioning.fixed.float())[:, None]
        hidden = hidden + self.mixing(hidden, self.mixing_gain(level).transpose(-1, -2))
        for layer in self.layers:
            hidden = layer(hidden, embedding)
        from_before, from_after, by_energy = self.local_gains(level).chunk(3, -1)
        output = torch.addcmul(self.leave(hidden), torch.addcmul(self.gain(embedding), by_energy, energy), coefficients)
        return self.basis.synthesise(output.addcmul(from_before, before).addcmul(from_after, after))


class PaperNetwork(Network):
    parts: tuple[str, ...] = ("bands",)

    def __init__(self, layout: Layout, settings: Settings, seed: int = 0) -> None:
        super().__init__(layout, settings, layout.window)
        self._add_blocks(self._block, seed)

    def _block(self) -> Block:
        return BandBlock(self.settings.denoiser, self.layout.channels, self.length, _CONTEXT)

    def condition(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        """The quantiles are a straight line, which only undoes the scaling."""
        layout = self.layout
        mean, deviation = _moments(windows.values[..., : layout.lookback])
        origin = windows.clock[:, layout.window - layout.targets]
        period = min(layout.clock_cycles, default=1)
        phase = torch.cat([phase_features(harmonic * origin, (period,)) for harmonic in (1, 2)], -1)
        context = torch.cat((deviation.log(), phase[:, None].expand(-1, layout.channels, -1)), -1)
        given = (windows.values - mean) / deviation
        knots = mean[:, None] + deviation[:, None] * knot_scores(mean.device)[:, None, None]
        return knots.expand(-1, -1, -1, layout.targets), Conditioning(context, ~given.isnan(), given.nan_to_num(0.0))

    def _scaled(self, windows: Windows, truth: Tensor) -> Tensor:
        mean, deviation = _moments(windows.values[..., : self.layout.lookback])
        return ((truth - mean) / deviation).clamp(-_FARTHEST, _FARTHEST)

    def unit(self, conditioning: Conditioning) -> Tensor | float:
        """[window, 1, channel, 1]: the factor from a window's units to the table's."""
        return conditioning.context[:, None, :, :1].exp()

    def clean(self, windows: Windows, truth: Tensor, generator: torch.Generator | None) -> tuple[Tensor, Conditioning]:
        clean = pad(self._scaled(windows, truth), (self.length - truth.shape[-1], 0), value=torch.nan)
        return without_unknowns(clean, self.condition(windows)[1])

    def quantiles(self, windows: Windows, noise: Iterable[Tensor], samples: int) -> Tensor:
        levels = torch.special.ndtr(knot_scores(self.device))
        return self.sample(windows, noise, samples).quantile(levels, 1).transpose(0, 1)


@dataclass(frozen=True)
class Stream:
    """In place of a bank, which could hold only a few hundred of a wide table's windows."""

    network: PaperNetwork
    source: WindowSource

    @property
    def device(self) -> torch.device:
        return self.network.device

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Conditioning]:
        return self._prepared(self.source.draw(count, generator))

    def _prepared(self, examples: Examples) -> tuple[Tensor, Conditioning]:
        clean, conditioning = self.network.clean(*examples, None)
        return clean[:, None], conditioning

    def noise(self, conditioning: Conditioning, generator: torch.Generator, draws: int = 1) -> Tensor:
        shape = (len(conditioning.context), draws, self.network.layout.channels, self.network.length)
        return torch.randn(shape, generator=generator, device=self.device)

    def crps(self, operator: Bindable, batch: tuple[Tensor, Conditioning], generator: torch.Generator) -> Tensor:
        """Of a few one-call draws a window, in the table's units."""
        clean, conditioning = batch
        drawn = one_call(operator.bind(conditioning), self.noise(conditioning, generator, _DRAWS))
        return mean_over_drawn(self.network.unit(conditioning) * fair_crps(drawn, clean), conditioning)

    def validator(self, operator: Bindable, batch_size: int) -> Callable[[], Tensor]:
        """The composition loss is least for a constant operator, so it cannot say which weights are best; this can."""
        count = max(16, _VALIDATION_ROWS // self.network.layout.channels)
        batches = [self._prepared(examples) for examples in self.source.spread(count, batch_size)]

        def validate() -> Tensor:
            generator = torch.Generator(self.device).manual_seed(0)
            return torch.stack([self.crps(operator, batch, generator) for batch in batches]).mean()

        return validate


class PaperTrainer(Trainer):
    network: PaperNetwork

    def _supplies(self) -> tuple[Stream, Stream]:
        return Stream(self.network, self.training), Stream(self.network, self.validation)

    def _batch_size(self, section: LoopSettings) -> int:
        return self.network.settings.batch_size_for(section, self.network.layout.channels)

    def operator(self) -> None:
        """Stage 2 as printed, and with a `crps_weight`, that of `scored`."""
        operator, section = self.network.operator, self.network.settings.operator
        if section.anchored:
            return super().operator()
        (training, validation), batch_size = self._supplies(), self._batch_size(section)

        def score(generator: torch.Generator, progress: float) -> Tensor:
            batch = training.draw(max(2, batch_size // 2), generator)
            return section.crps_weight * training.crps(operator, batch, generator)

        added, validate = score if section.crps_weight else None, validation.validator(operator, batch_size)
        train_printed_operator(operator, training, section, batch_size, self.run, added, validate)


class Paper(Method):
    network_kind = PaperNetwork
    trainer_kind = PaperTrainer

    def _sized(self, defaults: Settings, layout: Layout) -> Settings:
        return defaults
