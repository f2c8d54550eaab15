"""Compiled code. Nothing here checks bounds: callers validate first."""
