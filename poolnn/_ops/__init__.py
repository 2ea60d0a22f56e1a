"""One file for each family of ops: its signatures, its checks and its meaning."""
