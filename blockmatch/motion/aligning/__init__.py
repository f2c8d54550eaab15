"""Fitting one frame onto another, whatever their exposure, lighting and noise."""
