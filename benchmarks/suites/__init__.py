"""What is measured. Each file declares cases, which `__main__.py` gathers into suites."""
