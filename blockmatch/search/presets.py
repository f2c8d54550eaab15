"""The presets, as `bm.PRESETS` shows them."""

from blockmatch.settings import PRESET_OPTIONS, resolve_settings

PRESETS = {name: resolve_settings(name) for name in PRESET_OPTIONS}
