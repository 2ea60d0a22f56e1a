"""The engine that merges windows: a schedule of passes, and the ways to run each pass."""
