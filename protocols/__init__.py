"""Datasets, splits, noise and the leakage audit. Nothing here imports torch."""
