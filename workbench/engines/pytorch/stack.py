"""Several runs' copies of one network, computed together.

All weights live in one `[runs, size]` tensor, of which each module's parameters are views. An optimizer's step is
then a few operations whatever the number of runs and layers, and each module can still be saved by itself.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from workbench.models.layers import Composite, Constant, Forward

# Beyond this many weights a CPU's time goes to arithmetic, and a stack only overflows its cache.
MOST_WEIGHTS = 50_000
# Rows padded to whole vector registers round alike wherever they lie in a stack, and alone.
ALIGNMENT = 64
ELEMENTWISE = (nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Sigmoid, nn.Softplus, nn.Identity)
KNOWN = (nn.Sequential, Composite, nn.Linear, nn.LayerNorm, Constant, nn.Dropout, *ELEMENTWISE)


def obstacle(modules: Sequence[nn.Module], device: torch.device) -> str | None:
    """Why these networks, one a run, would be slower as a stack or give other numbers. None if they can stack."""
    if _size(modules[0]) > MOST_WEIGHTS and device.type == "cpu":
        return f"a network of over {MOST_WEIGHTS:,} weights gains nothing by stacking"
    if len({(repr(module), *(p.shape for p in module.parameters())) for module in modules}) > 1:
        return "the runs' networks differ"
    for layers in _unknown_layers(modules):
        if list(layers[0].buffers()) or not all(map(_is_plain, layers[0].modules())):
            return "the network has buffers (as batch norm does), hooks, or frozen or tied weights"
        if len({tuple(map(_attributes, layer.modules())) for layer in layers}) > 1:
            return "the runs' networks differ by more than their weights"
    return None


class Stack:
    """One network a run, called as one: [runs, batch, ..., inputs] -> [runs, batch, ..., outputs]."""

    def __init__(self, modules: Sequence[nn.Module], generators: Sequence[torch.Generator], device: torch.device):
        self.modules: Sequence[nn.Module] = [module.to(device) for module in modules]
        self._generators = generators
        self._frozen = [
            layer for module in modules for layer in module.modules() if module.training and not layer.training
        ]
        size = _size(modules[0])
        self.weights = torch.zeros(len(modules), size + -size % ALIGNMENT, device=device)
        self.gradients = torch.zeros_like(self.weights)
        self.leaves: list[Tensor] = []  # what autograd differentiates by
        self.slots: list[Tensor] = []  # where in `gradients` each leaf's belongs
        self._used = 0
        self._forward = self._combine(self.modules)

    def __call__(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs)

    def train(self, mode: bool) -> None:
        for module in self.modules:
            module.train(mode)
        for layer in self._frozen:
            layer.eval()

    def _combine(self, modules: Sequence[Any]) -> Forward:
        """Layers that are known become batched products. Any other is called as it is."""
        first = modules[0]
        kind = _known_kind(first)
        if kind is nn.Sequential:
            return partial(_in_turn, [self._combine(column) for column in zip(*modules, strict=True)])
        if kind is Composite:
            names = [name for name, _ in first.named_children()]
            return partial(first.function, **{n: self._combine([m.get_submodule(n) for m in modules]) for n in names})
        if kind is nn.Linear:
            weight = self._adopt([module.weight for module in modules], transposed=True)
            return partial(_on_rows, _linear, weight, self._adopt([m.bias for m in modules], shape=(1, -1)))
        if kind is nn.LayerNorm:
            weight = self._adopt([module.weight for module in modules], shape=(1, -1))
            bias = self._adopt([module.bias for module in modules], shape=(1, -1))
            return partial(_on_rows, partial(_layer_norm, first.eps), weight, bias)
        if kind is Constant:
            value = self._adopt([module.value for module in modules], shape=(1, -1))
            return lambda inputs: value.expand(-1, inputs.shape[1], -1)
        if kind is nn.Dropout:
            return partial(self._dropout, first)
        if kind in ELEMENTWISE:
            return first.forward
        return self._alone(first) if len(modules) == 1 else self._mapped(modules)

    def _adopt(self, parameters: Sequence[nn.Parameter], transposed: bool = False, shape: Sequence[int] = ()) -> Tensor:
        """Move one parameter of every run into `weights`, and return them as one leaf, laid out as it will be used."""
        values = torch.stack([p.detach().T if transposed else p.detach() for p in parameters])
        columns = slice(self._used, self._used + values[0].numel())
        self._used = columns.stop
        shared = self.weights[:, columns].view(values.shape).copy_(values)
        for parameter, row in zip(parameters, shared, strict=True):
            parameter.data = row.T if transposed else row
        leaf = shared.view(len(parameters), *shape) if shape else shared
        self.leaves.append(leaf.detach().requires_grad_())
        self.slots.append(self.gradients[:, columns].view(leaf.shape))
        return self.leaves[-1]

    def _dropout(self, layer: nn.Dropout, inputs: Tensor) -> Tensor:
        if not layer.training:
            return inputs
        kept = inputs.new_empty(inputs.shape)
        for row, generator in zip(kept, self._generators, strict=True):
            row.bernoulli_(1 - layer.p, generator=generator)
        return inputs * kept.div_(1 - layer.p)

    def _alone(self, module: nn.Module) -> Forward:
        for parameter in module.parameters():
            if parameter.requires_grad:
                self._adopt([parameter])
                self.leaves[-1], self.slots[-1] = parameter, self.slots[-1][0]
        return lambda inputs: module(inputs[0]).unsqueeze(0)

    def _mapped(self, modules: Sequence[nn.Module]) -> Forward:
        """The first run's code on every run's weights. `vmap` itself refuses code that draws random numbers."""
        first = modules[0]
        leaves = {name: self._adopt([m.get_parameter(name) for m in modules]) for name, _ in first.named_parameters()}
        return partial(
            torch.vmap(lambda weights, inputs: torch.func.functional_call(first, weights, (inputs,))), leaves
        )


def _known_kind(module: nn.Module) -> type[nn.Module] | None:
    """The module's class, if a stack knows how to compute it."""
    if not _is_plain(module) or type(module) not in KNOWN:
        return None
    if isinstance(module, nn.Linear | nn.LayerNorm) and (module.bias is None or module.bias.dim() > 1):
        return None
    if isinstance(module, nn.Dropout) and module.p == 1:
        return None
    return type(module)


