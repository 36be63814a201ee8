"""Descriptors of inputs, weights and search requests, shared by Python and the kernels."""
