"""Episode collection, the training loop and checkpoints."""
