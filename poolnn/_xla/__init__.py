"""How a plan becomes XLA operations. docs/architecture.md is the guide."""
