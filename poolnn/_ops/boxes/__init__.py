"""Pooling by boxes, for detection: its functions, layers, options, geometry and lowering."""
