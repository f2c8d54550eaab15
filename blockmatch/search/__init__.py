"""Block searches: frames and settings in, a motion field out."""
