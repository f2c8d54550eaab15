"""Whole pictures: padding, interpolation, compensation and scores."""
