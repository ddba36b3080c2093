"""A file a network: its keys, its needs and its layers."""