def _unknown_layers(modules: Sequence[Any]) -> Iterator[Sequence[nn.Module]]:
    """Each run's copy of every layer that a stack has to call through `vmap`."""
    kind = _known_kind(modules[0])
    if kind is None:
        yield modules
    elif kind in (nn.Sequential, Composite):
        for column in zip(*(module.children() for module in modules), strict=True):
            yield from _unknown_layers(column)


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)


def _in_turn(layers: Sequence[Forward], inputs: Tensor) -> Tensor:
    for layer in layers:
        inputs = layer(inputs)
    return inputs


def _attributes(module: nn.Module) -> bytes:
    return cloudpickle.dumps(
        {key: value for key, value in vars(module).items() if key not in ("_parameters", "_modules")}
    )


def _on_rows(layer: Callable[[Tensor, Tensor, Tensor], Tensor], weight: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
    """Apply a layer of [runs, rows, width] to inputs with any number of axes between the first and the last."""
    if inputs.dim() == 3:
        return layer(weight, bias, inputs)
    return layer(weight, bias, inputs.flatten(1, -2)).unflatten(1, inputs.shape[1:-1])


def _linear(weight: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
    return torch.baddbmm(bias, inputs, weight)


def _layer_norm(epsilon: float, weight: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
    return torch.addcmul(bias, nn.functional.layer_norm(inputs, inputs.shape[-1:], eps=epsilon), weight)


def _is_plain(module: nn.Module) -> bool:
    """Whether its class says all that it does: no hooks, and no frozen or tied weights."""
    parameters = [parameter for _, parameter in module.named_parameters(remove_duplicate=False)]
    hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return not hooked and len(set(parameters)) == len(parameters) and all(p.requires_grad for p in parameters)
