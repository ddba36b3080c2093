"""Chooses a run's engine, and decides whether runs can train together. Both happen before any run trains."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from workbench.config.run import RunConfig
from workbench.data.parts import image_parts
from workbench.data.pixels import PICTURE_SIDE
from workbench.engines.engine import Engine, Task
from workbench.models.signature import Signature

EngineName = Literal["compiled", "torch"]


def choose_engine(config: RunConfig, signature: Signature) -> EngineName:
    if config.engine == "torch":
        return "torch"
    obstacle = obstacle_to_compiling(config, signature)
    if obstacle and config.engine == "compiled":
        raise ValueError(f'engine=compiled can\'t train this run, because {obstacle}. Use "engine=auto".')
    return "torch" if obstacle else "compiled"


def obstacle_to_compiling(config: RunConfig, signature: Signature) -> str | None:
    """The reason why this run needs the torch engine, or None if the compiled engine can train it."""
    if config.device != "cpu":
        return f"device={config.device} needs torch"
    if signature.camera_features and not config.model.has_fixed_features:
        if config.model.encoder or config.model.encoder_lr == 0:
            return f"model.{'encoder' if config.model.encoder else 'encoder_lr=0'} needs torch"
        if any(min(part.shape[:2]) < PICTURE_SIDE for part in image_parts(signature.parts).values()):
            return f"an image with a side below {PICTURE_SIDE} needs torch"
    if not _declares(config.algo.algorithm, "compiled_in"):
        return f"algo={config.algo.name} needs torch"
    if config.algo.options().loss is not None:
        return "a loss of your own (algo.loss) needs torch"
    if not _declares(type(config.model), "compilable"):
        return f"model={config.model.name} needs torch"
    if not _declares(type(signature.make_head()), "compilable"):
        return f"model.head={config.head.head} needs torch"
    return None


def _declares(part: object, attribute: str) -> bool:
    """Whether the class itself sets this attribute. A subclass doesn't inherit it, as its maths may differ."""
    return bool(getattr(part, "__dict__", {}).get(attribute))


def load_engine(name: EngineName) -> None:
    """Import the engine's libraries on this thread, where an interrupt waits until the import is done."""
    if name == "compiled":
        import workbench.engines.compiled.engine  # noqa: F401


def reason_to_train_alone(task: Task) -> str | None:
    """The reason why the task's runs can't be stacked in the torch engine, or None if they can."""
    if len(task.configs) == 1:
        return None
    if not task.config.algo.stackable:
        return "the algorithm doesn't set `stackable = True`"
    if task.config.algo.gathering and not task.config.steps_per_epoch:
        return "each gathers its own data, so their epochs differ in length (set steps_per_epoch to stack them)"
    from workbench.engines.pytorch.engine import obstacle_to_stacking

    return obstacle_to_stacking(task)


@contextmanager
def open_engine(
    task: Task, threads: int = 1, name: EngineName = "torch", tick: Callable[[], None] = lambda: None
) -> Iterator[Engine]:
    """Create the engine. The compiled one calls `tick` often, because Ctrl-C doesn't reach it on another thread."""
    with ExitStack() as stack:
        if name == "torch" or task.has_images:  # in either engine, torch encodes the frames for validation
            from workbench.engines.pytorch.engine import TorchEngine, training_settings

            stack.enter_context(training_settings(threads))
        if name == "torch":
            yield TorchEngine(task)
        else:
            from workbench.engines.compiled.engine import CompiledEngine

            yield stack.enter_context(CompiledEngine(task, threads, tick).sharing_threads())
