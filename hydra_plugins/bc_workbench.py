"""Hydra imports this wherever it runs, so that stock Hydra can compose the workbench's configs too."""

from pathlib import Path

from omegaconf import OmegaConf

OmegaConf.register_new_resolver("workbench.stem", lambda path: Path(str(path)).stem, replace=True)
