"""Race poolnn against Flax and PyTorch. docs/performance.md has the method and the figures."""
