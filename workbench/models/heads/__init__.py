"""A file a head: what a network's outputs mean. Heads hold no weights, and leading dimensions pass through."""
