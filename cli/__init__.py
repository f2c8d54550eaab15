"""The blockmatch command."""
