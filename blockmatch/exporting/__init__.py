"""Motion in files for other programs."""
