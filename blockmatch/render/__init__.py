"""Frames in, mended frames out: the path that they share, and a module for each stage."""
