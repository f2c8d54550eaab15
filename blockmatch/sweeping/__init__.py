"""Clips against a grid of settings."""
