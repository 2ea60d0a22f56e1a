"""The steps that global and segment statistics are written with."""
