"""The public functions: signatures and docstrings over `_calls`."""
