"""Seeded synthetic data, real data, and their conversion to each input layout."""
