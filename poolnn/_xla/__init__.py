"""What all ops need from JAX and XLA, whatever they pool. docs/architecture.md is the guide."""
