"""A process's peak memory. It imports nothing large, so that it can measure any process."""

import sys
from pathlib import Path


def peak_mib() -> float:
    """Linux's `ru_maxrss` starts from the parent's size, so its own record of this process is read instead."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 2**20
    import resource  # Windows lacks it

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # macOS counts bytes
