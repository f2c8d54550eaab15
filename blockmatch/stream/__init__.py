"""A clip in stages: read, choose references, search, finish."""
