"""What makes a linen or NNX layer of a function. Each family's class is in its op's file."""
