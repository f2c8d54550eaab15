"""Passes over all the blocks of a frame."""
