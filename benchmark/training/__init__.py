"""What a worker does with one run: train, select and evaluate."""
