"""Nearest-neighbour indexes over plain vectors."""
