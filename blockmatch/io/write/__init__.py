"""Files that appear only when they are whole."""
