"""Typed, frozen configs and their checks. Nothing here imports torch or Hydra."""
