"""The built-in encoder of one camera, as the kernel calls of its forward and backward pass.

Torch passes the whole batch through each layer in turn, and so moves it to and from memory at every layer. Here each
image passes through all the layers while it is in the cache.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from workbench.engines.compiled import convolution, layers
from workbench.engines.compiled.graph import MOST_TASKS, Graph, aligned_zeros
from workbench.engines.compiled.matmul import add_products, copy
from workbench.engines.compiled.network import Layer
from workbench.engines.compiled.simd import LANES
from workbench.models.encoder import Cnn
from workbench.models.networks.mlp import NORM_EPSILON


class Geometry(NamedTuple):
    """One convolution, and the size of its input. A group norm and a ReLU follow each but the last."""

    height: int
    width: int
    inputs: int
    outputs: int
    kernel: int
    stride: int
    padding: int

    @property
    def output_size(self) -> tuple[int, int]:
        rows, columns = ((side + 2 * self.padding - self.kernel) // self.stride + 1 for side in self[:2])
        return rows, columns

    @property
    def cells(self) -> int:
        return self.output_size[0] * self.output_size[1]

    @property
    def patch(self) -> int:
        """How many values one cell of the output sees."""
        return self.kernel**2 * self.inputs

    def patches(self, padded: np.ndarray) -> np.ndarray:
        """A view of what each cell sees, line by line: [rows, kernel, columns, kernel * inputs]."""
        windows = sliding_window_view(padded, (self.kernel, self.kernel * self.inputs), writeable=True)
        return windows[:: self.stride, :: self.stride * self.inputs].transpose(0, 2, 1, 3)

    def by_line(self, weight: np.ndarray) -> np.ndarray:
        """[patch, outputs] -> [kernel, kernel * inputs, outputs]."""
        return weight.reshape(self.kernel, -1, self.outputs)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """[cells, outputs] -> [rows, columns, outputs]."""
        return values.reshape(*self.output_size, self.outputs)


class Scratch:
    """One task's working memory for one convolution, which all the task's images share."""

    def __init__(self, shape: Geometry) -> None:
        height, width, channels, padding = shape.height, shape.width, shape.inputs, shape.padding
        self.inputs, self.grads = aligned_zeros(height * width, channels), aligned_zeros(shape.cells, shape.outputs)
        self.padded, self.padded_grads = aligned_zeros(2, height + 2 * padding, (width + 2 * padding) * channels)
        self.interior = np.s_[padding : padding + height, padding * channels : (padding + width) * channels]
        self.patches, self.patch_grads = shape.patches(self.padded), shape.patches(self.padded_grads)


class CnnPass:
    """One camera's encoder on `count` images. `weights` and `gradient` are vectors in the order of torch's module.

    Before each update, fill `frames`, and their `offsets`, by which they move up and left.
    """

    def __init__(self, cnn: Cnn, weights: np.ndarray, gradient: np.ndarray, count: int) -> None:
        self._shapes = shapes = list(_geometries(cnn))
        # The backward pass adds to patches that overlap, which is right only if no two of a tile's vectors do.
        assert all(shape.stride * shape.inputs >= LANES for shape in shapes[1:])
        self.frames = np.zeros((count, shapes[0].height, shapes[0].width, shapes[0].inputs), np.uint8)
        self.offsets = np.zeros((count, 2), np.int64)
        self.features, self.grads = aligned_zeros(2, count, 3, shapes[-1].outputs)  # a channel's row, column and mean

        self._weights, self._gradient = weights, gradient
        self._mean_and_scale = cnn.mean.numpy().reshape(1), cnn.scale.numpy().reshape(1)
        self._copy = aligned_zeros(sum((shape.patch + 3) * shape.outputs for shape in shapes))  # as the kernels read it
        self._layers, self._places_in_copy = _layers(self._copy, shapes), _torch_order(len(self._copy), shapes)
        self._transposed = [aligned_zeros(shape.outputs, shape.patch) for shape in shapes]
        self._maps = [aligned_zeros(count, shape.cells, shape.outputs) for shape in shapes]  # after the norm or softmax
        self._scales = [aligned_zeros(count, 1, shape.outputs) for shape in shapes]
        axes = (np.linspace(-1, 1, side, dtype=np.float32) for side in shapes[-1].output_size)
        self._cell_positions = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
        self._scratch = cache(lambda task: [Scratch(shape) for shape in shapes])

    def forward(self, graph: Graph) -> None:
        """Record the calls that fill `features`."""
        graph.call(gather, self._weights, np.arange(len(self._weights))[None], self._places_in_copy, self._copy)
        for task, images in enumerate(self._tasks(graph)):
            for image in images:
                self._image_forward(graph, image, self._scratch(task))

    def backward(self, graph: Graph) -> None:
        """Record the calls that turn `grads` into the gradient. Each task adds up its own images' share."""
        for layer, transposed in zip(self._layers, self._transposed, strict=True):
            graph.call(copy, layer.weight.T, transposed)
        shares = aligned_zeros(MOST_TASKS, len(self._copy))
        for task, images in enumerate(self._tasks(graph)):
            graph.call(convolution.clear, shares[task, None])
            gradients = _layers(shares[task], self._shapes)
            for image in images:
                self._image_backward(graph, image, self._scratch(task), gradients)
        sources = len(self._copy) * np.arange(task + 1)[:, None] + self._places_in_copy
        graph.call(gather, shares.reshape(-1), sources, np.arange(len(self._gradient)), self._gradient)

    def _tasks(self, graph: Graph) -> Iterator[range]:
        work = sum(shape.cells * shape.patch * shape.outputs for shape in self._shapes)
        return (range(part.start, part.stop) for part in graph.split(len(self.frames), work, multiple=1))

    def _image_forward(self, graph: Graph, image: int, scratch: Sequence[Scratch]) -> None:
        for depth, (shape, layer) in enumerate(zip(self._shapes, self._layers, strict=True)):
            self._fill_inputs(graph, image, depth, scratch[depth])
            out = shape.by_row(values := self._maps[depth][image])
            bias = np.broadcast_to(layer.bias, out.shape)
            graph.call(add_products, scratch[depth].patches, shape.by_line(layer.weight), bias, out)
            if depth < len(self._shapes) - 1:
                graph.call(convolution.group_norm, values, NORM_EPSILON, self._scales[depth][image])
        graph.call(convolution.keypoints, values, self._cell_positions, self.features[image])

    def _image_backward(self, graph: Graph, image: int, scratch: Sequence[Scratch], gradients: Sequence[Layer]) -> None:
        saved = self._maps[-1][image], self._cell_positions, self.features[image]
        graph.call(convolution.keypoints_backward, *saved, self.grads[image], scratch[-1].grads)
        for depth in reversed(range(len(self._shapes))):
            own, shape, gradient = scratch[depth], self._shapes[depth], gradients[depth]
            if depth < len(self._shapes) - 1:
                saved = self._maps[depth][image], self._scales[depth][image], self._layers[depth].gain
                graph.call(convolution.group_norm_backward, *saved, own.grads, gradient.gain, gradient.shift)
            self._fill_inputs(graph, image, depth, own)  # again, which is quicker than fetching them from memory
            sums = shape.by_line(gradient.weight)
            graph.call(add_products, own.patches.transpose(1, 0, 3, 2), shape.by_row(own.grads), sums, sums)
            graph.call(convolution.add_bias_gradient, own.grads, gradient.bias)
            if depth:
                self._input_grads(graph, depth, own, scratch[depth - 1].grads)

    def _fill_inputs(self, graph: Graph, image: int, depth: int, own: Scratch) -> None:
        shape, out = self._shapes[depth], own.padded[own.interior]
        if depth:
            before = self._layers[depth - 1]
            graph.call(convolution.scale_and_relu, self._maps[depth - 1][image], before.gain, before.shift, own.inputs)
            graph.call(convolution.copy_rows, own.inputs.reshape(shape.height, -1), out)
        else:
            frame = self.frames[image].reshape(shape.height, -1), shape.inputs, self.offsets[image]
            graph.call(convolution.read_pixels, *frame, *self._mean_and_scale, out)

    def _input_grads(self, graph: Graph, depth: int, own: Scratch, out: np.ndarray) -> None:
        """Back through a convolution, and through the ReLU before it."""
        shape = self._shapes[depth]
        graph.call(convolution.clear, own.padded_grads)
        for line, weight in enumerate(np.split(self._transposed[depth], shape.kernel, axis=1)):
            sums = own.patch_grads[:, line]
            graph.call(add_products, shape.by_row(own.grads)[:, None], weight[None], sums, sums)
        interiors = own.padded[own.interior], own.padded_grads[own.interior]
        graph.call(layers.relu_backward, *interiors, out.reshape(shape.height, -1))


