"""How a `Plan` becomes XLA operations. Arrays in, arrays out; no user option reaches here."""
