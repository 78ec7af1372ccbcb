"""Against a Gaussian, whose best denoiser and probability-flow ODE are known in closed form."""

import math

import pytest
import torch

from ssol.diffusion import (
    anchored_composition_error,
    coefficients,
    composition_error,
    denoising_error,
    grid_size,
    heun,
    heun_step,
    jump,
    karras_grid,
    log_normal_levels,
    loss_weight,
    mirrored,
    neighbouring_levels,
    one_call,
    precondition,
    variogram_error,
    whole_range_error,
)

STD = 0.5


def best_denoiser(x, sigma):
    return x * STD**2 / (STD**2 + sigma**2)


def exact_flow(x, tau, gamma=0.0):
    return x * ((STD**2 + gamma**2) / (STD**2 + tau**2)) ** 0.5


def seeded():
    return torch.Generator().manual_seed(0)


def test_coefficients_at_a_level_worked_by_hand():
    sigma = torch.tensor(0.75)
    assert [float(c) for c in coefficients(sigma)] == pytest.approx([0.64, 0.6, 0.8, math.log(0.75) / 4])
    assert float(loss_weight(sigma)) == pytest.approx(1 / 0.36)


@pytest.mark.parametrize("sigma", [0.01, 1.0, 80.0])
def test_a_silent_network_has_unit_loss_on_unit_data_at_every_level(sigma):
    clean, noise = torch.randn(2, 100_000, generator=seeded(), dtype=torch.float64)
    silent = precondition(lambda x, c_noise: torch.zeros_like(x))
    assert float(denoising_error(silent, clean, noise, torch.tensor(sigma)).mean()) == pytest.approx(1, abs=0.02)


def test_the_operator_is_the_identity_at_its_own_level_and_the_denoiser_at_zero():
    x, tau = torch.randn(5, generator=seeded()), torch.tensor(3.0)
    torch.testing.assert_close(jump(best_denoiser, x, tau, tau), x)
    torch.testing.assert_close(jump(best_denoiser, x, tau, torch.tensor(0.0)), best_denoiser(x, tau))
    assert float(jump(lambda x, _: x / 2, torch.tensor(8.0), torch.tensor(4.0), torch.tensor(1.0))) == 5


def test_a_heun_step_is_of_second_order():
    x, tau = torch.ones(1, dtype=torch.float64), torch.tensor(1.0, dtype=torch.float64)
    coarse, fine = (
        float(abs(heun_step(best_denoiser, x, tau, tau - step) - exact_flow(x, tau, tau - step)))
        for step in (0.02, 0.01)
    )
    assert coarse / fine == pytest.approx(8, rel=0.1)


def test_heun_makes_twenty_calls_and_converges_to_the_exact_flow():
    noise, calls = torch.randn(4, 3, generator=seeded()), []
    heun(lambda x, sigma: calls.append(sigma) or x, noise)
    assert len(calls) == 20
    torch.testing.assert_close(heun(best_denoiser, noise, calls=400), exact_flow(80 * noise, 80), rtol=2e-3, atol=0)


@pytest.mark.parametrize(("std", "tolerance"), [(0.3, 0.07), (1, 0.001), (8, 0.06)])
def test_twenty_calls_keep_the_spread(std, tolerance):
    solution = heun(lambda x, sigma: x * std**2 / (std**2 + sigma**2), torch.ones(1, 1))
    assert float(solution) == pytest.approx(std, rel=tolerance)


def test_one_call_of_the_exact_operator_has_the_spread_of_the_data_and_stage_one_has_not():
    noise = torch.randn(20_000, 1, generator=seeded())
    assert float(one_call(exact_flow, noise).std()) == pytest.approx(STD, rel=0.02)
    assert float(one_call(best_denoiser, noise).std()) < 0.01


def test_only_the_anchored_loss_tells_the_exact_operator_from_a_collapsed_one():
    tau, gamma = torch.tensor(1.0), torch.tensor(0.9)
    noisy = torch.linspace(-2, 2, 9)
    assert float(composition_error(lambda x, sigma: 0 * x, noisy, tau, gamma).max()) == 0
    assert float(anchored_composition_error(exact_flow, best_denoiser, noisy, tau, gamma).max()) < 1e-7
    assert float(anchored_composition_error(best_denoiser, best_denoiser, noisy, tau, gamma).max()) > 1e-3
    solution = exact_flow(80 * noisy, 80)
    assert float(whole_range_error(exact_flow, noisy, solution).max()) < 1e-10
    assert float(whole_range_error(lambda x, sigma: 0 * x, noisy, solution).max()) == pytest.approx(1, rel=1e-3)


def test_the_printed_loss_takes_its_first_hop_with_the_averaged_weights():
    # From x = 4 at τ = 2, the average (x/2) hops to 3 at γ = 1. The network (x/4) says 1 at once, and 0.75 from there.
    hop = torch.tensor(4.0), torch.tensor(2.0), torch.tensor(1.0)
    assert float(composition_error(lambda x, sigma: x / 4, *hop, lambda x, sigma: x / 2)) == 0.25**2


def test_levels():
    middle = ((80 ** (1 / 7) + 0.002 ** (1 / 7)) / 2) ** 7
    assert karras_grid(3).tolist() == pytest.approx([80, middle, 0.002], rel=1e-5)
    assert [grid_size(progress, 20) for progress in (0, 0.5, 1)] == [2, 11, 20]
    tau, gamma = neighbouring_levels(200, 5, seeded())
    assert (tau > gamma).all() and len(tau.unique()) == 4
    logs = log_normal_levels(50_000, -1.2, 1.2, seeded()).log()
    assert (float(logs.mean()), float(logs.std())) == pytest.approx((-1.2, 1.2), abs=0.02)


def test_antithetic_noise_comes_in_opposite_pairs_for_any_count():
    noise = mirrored(torch.randn((2, 3, 4000), generator=seeded()))[:, :5]
    assert noise.shape == (2, 5, 4000) and torch.equal(noise[:, 0:4:2], -noise[:, 1:4:2])
    assert float(noise.std()) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("spread", [1.0, 2.0])
def test_the_variogram_error_of_white_noise_is_its_closed_form(spread):
    first, second, clean = torch.randn(3, 200_000, 1, 1, 2, generator=torch.Generator().manual_seed(0))
    clean[::3] = torch.nan
    # E|x| and (E|x|^½)² of a unit normal. The pairs are a step, of deviation √2, and a cell with zero.
    first_moment, half_moment = math.sqrt(2 / math.pi), math.sqrt(2) * math.gamma(0.75) ** 2 / math.pi
    expected = (first_moment - half_moment + half_moment * (spread**0.5 - 1) ** 2) * (1 + math.sqrt(2)) / 2
    assert variogram_error(spread * first, spread * second, clean).item() == pytest.approx(expected, rel=0.02)
