"""Video block matching."""
