"""The public layers: linen modules without variables, over `_ops`."""
