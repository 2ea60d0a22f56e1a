"""Standard deviation pooling."""
