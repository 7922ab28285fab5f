"""The default memory limit of a fit on this machine."""

import os
import re
from contextlib import suppress
from pathlib import Path

PROGRAM_BYTES = 400 << 20  # Python and the libraries, before any data is loaded.
_CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def get_default_memory_limit() -> int:
    """Return half of the available memory, or half of the container's limit if that is lower, in bytes."""
    limits = []
    with suppress(OSError):
        matches = re.findall(r"MemAvailable: +(\d+) kB", Path("/proc/meminfo").read_text())
        limits += [int(kilobytes) << 10 for kilobytes in matches]
    for path in _CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if not limits and hasattr(os, "sysconf"):
        # Only Linux reports available memory. Elsewhere, assume half of the physical memory.
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)
    return min(limits, default=4 << 30) // 2


def get_data_memory(memory_limit: int) -> int:
    """Return the bytes available for data: the limit less the program, but at least a quarter of it."""
    return max(memory_limit - PROGRAM_BYTES, memory_limit // 4)
