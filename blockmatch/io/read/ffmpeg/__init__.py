"""Video through FFmpeg, and what it has lost."""
