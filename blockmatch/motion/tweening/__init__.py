"""Pictures between two frames."""
