"""Choosing the device."""

import torch

from ssol.errors import SettingError


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA where there is one, else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise SettingError(f"The device {name!r} is not one that ssol can use; choose auto, cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SettingError(f"The device {name!r} is absent from this machine; choose cpu or auto.")
    return device


def keep_freed_memory() -> None:
    """Free one large, untouched block.

    glibc then keeps the megabytes that each forecast frees, where it would hand them back and fault them in again, at
    an eighth of the forecast's time. See M_MMAP_THRESHOLD in mallopt(3).
    """
    torch.empty(24 << 20, dtype=torch.uint8)
