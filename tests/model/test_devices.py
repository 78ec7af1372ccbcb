from pathlib import Path

import pytest
import torch

import ssol

MODEL = Path(__file__).parent / "fixtures/model-1/forecast"


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_a_gpu_that_torch_lists_but_cannot_use(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert [ssol.load(MODEL).network.device.type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("torch cannot use the GPU") == 1
    with pytest.raises(ssol.SettingError, match=r"^torch cannot use the device 'cuda' \(.+\); choose cpu or auto\.$"):
        ssol.load(MODEL, "cuda")
