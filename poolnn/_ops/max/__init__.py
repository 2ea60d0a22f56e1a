"""Max and min pooling, and the indices of the maxima."""
