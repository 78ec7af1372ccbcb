import numpy as np
import pytest
import pywt
import torch

from ssol.errors import SettingError
from ssol.nets.block import make_basis


def signal(length):
    return torch.randn(2, 3, length, generator=torch.Generator().manual_seed(length))


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("name", ["db1", "db4", "sym5", "coif2"])
@pytest.mark.parametrize(("length", "level"), [(16, 4), (96, 3), (1024, 5)])
def test_wavelets_equal_pywavelets(name, length, level):
    x = signal(length)
    expected = np.concatenate(pywt.wavedec(x.numpy(), name, mode="periodization", level=level), axis=-1)
    np.testing.assert_allclose(make_basis(name, level, length).analyse(x), expected, atol=2e-5)


@pytest.mark.parametrize("length", [7, 96, 601])
def test_fourier_equals_numpy(length):
    x = signal(length)
    spectrum = np.fft.rfft(x.numpy(), norm="ortho")
    paired = slice(1, (length + 1) // 2)
    spectrum[..., paired] *= np.sqrt(2)
    expected = np.concatenate((spectrum.real, spectrum.imag[..., paired]), axis=-1)
    np.testing.assert_allclose(make_basis("fourier", 1, length).analyse(x), expected, atol=2e-5)


@pytest.mark.parametrize("name", ["db1", "sym4", "db10", "fourier", "none"])
@pytest.mark.parametrize("length", [1, 2, 5, 37, 192, 721])
def test_every_basis_is_orthonormal_and_differentiable_at_any_length(name, length):
    basis, x = make_basis(name, 9, length), signal(length).requires_grad_()
    coefficients = basis.analyse(x)
    torch.testing.assert_close(basis.synthesise(coefficients), x, atol=3e-5, rtol=0)
    (coefficients.square().sum() / 2).backward()
    torch.testing.assert_close(x.grad, x.detach(), atol=3e-5, rtol=0)


@pytest.mark.parametrize("name", ["bior2.2", "morl", "nonsense"])
def test_a_basis_that_is_no_orthogonal_wavelet_is_refused(name):
    with pytest.raises(SettingError, match=name):
        make_basis(name, 2, 32)
