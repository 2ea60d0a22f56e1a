"""Users' options become a `Plan`: validation, padding and sizes, in plain Python."""
