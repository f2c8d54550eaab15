"""Dense flow and sub-pixel alignment."""
