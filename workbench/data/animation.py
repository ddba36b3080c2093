"""Where release 0.1 kept these names."""

from workbench.data.envs.animation import Animation, animate

__all__ = ["Animation", "animate"]
