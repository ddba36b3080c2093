"""The MLP. Its methods record the kernel calls of a forward or backward pass in a batch's graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workbench.engines.compiled import layers
from workbench.engines.compiled.batch import Batch
from workbench.engines.compiled.graph import aligned_zeros
from workbench.engines.compiled.matmul import matmul
from workbench.engines.compiled.optimizers import Parameters
from workbench.store.run_files import Arrays

UNIT_WORK = 16  # an activation or a normalisation costs about this many multiplications for each unit


class Layer(NamedTuple):
    weight: np.ndarray  # [inputs, outputs]
    bias: np.ndarray  # [1, outputs]
    gain: np.ndarray  # the layer norm's, or empty
    shift: np.ndarray


class Saved(NamedTuple):
    """What a hidden layer's forward pass keeps for its backward pass."""

    normalised: np.ndarray
    scales: np.ndarray
    activated: np.ndarray
    dropout_start: np.ndarray
    outputs: np.ndarray  # without layer norm and dropout, the three matrices are one

    @property
    def buffers(self) -> list[np.ndarray]:
        return list({id(each): each for each in (self.normalised, self.activated, self.outputs)}.values())


class Pass(NamedTuple):
    inputs: np.ndarray
    hidden: list[Saved]
    outputs: np.ndarray  # contiguous


