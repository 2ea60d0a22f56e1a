"""The public layers: linen modules over `_ops`."""
