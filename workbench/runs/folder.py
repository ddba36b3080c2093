"""One run's life in the store: claimed, started, checkpointed, ended."""

import json
import shutil
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import safetensors

from workbench.runs import store
from workbench.runs.files import write_atomically

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class RunFolder:
    """A run that a sweep asks for. Only the holder of its `lock()` writes to it."""

    path: Path
    config: dict[str, Any]
    info: dict[str, Any]

    def lock(self) -> filelock.BaseFileLock:
        """The system releases it when its holder dies, so a killed sweep blocks nobody."""
        return filelock.FileLock(self.path.parents[1] / "locks" / self.path.name)

    def is_finished(self, warn: bool = False) -> bool:
        """Whether training it again would tell nothing new. A failure may have had a passing cause."""
        try:
            return self.path.exists() and store.read_run(self.path).info["status"] in ("done", "diverged")
        except store.LaterFormat:
            raise
        except (ValueError, FileNotFoundError) as error:
            if warn:
                warnings.warn(f"{error} It is trained again.", stacklevel=2)
            return False

    def start(self) -> None:
        """Mark it as running. A new folder appears whole, so readers never see half of one."""
        folder = self.path if self.path.exists() else self.path.with_name(f".{self.path.name}")
        folder.mkdir(parents=True, exist_ok=True)
        for draft in folder.glob(".*.tmp"):  # of a writer that was killed
            draft.unlink()
        store.write_info(folder, self.info, "running")
        store.write_config(folder, self.config)
        if not (folder / store.CHECKPOINT).exists():
            store.write_epochs(folder, [])
        folder.rename(self.path)

    def discard(self) -> None:
        """Remove it, whole and at once as readers see it."""
        hidden = self.path.with_name(f".{self.path.name}")
        shutil.rmtree(hidden, ignore_errors=True)
        if self.path.exists():
            shutil.rmtree(self.path.rename(hidden))

    def checkpoint(self, rows: list[store.Row], state: Mapping[str, "Tensor"]) -> None:
        """The rows go into the same file as the state, so that the two always agree."""
        write_atomically(self.path / store.CHECKPOINT, _serialise(state, rows=json.dumps(rows)))
        store.write_epochs(self.path, rows)

    def restore(self) -> tuple[list[store.Row], dict[str, "Tensor"]]:
        """The last checkpoint. Where there is none that can be read, the run starts over, to the same end."""
        with suppress(OSError, safetensors.SafetensorError):
            with safetensors.safe_open(self.path / store.CHECKPOINT, "pt") as file:
                metadata, names = file.metadata(), file.keys()
                state = {name: file.get_tensor(name).clone() for name in names}
            if metadata["format"] == str(store.FORMAT):
                return json.loads(metadata["rows"]), state
        return [], {}

    def finish(self, rows: list[store.Row], tensors: Mapping[str, "Tensor"], signature: Mapping[str, Any]) -> None:
        policy = _serialise(tensors)
        write_atomically(self.path / store.POLICY, policy)
        self._end(rows, {"policy": signature, "policy_bytes": len(policy)}, "done", None)

    def diverge(self, rows: list[store.Row]) -> None:
        self._end(rows, {}, "diverged", f"The loss or the weights stopped being finite in epoch {len(rows)}.")

    def fail(self, error: str, traceback: str | None = None) -> None:
        """The checkpoint stays, for the next attempt."""
        self.start()
        store.write_info(self.path, {**self.info, "traceback": traceback}, "failed", error)

    def _end(self, rows: list[store.Row], info: Mapping[str, Any], status: str, error: str | None) -> None:
        store.write_epochs(self.path, rows)
        store.write_info(self.path, {**self.info, **info}, status, error)
        (self.path / store.CHECKPOINT).unlink(missing_ok=True)


def _serialise(tensors: Mapping[str, "Tensor"], **metadata: str) -> bytes:
    import torch
    from safetensors.torch import save

    own = {name: t.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()}
    return save(own, {"format": str(store.FORMAT), **metadata})
