"""Arrows, colours and captions on plain arrays."""
