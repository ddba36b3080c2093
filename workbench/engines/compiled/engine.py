"""The compiled implementation of `Engine`, for one run. `engines/engine.py` documents the methods."""

import importlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from workbench.data.examples import Examples
from workbench.engines.compiled.batch import Batch
from workbench.engines.compiled.learner import Algorithm, Learner
from workbench.engines.engine import Epoch, Task
from workbench.engines.noise import Noise
from workbench.models.networks import mlp
from workbench.models.networks.network import Network
from workbench.store.run_files import Arrays

if TYPE_CHECKING:
    from workbench.models.encoder import Encoder

# Python hands over one block of batches at a time, small enough to return quickly and to stay in cache.
BLOCK_WORK, BLOCK_VALUES = 2**31, 2**18  # examples times weights, and examples times their numbers
UPDATE_WORK = 8  # an optimizer's step costs about as much as this many examples

_training: set["CompiledEngine"] = set()  # the engines that are open in this process, which share its cores


class CompiledEngine:
    """`between_blocks` is called many times a second, and may raise to stop the training."""

    name = "compiled"

    def __init__(self, task: Task, threads: int = 1, between_blocks: Callable[[], None] = lambda: None) -> None:
        assert len(task.configs) == 1
        self._task, self._threads, self._between_blocks = task, threads, between_blocks
        self.learner = Learner(task)
        algorithm = task.config.algo.algorithm
        module = importlib.import_module(algorithm.compiled_in)  # type: ignore[attr-defined]
        self._algorithm: Algorithm = getattr(module, algorithm.__name__)(self.learner)

        noise = task.head.training_noise(np.random.default_rng(0), 1)
        example = self._fields(task.examples, np.zeros(1, np.int32), noise, draws=1)
        self._widths = {name: values.size for name, values in example.items()}
        self._batches: dict[tuple[int, bool], Batch] = {}
        # Compile now, so that the first epoch's time is that of its updates.
        rows = min(task.config.batch_size, task.config.draws(len(task.data)))
        self._batch(rows, is_training=True).graph.compile(between_blocks)

    @property
    def knows_total(self) -> bool:
        return self.learner.knows_total

    @contextmanager
    def sharing_threads(self) -> Iterator["CompiledEngine"]:
        """The engines within this context divide their threads, so the last runs of a sweep get the idle cores."""
        _training.add(self)
        try:
            yield self
        finally:
            _training.remove(self)

    def train(self, epoch: Epoch) -> Arrays:
        generator, self.learner.policy.dropout_counter[0] = Noise.of_epoch(self._task.config.seed, epoch.number)
        order, size = epoch.orders[0], self._task.config.batch_size
        draws = self._task.draws_per_example(is_training=True)
        sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for batch, block in self._blocks(len(order), size, is_training=True):
            fields = self._fields(epoch.examples, order[block], epoch.noise[0, block], draws)
            if self.learner.cameras:
                self.learner.cameras.read(batch, epoch.examples, order[block], generator)
            if self._algorithm.uses_noise:
                fields["noise"] = generator.standard_normal(fields["actions"].shape, np.float32)
            first = block.start // size
            rates = epoch.rates[first : first + len(fields["actions"]) // batch.rows]
            for name, values in batch.run(fields, rates, epoch.first_update + first, self._free_threads).items():
                sums[name] += values
        return {name: np.array([total / count]) for name, (total, count) in sums.items() if count}

    def held_out_loss(self) -> np.ndarray | None:
        if (examples := self._task.held_out) is None:
            return None
        total = 0.0
        for batch, block in self._blocks(len(examples), self._task.held_out_batch, is_training=False):
            order = np.arange(block.start, block.stop)
            fields = self._fields(examples, order, self._task.held_out_noise[block], draws=1)
            if self.learner.cameras:
                self.learner.cameras.read(batch, examples, order, generator=None)
            total += batch.run(fields, np.zeros(len(order) // batch.rows), threads=self._free_threads)["loss"][0]
        return np.array([total / len(examples)])

    def weights(self, run: int) -> Arrays:
        return self.learner.policy.named_weights()

    def network(self, run: int) -> Network:
        return mlp.config_from(self._task.config.model).in_numpy(self.weights(run))

    def encoder(self, run: int) -> "Encoder | None":
        return self.learner.cameras.encoder if self.learner.cameras else None

    def state(self, run: int) -> Arrays:
        return self.learner.state()

    def load_state(self, run: int, state: Arrays) -> None:
        for name, array in self.state(run).items():
            array[...] = state[name]

    @property
    def _free_threads(self) -> int:
        return max(1, self._threads // max(1, len(_training)))

    def _fields(
        self, examples: Examples[np.ndarray], order: np.ndarray, noise: np.ndarray, draws: int
    ) -> dict[str, np.ndarray]:
        if draws > 1:
            order, noise = np.tile(order, draws), np.concatenate([np.roll(noise, n, axis=0) for n in range(draws)])
        fields = examples.take(order)
        if self.learner.cameras:
            fields["observations"] = self.learner.cameras.with_room(fields["observations"])
        pair = self._task.head.training_pair(fields["observations"], fields["actions"], noise)
        return fields | {"observations": pair[0], "actions": pair[1]}

    def _blocks(self, count: int, size: int, is_training: bool) -> Iterator[tuple[Batch, slice]]:
        """Cut `count` examples into blocks of whole batches, and one short batch at the end."""
        whole, step = count - count % size, size * self._capacity(size)
        blocks = [(size, slice(start, min(start + step, whole))) for start in range(0, whole, step)]
        blocks += [(count - whole, slice(whole, count))] if whole < count else []
        used = {rows for rows, _ in blocks}  # gathered data changes the last batch's size in every epoch
        self._batches = {key: each for key, each in self._batches.items() if key[0] in used or key[1] != is_training}
        for rows, block in blocks:
            self._between_blocks()
            yield self._batch(rows, is_training), block

    def _capacity(self, rows: int) -> int:
        """How many batches a block has."""
        if self._task.has_images:
            return 1
        weights = self._task.config.algo.networks * len(self.learner.policy.parameters.weights)
        by_work = BLOCK_WORK // ((rows + UPDATE_WORK) * weights)
        return max(1, min(by_work, BLOCK_VALUES // (rows * sum(self._widths.values()))))

    def _batch(self, rows: int, is_training: bool) -> Batch:
        if (rows, is_training) not in self._batches:
            noise = {"noise": self._widths["actions"]} if is_training and self._algorithm.uses_noise else {}
            batch = Batch(
                self._widths | noise,
                rows * self._task.draws_per_example(is_training),
                self._capacity(rows),
                is_training,
            )
            (self._algorithm.update if is_training else self._algorithm.loss)(batch)
            self._batches[rows, is_training] = batch
        return self._batches[rows, is_training]
