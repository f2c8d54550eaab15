"""Sweeps, tables, plots and HTML."""
