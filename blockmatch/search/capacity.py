"""How many frames can be searched at once, and the refusal when not even one can."""

from collections.abc import Sequence

from blockmatch.errors import LimitError
from blockmatch.search.stages import method_module
from blockmatch.settings import Settings
from blockmatch.util.memory import available_bytes

_NEGLIGIBLE = 2**27


def bytes_per_frame(settings: Settings, height: int, width: int, bit_depth: int) -> int:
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
    """Up to `wanted` frames, as memory allows.

    Each holds one more reference beyond the first's `references`.
    """
    per_frame = sum(bytes_per_frame(settings, *shape, bit_depth) for settings in compared)
    if per_frame * (references + wanted) < _NEGLIGIBLE:
        return wanted
    available = available_bytes()
    if per_frame * references > available:
        raise LimitError(
            f"{shape[1]}x{shape[0]} frames with these settings need "
            f"{per_frame * references / 1e9:.2f} GB of memory and {available / 1e9:.2f} GB is free; "
            "use fewer refs or dims, a smaller radius or subpel, or the fast preset"
        )
    return max(1, min(wanted, available // 2 // per_frame - references + 1))
