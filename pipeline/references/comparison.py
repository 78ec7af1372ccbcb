"""The compact multi-step models by name, and their time and memory beside ssol's."""

import time
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from pipeline.references.d3u import D3U
from pipeline.references.multistep import CALLS, MultiStep
from pipeline.references.nsdiff import NsDiff
from ssol.config import check_choice, preset
from ssol.diffusion import denoising_error, per_example
from ssol.methods.stored.first import TableNetwork
from ssol.nets.network import seeded_weights
from ssol.nets.windows import Layout
from ssol.training.rows import WindowSource

MULTI_STEP: dict[str, Callable[[Layout], MultiStep]] = {"d3u": D3U, "nsdiff": NsDiff}
_TRAINING_WINDOWS = 16


def build(name: str, layout: Layout, seed: int = 0) -> MultiStep:
    check_choice("reference model", name, tuple(MULTI_STEP))
    with seeded_weights(seed):
        return MULTI_STEP[name](layout)


def seconds(call: Callable[[], object], device: torch.device, budget: float = 1.0) -> float:
    """The shortest of the calls that fit in `budget` seconds: process CPU time, or on a GPU the time that passes."""
    clock = time.perf_counter if device.type == "cuda" else time.process_time
    taken: list[float] = []
    while not taken or sum(taken) < budget:
        started = clock()
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        taken.append(clock() - started)
    return min(taken)


def peak_mib(call: Callable[[], object], device: torch.device) -> float:
    """The most memory that the tensors made by `call` hold at once."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return (torch.cuda.max_memory_allocated(device) - before) / 2**20
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        call()
    events = profiler.profiler.kineto_results.events()
    changes = sorted((event.start_ns(), event.nbytes()) for event in events if event.name() == "[memory]")
    return max(accumulate(change for _, change in changes), default=0) / 2**20


def runtime(name: str, source: WindowSource, samples: int = 100, budget: float = 1.0) -> dict[str, float]:
    """The cost of `ssol`, `d3u` or `nsdiff` on windows of this shape, which does not depend on what was learned.

    A training step is the denoiser's loss and gradient on 16 windows, conditioner included; sampling is of one window.
    """
    check_choice("model", name, ("ssol", *MULTI_STEP))
    device = source.starts.device
    generator = torch.Generator(device).manual_seed(0)
    batch, window = source.draw(_TRAINING_WINDOWS, generator), source.draw(1, generator).windows
    if name == "ssol":
        network = TableNetwork(source.layout, preset()).to(device)

        def loss() -> Tensor:
            with torch.no_grad():
                conditioning = network.condition(batch.windows)[1]
            clean = batch.truth[:, None]
            sigma = per_example(clean.new_ones(len(clean)), clean)
            return denoising_error(network.denoiser.bind(conditioning), clean, torch.randn_like(clean), sigma).mean()

        def sample(in_one_call: bool) -> Tensor:
            return network.sample(window, [network.noise(1, samples, generator)], samples)
    else:
        model = build(name, source.layout).to(device)

        def loss() -> Tensor:
            return model.denoising_loss(batch, generator)

        def sample(in_one_call: bool) -> Tensor:
            return model.sample(window, samples, generator, in_one_call=in_one_call)

    return {
        "calls": 1 if name == "ssol" else CALLS,
        "training_step_seconds": seconds(lambda: loss().backward(), device, budget),
        "training_peak_mib": peak_mib(lambda: loss().backward(), device),
        "one_call_seconds": seconds(lambda: sample(True), device, budget),
        "sampling_seconds": seconds(lambda: sample(False), device, budget),
        "sampling_peak_mib": peak_mib(lambda: sample(False), device),
    }
