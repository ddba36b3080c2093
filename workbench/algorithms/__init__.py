"""One file an algorithm: pure loss functions and one update."""
