"""What is measured. A suite declares cases and hands them to `race_all`, as `filters.py` shows."""
