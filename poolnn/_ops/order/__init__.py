"""Order statistics: quantiles, the mode and the top k, which each pick cells by their order."""