def gather(values: np.ndarray, sources: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """`out[targets] = values[sources].sum(axis=0)`, for vectors."""
    for index in range(len(targets)):
        total = np.float32(0)
        for term in range(len(sources)):
            total += values[sources[term, index]]
        out[targets[index]] = total


def _geometries(cnn: Cnn) -> Iterator[Geometry]:
    height, width = cnn.size
    for layer in cnn.layers:
        if isinstance(layer, nn.Conv2d):
            window = layer.kernel_size[0], layer.stride[0], int(layer.padding[0])
            yield (shape := Geometry(height, width, layer.in_channels, layer.out_channels, *window))
            height, width = shape.output_size


def _layers(vector: np.ndarray, shapes: Sequence[Geometry]) -> list[Layer]:
    """Views of each layer: a row of weights for each value of a patch, then the bias, the gain and the shift."""
    found, start = [], 0
    for shape in shapes:
        own = vector[start : (start := start + (shape.patch + 3) * shape.outputs)].reshape(-1, shape.outputs)
        found.append(Layer(*np.split(own, [-3, -2, -1])))
    return found


def _torch_order(size: int, shapes: Sequence[Geometry]) -> np.ndarray:
    """For each of the module's weights, its index in a vector of `_layers`."""
    parameters = []
    for (weight, *vectors), shape in zip(_layers(np.arange(size), shapes), shapes, strict=True):
        parameters += [weight.reshape(shape.kernel, shape.kernel, shape.inputs, -1).transpose(3, 2, 0, 1), *vectors]
    return np.concatenate(parameters[:-2], axis=None)  # no norm follows the last convolution