@dataclass
class Mlp:
    """All its parameters are in one vector, layer by layer."""

    widths: Sequence[int]  # from the inputs to the outputs
    activation: str
    has_norm: bool = False
    dropout: float = 0.0
    dropout_counter: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))

    def __post_init__(self) -> None:
        self._shapes = [(before + 1 + 2 * self.has_norm, after) for before, after in pairwise(self.widths[:-1])]
        self._shapes.append((self.widths[-2] + 1, self.widths[-1]))
        self.parameters = Parameters(sum(rows * columns for rows, columns in self._shapes))
        self.layers, self._gradients = self._layers(self.parameters.weights), self._layers(self.parameters.gradient)

    def named_weights(self) -> Arrays:
        """Views of the weights, with the names and shapes that a saved policy uses."""
        views: Arrays = {}
        for depth, (weight, bias, gain, shift) in enumerate(self.layers):
            views |= {f"{2 * depth}.weight": weight.T, f"{2 * depth}.bias": bias[0]}
            if gain.size:
                views |= {f"{2 * depth + 1}.0.weight": gain[0], f"{2 * depth + 1}.0.bias": shift[0]}
        return views

    def predict(self, batch: Batch, inputs: np.ndarray) -> np.ndarray:
        """The outputs of a forward pass that no backward pass follows."""
        done = self.forward(batch, inputs)
        batch.graph.release(*(buffer for saved in done.hidden for buffer in saved.buffers))
        return done.outputs

    def forward(self, batch: Batch, inputs: np.ndarray) -> Pass:
        hidden, values = [], inputs
        for layer in self.layers[:-1]:
            hidden.append(self._hidden_forward(batch, layer, values))
            values = hidden[-1].outputs
        last, outputs = self.layers[-1], batch.new(self.widths[-1])
        for rows in batch.graph.split(batch.rows, last.weight.size + UNIT_WORK * len(last.weight)):
            matmul(batch.graph, values[rows], last.weight, outputs[rows], last.bias)
        return Pass(inputs, hidden, outputs)

    def backward(
        self, batch: Batch, done: Pass, grads: np.ndarray, input_grads: np.ndarray | None = None, learns: bool = True
    ) -> None:
        """Backpropagate the outputs' `grads` to the parameters if it `learns`, and to the inputs' last columns."""
        graph = batch.graph
        for depth in reversed(range(len(self.layers))):
            weight, gradient = self.layers[depth].weight, self._gradients[depth]
            inputs = done.hidden[depth - 1].outputs if depth else done.inputs
            if learns:
                for units in graph.split(weight.shape[1], batch.rows * (len(weight) + UNIT_WORK)):
                    matmul(graph, inputs.T, grads[:, units], gradient.weight[:, units])
                    graph.call(layers.bias_gradient, grads[:, units], gradient.bias[:, units])
            if input_grads is not None and not depth:
                matmul(graph, grads, weight[-input_grads.shape[1] :].T, input_grads)
            earlier = self._hidden_backward(batch, depth - 1, done.hidden[depth - 1], grads, learns) if depth else grads
            if depth < len(done.hidden):
                graph.release(grads)
            grads = earlier

    def _hidden_forward(self, batch: Batch, layer: Layer, inputs: np.ndarray) -> Saved:
        graph, width, (activate, _) = batch.graph, layer.weight.shape[1], layers.ACTIVATIONS[self.activation]
        linear = activated = outputs = graph.buffer(batch.rows, width)
        scales, start = aligned_zeros(batch.rows), np.zeros(1, np.int64)
        for units in graph.split(width, batch.rows * (len(layer.weight) + UNIT_WORK)):
            matmul(graph, inputs, layer.weight[:, units], linear[:, units], layer.bias[:, units])
            if not self.has_norm:
                graph.call(activate, linear[:, units], linear[:, units])
        if self.has_norm:
            activated = outputs = graph.buffer(batch.rows, width)
            for rows in graph.split(batch.rows, width * UNIT_WORK):
                graph.call(layers.layer_norm, linear[rows], layer.gain, layer.shift, scales[rows], activated[rows])
                graph.call(activate, activated[rows], activated[rows])
        if self.dropout and batch.is_training:
            outputs = graph.buffer(batch.rows, width)
            graph.call(layers.reserve_counters, self.dropout_counter, outputs.size, start)
            self._dropout(batch, activated, start, outputs)
        return Saved(linear, scales, activated, start, outputs)

    def _hidden_backward(self, batch: Batch, depth: int, saved: Saved, later: np.ndarray, learns: bool) -> np.ndarray:
        """From the gradients of the next linear layer's outputs to those of this one's."""
        graph, (width, next_width) = batch.graph, self.layers[depth + 1].weight.shape
        grads, gradient = graph.buffer(batch.rows, width), self._gradients[depth]
        for units in graph.split(width, batch.rows * (next_width + UNIT_WORK)):
            matmul(graph, later, self.layers[depth + 1].weight[units].T, part := grads[:, units])
            graph.call(layers.ACTIVATIONS[self.activation][1], saved.activated[:, units], part, part)
        if self.dropout and batch.is_training:  # it commutes with the activation's backward pass
            self._dropout(batch, grads, saved.dropout_start, grads)
        if self.has_norm:
            for units in graph.split(width, batch.rows * UNIT_WORK) if learns else ():
                graph.call(layers.gain_gradient, saved.normalised[:, units], grads[:, units], gradient.gain[:, units])
                graph.call(layers.bias_gradient, grads[:, units], gradient.shift[:, units])
            for rows in graph.split(batch.rows, width * UNIT_WORK):
                gain = self.layers[depth].gain
                graph.call(layers.layer_norm_backward, saved.normalised[rows], gain, saved.scales[rows], grads[rows])
        graph.release(*saved.buffers)
        return grads

    def _dropout(self, batch: Batch, values: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
        for rows in batch.graph.split(batch.rows, values.shape[1] * UNIT_WORK):
            batch.graph.call(layers.dropout, values[rows], float(self.dropout), start, rows.start, out[rows])

    def _layers(self, vector: np.ndarray) -> list[Layer]:
        found, start = [], 0
        for inputs, (rows, columns) in zip(self.widths, self._shapes, strict=False):
            own = vector[start : (start := start + rows * columns)].reshape(rows, columns)
            found.append(Layer(*np.split(own, [inputs, inputs + 1, inputs + 2])))
        return found
