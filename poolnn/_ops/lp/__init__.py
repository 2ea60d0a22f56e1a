"""Lp pooling."""
