"""Kernels that make finished frames."""
