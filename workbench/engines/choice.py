"""Which engine trains a task, and whether its runs can train together. Both are settled before any run trains."""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.engines.engine import Engine, Task


def reason_to_train_alone(task: Task) -> str | None:
    """Why the task's runs can't be one stack. None if they can."""
    if len(task.recipes) == 1:
        return None
    if not task.recipe.algo.stackable:
        return "the algorithm doesn't set `stackable = True`"
    if task.recipe.algo.gathering and not task.recipe.steps_per_epoch:
        return "each gathers its own data, so their epochs differ in length (set steps_per_epoch to stack them)"
    from workbench.engines.pytorch.engine import obstacle_to_stacking

    return obstacle_to_stacking(task)


@contextmanager
def open_engine(task: Task, threads: int = 1) -> Iterator[Engine]:
    from workbench.engines.pytorch.engine import TorchEngine, arithmetic

    with arithmetic(threads):
        yield TorchEngine(task)
