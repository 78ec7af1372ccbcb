"""Choosing the device, and using its threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

from ssol.errors import SettingError
from ssol.messages import log

_Job = TypeVar("_Job")
_Done = TypeVar("_Done")


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA where there is one that works, else the CPU."""
    if name == "auto":
        return _best_device()
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise SettingError(f"The device {name!r} is not one that ssol can use; choose auto, cpu, cuda or cuda:N.")
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise SettingError(f"The device {name!r} is absent from this machine; choose cpu or auto.")
        if fault := _fault_of(device):
            raise SettingError(f"torch cannot use the device {name!r} ({fault}); choose cpu or auto.")
    return device


def _best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := _fault_of(torch.device("cuda")):
        _warn_once(f"torch cannot use the GPU ({fault}), so the CPU does the work; --device cpu skips this check.")
    return torch.device("cpu" if fault else "cuda")


def _fault_of(device: torch.device) -> str | None:
    """torch lists a card that is too old for its kernels, full, or held by another process. Only using it tells."""
    try:
        torch.ones(2, 2, device=device).matrix_power(2).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
    return None


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def in_threads(work: Callable[[_Job], _Done], jobs: Sequence[_Job]) -> list[_Done]:
    """A job to each of torch's threads. Many small operations gain more so than by splitting each of them."""
    threads = torch.get_num_threads()
    if min(threads, len(jobs)) < 2:
        return [work(job) for job in jobs]
    try:
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        with threadpool_limits(1, "blas"), pool:
            return list(pool.map(work, jobs))
    finally:
        torch.set_num_threads(threads)
