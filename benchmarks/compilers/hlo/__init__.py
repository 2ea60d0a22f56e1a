"""An interpreter, in NumPy, for the text of a program that XLA has compiled."""
