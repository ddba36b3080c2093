"""A file an algorithm: its config, its needs, pure losses and one update.

These files import torch only inside the functions that use it, so that planning a sweep never waits for torch.
"""
