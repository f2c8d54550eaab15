"""How many frames can be searched at once, and the refusal when not even one can."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from blockmatch.errors import LimitError
from blockmatch.search.stages import method_module
from blockmatch.settings import Settings

_NEGLIGIBLE = 2**27
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """Free memory, or what a cap on this process or its container leaves."""
    import psutil

    process, limits = psutil.Process(), [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        usage = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (cap := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                limits.append(cap - used)
        with contextlib.suppress(OSError, ValueError):  # no container, or "max"
            limits.append(int(_CGROUP_LIMIT.read_text()) - usage.rss)
    return max(0, min(limits))


def _bytes_per_frame(settings: Settings, height: int, width: int, bit_depth: int) -> int:
    """A frame held as a reference: decoded, padded, interpolated and indexed, with its own result."""
    pixels = (height + 2 * settings.block) * (width + 2 * settings.block)
    planes = 5 + (settings.subpel**2 if settings.subpel > 1 else 0)
    module, (rows, cols) = method_module(settings.method), settings.grid(height, width)
    index = module.index_bytes(settings, pixels) if hasattr(module, "index_bytes") else 0
    return (
        pixels * (planes * (1 if bit_depth == 8 else 2) + (4 if settings.overlap else 0))
        + index
        + 64 * rows * cols
    )


def frames_at_once(
    compared: Sequence[Settings], shape: tuple[int, int], bit_depth: int, references: int, wanted: int
) -> int:
    """Up to `wanted` frames, as memory allows. Each holds one more reference beyond the first's `references`."""
    per_frame = sum(_bytes_per_frame(settings, *shape, bit_depth) for settings in compared)
    if per_frame * (references + wanted) < _NEGLIGIBLE:
        return wanted
    available = available_bytes()
    if per_frame * references > available:
        raise LimitError(
            f"{shape[1]}x{shape[0]} frames with these settings need {per_frame * references / 1e9:.2f} GB of memory "
            f"and {available / 1e9:.2f} GB is free; use fewer refs or dims, a lower subpel, or the fast preset"
        )
    return max(1, min(wanted, available // 2 // per_frame - references + 1))
