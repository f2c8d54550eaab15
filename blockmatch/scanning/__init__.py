"""One row of motion figures for each clip in a library."""
