"""Searches over plain vectors."""
