"""Checks of the programs that are compiled for a GPU or a TPU, on a machine that has neither."""
