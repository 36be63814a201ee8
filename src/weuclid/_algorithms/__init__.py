"""Method selection, column statistics and k-means: the layer that calls the kernels."""
