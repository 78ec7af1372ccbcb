import pytest
import torch

from ssol.config import preset
from ssol.methods.imputer import ImputerNetwork
from ssol.methods.stored.first import TableNetwork
from ssol.nets.network import ONE_CALL, Network
from ssol.nets.windows import Conditioning, Layout


def shaken(network, seed):
    generator = torch.Generator().manual_seed(seed)
    for weight in network.state_dict().values():
        if weight.is_floating_point():
            weight += 0.1 * torch.randn(weight.shape, generator=generator)


@pytest.mark.parametrize("block", [{}, {"basis": "fourier"}, {"frequency_aware": False}])
@pytest.mark.parametrize(("horizon", "samples", "masked"), [(12, 5, False), (0, 4, True), (601, 200, True)])
def test_the_folded_call_equals_the_block_also_after_its_weights_change(block, horizon, samples, masked):
    kind = TableNetwork if horizon else ImputerNetwork
    network = kind(Layout("forecast" if horizon else "impute", 3, 8, horizon), preset().changed({"denoiser": block}))
    generator = torch.Generator().manual_seed(0)
    fixed = torch.rand(2, 3, network.length, generator=generator) < 0.3 * masked
    conditioning = Conditioning(torch.randn(2, 3, 3 if horizon else 1, generator=generator), fixed if masked else None)
    for seed in (1, 2):
        shaken(network, seed)
        noise = network.noise(2, samples, generator)
        with torch.inference_mode():
            plain = Network._draw(network, conditioning, noise, samples, ONE_CALL) * network.widening
            folded = network.scores(conditioning, noise, samples)
        assert float(((folded - plain) * ~fixed[:, None]).abs().max()) < 1e-4 * float(plain.std())
