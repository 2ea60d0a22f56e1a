"""What users pass, checked, and turned with a shape into a `Plan`."""
