"""Loops that Numba compiles at their first call and keeps on disk. They release the GIL."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Sums may be reordered, so that they use vector instructions. NaN and infinity keep their meaning.
_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "no_cfunc_wrapper": True}


class _Notice(event.Listener):
    """Tells someone at a terminal why a first run is slow."""

    is_given = False

    def on_start(self, started: event.Event) -> None:
        is_ours = str(started.data["dispatcher"].py_func.__module__).startswith("ssol.")
        if is_ours and not self.is_given and sys.stderr and sys.stderr.isatty():
            print("Compiling for this processor. Only the first run waits for this.", file=sys.stderr)
            self.is_given = True

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())


@cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in (Path(__file__), *sorted(folder.glob("*.py"))))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def compiled(function: _Function) -> _Function:
    """A kernel that Python calls. What it calls in turn is `inner`, and lies in its own folder or in this file."""
    # Numba would not notice a change to another file than the kernel's. It names the cache after the function.
    function.__qualname__ += f"_{_digest(Path(inspect.getfile(function)).parent)}"
    jit: Any = partial(numba.njit, function, nogil=True, **_OPTIONS)
    try:
        return jit(cache=True)
    except RuntimeError:  # No folder can be written, so each process compiles.
        return jit()


def inner(function: _Function) -> _Function:
    """A function that kernels call. Called from Python, it runs uncompiled."""
    # Unless inlined, the process that compiles calls another copy than later ones do, and it rounds differently.
    return numba.extending.register_jitable(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
