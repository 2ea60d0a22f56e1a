"""Sum pooling, on which averages and norms build."""
