"""From a file of demonstrations to the training settings that work best.

Names are imported on first use, so that looking at data or results never waits for torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "data.batches": ["ContinuousReplayBatch", "ContinuousReplayTensors", "SequenceBatch", "SequenceTensors"],
    "data.buffers": ["ContinuousReplayBuffer", "SequenceReplayBuffer"],
    "data.demonstrations": ["Demonstrations"],
    "data.envs": ["collect"],
    "data.episodes": ["Episodes", "concat"],
    "data.reading.loading": ["load_dataset"],
    "models.policy": ["Policy", "load_policy"],
    "algorithms.bc": ["compute_bc_loss"],
    "training.trainer": ["BcConfig", "BcEpochStats", "BcTrainer"],
    "sweeps.api": ["sweep"],
    "analysis.results": ["Results", "Run", "load_results"],
    "analysis.statistics": ["compare", "interquartile_mean", "probability_of_improvement", "variance_explained"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
