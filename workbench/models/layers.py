"""The torch modules that the built-in networks and algorithms are made of, and torch's side of a `Network`."""

import copy
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

Forward = Callable[[Tensor], Tensor]


class Constant(nn.Module):
    """A trainable vector, whatever the input."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.zeros(size))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.value.expand(len(inputs), -1)


class Composite(nn.Module):
    """`function(inputs, **layers)`. Where the function lets leading dimensions through, it stacks as its layers do."""

    def __init__(self, function: Callable[..., Tensor], **layers: nn.Module) -> None:
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.function(inputs, **dict(self.named_children()))


def linear(weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    """A layer that shares its memory with these arrays. `weight` is [outputs, inputs]."""
    return _with(nn.Linear(weight.shape[1], weight.shape[0], device="meta"), weight, bias)  # draws no random numbers


def layer_norm(weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    return _with(nn.LayerNorm(len(weight)), weight, bias)


def _with(layer: nn.Module, weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    layer.weight, layer.bias = nn.Parameter(torch.from_numpy(weight)), nn.Parameter(torch.from_numpy(bias))
    return layer


def unshared(make: Callable[[], nn.Module]) -> nn.Module:
    """A module from the user's factory. One that hands out a layer that it captured, such as an encoder, is copied."""
    module = make()
    if not isinstance(module, nn.Module):
        raise ValueError(f"The factory must return a torch.nn.Module, got {type(module).__name__}.")
    twin = make()
    is_shared = {*module.parameters(), *module.buffers()} & {*twin.parameters(), *twin.buffers()}
    return copy.deepcopy(module) if is_shared else module


def on_zeros(module: nn.Module, shape: tuple[int, ...]) -> Tensor:
    """What the module makes of zeros, in eval mode. This also gives lazy layers their weights."""
    modes = {layer: layer.training for layer in module.modules()}
    with torch.no_grad():
        result = module.cpu().eval()(torch.zeros(shape))
    for layer, training in modes.items():
        layer.training = training
    return result


def to_array(tensor: Tensor) -> np.ndarray:
    """On a CPU, a view of the tensor."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def load_weights(module: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    except RuntimeError as error:
        raise ValueError(f"The model doesn't fit the weights: {' '.join(str(error).split())}") from None


class TorchNetwork:
    """A module in eval mode, called on NumPy arrays."""

    def __init__(self, module: nn.Module, device: torch.device | str = "cpu") -> None:
        self.module, self._device = module, device

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return to_array(self.module(torch.from_numpy(np.ascontiguousarray(inputs)).to(self._device)))
