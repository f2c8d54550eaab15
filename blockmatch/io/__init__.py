"""Frames in; video, pictures and vector files out."""
