"""Where windows lie. All but `tables` is plain Python, and none of it sees the data."""
