import pytest
import torch

from pipeline.references.ddpm import ancestral, ddpm_levels, dpm_solver


def gaussian_denoiser(mean, std, calls=None):
    def denoise(x, sigma):
        if calls is not None:
            calls.append(float(sigma))
        return mean + std**2 / (std**2 + sigma**2) * (x - mean)

    return denoise


def test_levels_are_the_noise_to_signal_ratio_of_the_forward_process():
    assert ddpm_levels(2, 0.2, 0.5).tolist() == pytest.approx([(0.2 / 0.8) ** 0.5, (0.6 / 0.4) ** 0.5])


def test_dpm_solver_follows_the_gaussian_flow_to_second_order():
    levels, noise, mean, std = ddpm_levels(100, 1e-4, 0.1), torch.linspace(-3, 3, 7)[:, None], 0.7, 0.5
    low, high = levels[0], levels[-1]
    exact = mean + (noise * (1 + high**2).sqrt() - mean) * ((std**2 + low**2) / (std**2 + high**2)).sqrt()
    coarse, fine = (
        (dpm_solver(gaussian_denoiser(mean, std), noise, levels, calls) - exact).abs().max() for calls in (20, 80)
    )
    assert coarse < 0.03
    assert fine < coarse / 10


def test_ancestral_steps_keep_unit_normal_data_unit_normal():
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(100_000, 1, generator=generator)
    drawn = ancestral(gaussian_denoiser(0, 1), noise, ddpm_levels(20, 1e-4, 0.5), generator)
    assert float(drawn.mean()) == pytest.approx(0, abs=0.01)
    assert float(drawn.std()) == pytest.approx(1, abs=0.01)


def test_ancestral_steps_find_two_modes():
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(10_000, 1, generator=generator)
    drawn = ancestral(lambda x, sigma: torch.tanh(x / sigma**2), noise, ddpm_levels(20, 1e-4, 0.5), generator)
    assert (drawn.abs() - 1).abs().mean() < 1e-3
    assert float((drawn > 0).float().mean()) == pytest.approx(0.5, abs=0.02)


def test_each_sampler_makes_twenty_calls_at_falling_levels():
    levels, noise, first, second = ddpm_levels(20, 1e-4, 0.5), torch.zeros(1, 1), [], []
    ancestral(gaussian_denoiser(0, 1, first), noise, levels, torch.Generator())
    dpm_solver(gaussian_denoiser(0, 1, second), noise, levels)
    for calls in (first, second):
        assert len(calls) == 20
        assert calls == sorted(calls, reverse=True)
