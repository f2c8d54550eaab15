"""One block: its costs, its window and a walk through it."""
