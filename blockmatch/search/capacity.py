"""How many frames can be searched at once, and the refusal when not even one can."""

from collections.abc import Sequence

from blockmatch.search.grid import Grid
from blockmatch.search.stages import method_module
from blockmatch.settings import Settings
from blockmatch.util import memory


def bytes_per_frame(settings: Settings, height: int, width: int, bit_depth: int) -> int:
    """A frame held as a reference: decoded, padded, interpolated and indexed, with its own result."""
    settings = settings.unpriced
    pixels = (height + 2 * settings.block) * (width + 2 * settings.block)
    planes = 5 + (settings.subpel**2 if settings.subpel > 1 else 0)
    module, (rows, cols) = method_module(settings), Grid.of(settings, (height, width)).shape
    index = module.index_bytes(settings, pixels) if hasattr(module, "index_bytes") else 0
    return (
        pixels
        * (planes * (1 if bit_depth == 8 else 2) + (4 if settings.overlap else 0) + 16 * settings.deform)
        + index
        + 64 * rows * cols
    )


def frames_at_once(
    compared: Sequence[Settings], shape: tuple[int, int], bit_depth: int, references: int, wanted: int,
    scratch_per_pixel: int = 0,
) -> int:  # fmt: skip
    """Up to `wanted` frames, as memory allows.

    Each holds one more reference beyond the first's `references`, and scratch for what follows the search.
    """
    per_frame = sum(bytes_per_frame(settings, *shape, bit_depth) for settings in compared)
    scratch = scratch_per_pixel * shape[0] * shape[1]
    first, each_further = per_frame * references + scratch, per_frame + scratch
    if first + each_further * wanted < memory.NEGLIGIBLE_BYTES:
        return wanted
    advice = "use fewer refs or dims, a smaller radius or subpel, or the fast preset"
    memory.check_memory(first, f"{shape[1]}x{shape[0]} frames with these settings", advice)
    return max(1, min(wanted, 1 + (memory.available_bytes() // 2 - first) // each_further))
