"""Uses of a motion field."""
