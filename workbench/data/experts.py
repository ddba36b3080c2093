"""Where release 0.1 kept these names."""

from workbench.data.envs.experts import EXPERTS, built_in

__all__ = ["EXPERTS", "built_in"]
