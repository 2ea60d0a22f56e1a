"""Each family's own forms, and its derivatives."""
