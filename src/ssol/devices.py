"""Choosing the device, and using its threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from operator import call
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from ssol.errors import SettingError
from ssol.messages import log

_Job = TypeVar("_Job")
_Done = TypeVar("_Done")
_LEAST_CELLS, _PART_CELLS = 10_000, 300_000
_TEAM, _BLAS_LIMITED = threading.local(), threading.Lock()
_libraries = cache(ThreadpoolController)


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


def as_array(tensor: Tensor) -> np.ndarray:
    """As kernels take it. It shares the tensor's memory where it can."""
    return np.ascontiguousarray((tensor.detach() if tensor.requires_grad else tensor).cpu().numpy())


@contextmanager
def team() -> Iterator[ThreadPoolExecutor | None]:
    """Inside, torch's threads take whole jobs from `in_threads`, and split no operation. Small ones gain more so."""
    if (threads := torch.get_num_threads()) < 2:
        yield getattr(_TEAM, "pool", None)
        return
    with ExitStack() as undo:
        if _BLAS_LIMITED.acquire(blocking=False):  # The limit is the whole process's, so one caller sets and lifts it.
            undo.callback(_BLAS_LIMITED.release)
            undo.enter_context(_libraries().limit(limits=1, user_api="blas"))
        pool: ThreadPoolExecutor = ThreadPoolExecutor(threads - 1, initializer=lambda: _join(pool, 1))
        undo.callback(_join, None, threads)
        undo.callback(pool.shutdown, cancel_futures=True)
        _join(pool, 1)
        yield pool


def _join(pool: ThreadPoolExecutor | None, threads: int) -> None:
    _TEAM.pool = pool
    if torch.get_num_threads() != threads:  # Asking comes first: it sets a new thread's count to the default.
        torch.set_num_threads(threads)


def in_threads(work: Callable[[_Job], _Done], jobs: Sequence[_Job]) -> list[_Done]:
    """The caller does the jobs that no other thread has begun. So a job may itself hand out jobs."""
    if len(jobs) < 2:
        return [work(job) for job in jobs]
    with team() as pool:
        if pool is None:
            return [work(job) for job in jobs]
        is_inference, has_gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()

        def as_the_caller(job: _Job) -> _Done:
            with torch.inference_mode(is_inference), torch.set_grad_enabled(has_gradients):
                return work(job)

        offered = {at: pool.submit(as_the_caller, jobs[at]) for at in range(1, len(jobs))}
        done = {at: work(job) for at, job in enumerate(jobs) if not at or offered[at].cancel()}
        return [done[at] if at in done else offered[at].result() for at in range(len(jobs))]


def in_parts(kernel: Callable[..., None], *arrays: Any) -> None:
    """Call a compiled kernel on matching parts of the arrays' first axis, in threads."""
    step = max(1, _PART_CELLS * len(arrays[0]) // max(1, arrays[0].size))
    in_threads(lambda first: kernel(*(one[first : first + step] for one in arrays)), range(0, len(arrays[0]), step))


def in_pieces(work: Callable[[slice], Tensor], like: Tensor, dim: int) -> Tensor:
    """What `work` makes of each stretch of this axis, joined. On a CPU, they fit the cache and go to threads."""
    step = max(1, _PART_CELLS // 2 * like.shape[dim] // max(1, like.numel()))
    if step >= like.shape[dim] or not like.is_cpu:
        return work(slice(None))
    return torch.cat(in_threads(work, [slice(first, first + step) for first in range(0, like.shape[dim], step)]), dim)


def together(like: Tensor, *jobs: Callable[[], Any]) -> list[Any]:
    """Side by side, if the work is on a CPU and worth a thread."""
    return in_threads(call, jobs) if like.is_cpu and like.numel() > _LEAST_CELLS else [job() for job in jobs]
