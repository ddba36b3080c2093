"""Trains the built-in encoder of each camera along with the policy, whose inputs include the cameras' features."""

from weakref import WeakKeyDictionary

import numpy as np
import torch

from workbench.data.examples import Examples
from workbench.engines.compiled.batch import Batch
from workbench.engines.compiled.cnn import CnnPass, gather
from workbench.engines.compiled.optimizers import Parameters
from workbench.engines.engine import Task
from workbench.engines.noise import shift_offsets
from workbench.models.encoder import Cnn


class Cameras:
    """`encoder` is the torch module, which shares its weights with `parameters`, and so can validate and be saved."""

    def __init__(self, task: Task) -> None:
        self._task, self.encoder = task, task.new_encoder().eval()
        self._cnns = [module for module in self.encoder.modules() if isinstance(module, Cnn)]
        self._ends = np.cumsum([sum(each.numel() for each in cnn.parameters()) for cnn in self._cnns])
        self.parameters = Parameters(int(self._ends[-1]), task.encoder_rate_factor)
        shared = torch.from_numpy(self.parameters.weights[: self._ends[-1]])
        shared.copy_(torch.nn.utils.parameters_to_vector(self.encoder.parameters()).detach())
        torch.nn.utils.vector_to_parameters(shared, self.encoder.parameters())
        self._passes: WeakKeyDictionary[Batch, list[CnnPass]] = WeakKeyDictionary()

    def with_room(self, observations: np.ndarray) -> np.ndarray:
        """The examples' observations, with zeros after each step's vector, which `forward` replaces by features."""
        steps = observations.reshape(len(observations), self._task.examples.window.history, -1)
        return np.pad(steps, [(0, 0), (0, 0), (0, self.encoder.features)]).reshape(len(observations), -1)

    def read(
        self, batch: Batch, examples: Examples[np.ndarray], order: np.ndarray, generator: np.random.Generator | None
    ) -> None:
        """Read the frames of the next batch. With a generator, they are shifted."""
        rows, shift = examples.observed(order), self._task.config.model.shift
        for camera, images in zip(self._passes[batch], examples.images.values(), strict=True):
            camera.frames[:] = images[rows.ravel()]
            if generator and shift:
                camera.offsets[:] = shift_offsets(generator, shift, len(rows)).repeat(rows.shape[1], axis=0)

    def forward(self, batch: Batch) -> None:
        vectors = (np.split(each, self._ends)[:-1] for each in (self.parameters.weights, self.parameters.gradient))
        self._passes[batch] = []
        for cnn, weights, gradient, places in zip(self._cnns, *vectors, self._feature_places(batch), strict=True):
            self._passes[batch].append(camera := CnnPass(cnn, weights, gradient, places.shape[1]))
            camera.forward(batch.graph)
            sources = np.tile(np.arange(camera.features.size), (1, len(places)))
            inputs = batch["observations"].reshape(-1)
            batch.graph.call(gather, camera.features.reshape(-1), sources, places.ravel(), inputs)

    def backward(self, batch: Batch, input_grads: np.ndarray) -> None:
        for camera, places in zip(self._passes[batch], self._feature_places(batch), strict=True):
            sources, grads = places.reshape(len(places), -1), camera.grads.reshape(-1)
            batch.graph.call(gather, input_grads.reshape(-1), sources, np.arange(len(grads)), grads)
            camera.backward(batch.graph)

    def _feature_places(self, batch: Batch) -> list[np.ndarray]:
        """For each camera, where `CnnPass.features` are in the flattened inputs: [draws, images, 3, channels]."""
        draws, history = self._task.draws_per_example(batch.is_training), self._task.examples.window.history
        places = np.arange(batch["observations"].size).reshape(batch.rows, -1)
        steps = places[:, : places.shape[1] - self._task.head.extra_inputs].reshape(
            draws, batch.rows // draws * history, -1
        )
        found = []
        for own in np.split(steps[..., -self.encoder.features :], len(self._cnns), axis=-1):
            positions, means = np.split(own, [own.shape[-1] // 3 * 2], axis=-1)  # in the order of `Keypoints`
            found.append(np.stack([positions[..., ::2], positions[..., 1::2], means], axis=2))
        return found
